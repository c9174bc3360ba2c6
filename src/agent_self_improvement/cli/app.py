"""What every command shares: finding the agent, and printing for a person or a program."""

import json
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn, TextIO

import typer
from typer.core import TyperCommand, TyperGroup
from typer.models import CommandFunctionType

from agent_self_improvement.cli import output
from agent_self_improvement.cli.advice import for_cli
from agent_self_improvement.contracts.errors import AsiError, InputError

if TYPE_CHECKING:
    from agent_self_improvement.agent import Agent
    from agent_self_improvement.contracts.jobs import Progress

INTERRUPTED = 130
HELP_SECTIONS = {
    "Start": "init demo status doctor",
    "Evaluate": "cases eval rubric",
    "Improve": "improve propose migrate proposals report approve reject show history diff rollback restore",
    "Learn from production": "runs insights image feedback label trends trial cycles memory files reflect episodes",
    "Build agents": "run chat questions answer confidence workflows epics tasks",
    "Operate": "serve worker mcp tokens audit breakers erase tidy store export import",
}
RESUMABLE = "Finished work is stored. Run the same command to resume."
_WITH_OWN_CODE = f"{RESUMABLE} Add --resume to reuse your own code's results too."
AFTER_INTERRUPT = {
    "eval": _WITH_OWN_CODE,
    "propose": "An edit that was still being tested is cancelled. The same command takes it up again.",
    "improve": f"{_WITH_OWN_CODE} A change that was being tested will then wait for your review.",
    **dict.fromkeys(("run", "chat"), "Any run under way was cancelled. `asi runs` shows what it had done."),
    **dict.fromkeys(("runs", "answer", "approve", "reject", "worker"), "`asi status` says what is left to carry on."),
}


class UsageError(InputError):
    code = "usage"


