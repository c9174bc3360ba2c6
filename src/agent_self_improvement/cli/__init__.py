"""The `asi` command.

The modules that declare commands import nothing heavy until a command runs, which keeps `asi --help` quick.
"""

import atexit
import gc
import os
import pkgutil
import sys
from importlib import import_module

import typer

from agent_self_improvement.cli import commands
from agent_self_improvement.cli.app import UsageError, app, fail, invocation
from agent_self_improvement.contracts.errors import AsiError, InputError

for module in pkgutil.iter_modules(commands.__path__):
    import_module(f"{commands.__name__}.{module.name}")  # Each adds its commands to `app`.


def main() -> None:
    # A command is mostly imports, whose objects all live on. Collecting as they load, and at exit, only costs time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    if "--json" in sys.argv:
        # Whatever else is printed, by us or by the user's own tools, must not spoil the one JSON value.
        invocation.json_stream, sys.stdout = sys.stdout, sys.stderr
    try:
        "".join(sys.argv).encode()
    except UnicodeEncodeError:
        fail(UsageError("An argument is not UTF-8 text. Check the terminal's encoding."), 2)
    try:
        sys.exit(app(sys.argv[1:] or ["--help"], prog_name="asi", standalone_mode=False))
    except typer.TyperException as error:
        fail(UsageError(f"{error.format_message()}\nAdd --help to see how the command is used."), 2)
    except AsiError as error:
        fail(error, 2 if isinstance(error, InputError) else 1)
    except Exception as error:
        if os.environ.get("ASI_DEBUG"):
            raise
        message = f"Unexpected {type(error).__name__}: {error}\nRun it again with ASI_DEBUG=1 for the traceback."
        fail(AsiError(message, code="unexpected"), 1)
