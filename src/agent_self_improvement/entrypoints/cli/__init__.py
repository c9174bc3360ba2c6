"""The `asi` command.

The modules that declare commands import nothing heavy until a command runs, which keeps `asi --help` quick.
"""

import os
import sys

from agent_self_improvement.entrypoints.cli import cases, history, improving, running, setup
from agent_self_improvement.entrypoints.cli.app import app, fail

__all__ = ["cases", "history", "improving", "main", "running", "setup"]


def main() -> None:
    from agent_self_improvement.contracts.errors import AsiError, InputError

    try:
        app(prog_name="asi")
    except AsiError as error:
        fail(str(error), 2 if isinstance(error, InputError) else 1)
    except Exception as error:
        if os.environ.get("ASI_DEBUG"):
            raise
        fail(f"Unexpected {type(error).__name__}: {error}\nRun it again with ASI_DEBUG=1 for the traceback.", 1)
    sys.exit(0)