class Commands(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return " ".join(HELP_SECTIONS.values()).split()

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for title, names in HELP_SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl(
                    [(name.ljust(width), self.commands[name].get_short_help_str(120)) for name in names.split()]
                )

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            next_step = AFTER_INTERRUPT.get(ctx.invoked_subcommand, RESUMABLE)
            fail(AsiError(f"Interrupted. {next_step}", code="interrupted"), INTERRUPTED)


class Command(TyperCommand):
    """Also takes the options of `_shared_options`."""

    def __init__(self, name: str, *, params: list[Any], **options: Any) -> None:
        super().__init__(name, params=[*params, *SHARED_OPTIONS], **options)


class Group(typer.Typer):
    def __init__(self, **options: Any) -> None:
        super().__init__(
            add_completion=False,
            rich_markup_mode=None,
            pretty_exceptions_enable=False,
            context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
            **options,
        )

    def command(self, name: str | None = None, **options: Any) -> Callable[[CommandFunctionType], CommandFunctionType]:
        return super().command(name, **{"cls": Command, **options})


app = Group(cls=Commands)


def subcommands(name: str, summary: str, default: str | None = None) -> typer.Typer:
    """A group of commands. With a default, `asi NAME ...` means `asi NAME DEFAULT ...`."""

    class WithDefault(TyperGroup):
        def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
            is_named = args and args[0] in (*self.commands, *ctx.help_option_names)
            return super().parse_args(ctx, args if is_named or not default else [default, *args])

    commands = Group(cls=WithDefault, help=summary)
    app.add_typer(commands, name=name)
    return commands


@dataclass
class Invocation:
    folder: Path = Path()
    as_json: bool = False
    json_stream: TextIO | None = None
    logs_json: bool = False


invocation = Invocation()


def _choose_folder(folder: Path | None) -> None:
    invocation.folder = folder or invocation.folder


def _choose_json(as_json: bool) -> None:
    invocation.as_json = as_json


def _choose_logs(as_json: bool) -> None:
    if as_json:
        from agent_self_improvement._util.logs import log_as_json

        log_as_json()
        invocation.logs_json = True


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(version("agent-self-improvement"))
        raise typer.Exit


Folder = Annotated[
    Path | None,
    typer.Option(
        "-C", metavar="DIR", callback=_choose_folder, expose_value=False, help="Use the agent in this folder."
    ),
]
Json = Annotated[
    bool, typer.Option("--json", callback=_choose_json, expose_value=False, help="Print one JSON value on stdout.")
]
MaxCalls = Annotated[int | None, typer.Option(min=0, metavar="N", help="Stop after this many model calls.")]
MaxUsd = Annotated[float | None, typer.Option(min=0, metavar="USD", help="Stop after spending this many US dollars.")]
NoCache = Annotated[bool, typer.Option("--no-cache", help="Ask the model again, ignoring its stored replies.")]
Resume = Annotated[
    bool, typer.Option("--resume", help="Reuse the last job's results of your own function, command, tools or scorer.")
]
Reason = Annotated[str, typer.Option(help="Your reason, which is kept in the history.", show_default=False)]
InputColumn = Annotated[str | None, typer.Option("--input", metavar="COL", help="The column that holds the inputs.")]
ExpectedColumn = Annotated[
    str | None, typer.Option("--expected", metavar="COL", help="The column that holds the expected answers.")
]
LogJson = Annotated[
    bool, typer.Option("--log-json", envvar="ASI_LOG_JSON", callback=_choose_logs, help="Log JSON lines on stderr.")
]
Sheet = Annotated[str | None, typer.Option(metavar="NAME", help="The sheet to read, in a workbook with several.")]
Encoding = Annotated[str | None, typer.Option(help="The file's encoding, if it is not UTF-8.")]


_shared = typer.Typer(add_completion=False)


@_shared.command()
def _shared_options(folder: Folder = None, as_json: Json = False) -> None:
    """Every command takes these. Their callbacks put the values in `invocation`."""


SHARED_OPTIONS = typer.main.get_command(_shared).params


@app.callback()
def asi(
    folder: Folder = None,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """An agent that gets better with use, proves each gain on unseen cases, and can undo any change.

    \b
    asi init --model M --prompt FILE    create an agent
    asi cases add FILE                  add inputs with their expected answers
    asi improve                         find a better version, test it and activate it
    asi rollback                        undo the last change
    """


def open_agent() -> "Agent":
    from agent_self_improvement.agent import Agent

    return Agent.open(invocation.folder)


def open_or_load() -> "Agent":
    """For the commands that also work in an exported version's folder."""
    from agent_self_improvement.agent import Agent
    from agent_self_improvement.agent_folder.folder import AgentFolder

    home = AgentFolder.find(invocation.folder)
    return (Agent.load if home.is_export else Agent.open)(home.path)


def notes() -> "Progress":
    from agent_self_improvement._util.logs import LoggedProgress

    return LoggedProgress() if invocation.logs_json else output.terminal.Notes()


def pairs(values: list[str] | None, flag: str) -> dict[str, str]:
    for value in values or ():
        if "=" not in value.lstrip("="):
            raise UsageError(f"{flag} takes KEY=VALUE, and {value!r} has no '='.")
    return {key.strip(): value for key, _, value in (each.partition("=") for each in values or ())}


def emit(data: object, show: str | Callable[[], object] = "") -> None:
    """Prints the result: `data` with --json, and otherwise `show`, which is a text or a function that prints."""
    if invocation.as_json:
        from pydantic_core import to_jsonable_python

        print(json.dumps(for_cli.in_json(to_jsonable_python(data))), file=invocation.json_stream, flush=True)
    elif callable(show):
        show()
    elif show:
        output.terminal.say(show)


def fail(error: AsiError, status: int) -> NoReturn:
    """Ends a command that has no result. With --json, the error is its one JSON value."""
    if invocation.json_stream:
        problem = {"error": for_cli(str(error)), "code": error.code, "facts": error.facts}
        print(json.dumps(problem), file=invocation.json_stream)
    exit_with(str(error), status)


def exit_with(message: str, status: int = 1) -> NoReturn:
    """Ends a command whose result, already printed, is a failure."""
    from agent_self_improvement.text.formatting import printable

    message = for_cli(message)
    if invocation.logs_json:
        from agent_self_improvement._util.logs import WORK

        WORK.error("%s", message)
    else:
        print(f"Error: {printable(message)}", file=sys.stderr)
    sys.exit(status)
