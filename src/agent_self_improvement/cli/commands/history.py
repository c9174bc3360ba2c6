"""Commands for versions."""

from typing import Annotated

import typer

from agent_self_improvement import views
from agent_self_improvement.cli import output
from agent_self_improvement.cli.app import Reason, UsageError, app, emit, open_agent

Number = Annotated[int | None, typer.Argument(metavar="N", help="A version's number.")]


@app.command()
def show(number: Number = None) -> None:
    """Show a version's prompt, tools and settings.

    Without a number, this shows the active version.
    """
    versions = open_agent().versions
    blueprint = versions.get(number)
    rules = versions.rule_origins(blueprint)
    emit(views.versions.VersionDetail.of(blueprint, rules), lambda: output.versions.show_version(blueprint, rules))


@app.command()
def history() -> None:
    """List the versions and when each was activated."""
    agent = open_agent()
    moves, scorings = agent.versions.activations(), agent.results.scorings()
    emit(
        [views.versions.ListedVersion.of(each, moves, scorings.get(each.number)) for each in agent.versions.list()],
        lambda: output.versions.show_history(moves),
    )


@app.command()
def diff(
    first: Annotated[str | None, typer.Argument(metavar="A", help="A version's number, or a proposal's id.")] = None,
    second: Annotated[int | None, typer.Argument(metavar="B", help="The version to compare version A with.")] = None,
) -> None:
    """Show what a version or a proposal changes, or how two versions differ.

    Without arguments, this shows what the active version changed.
    """
    agent = open_agent()
    if first is not None and not first.isdecimal():
        if second is not None:
            raise UsageError("Give two versions' numbers, or one proposal's id alone.")
        parts = agent.reports.get(first).diff
    elif first is not None and second is not None:
        parts = agent.versions.diff(int(first), second)
    else:
        version = agent.versions.get(None if first is None else int(first)).version
        if version is None or version.parent is None:
            raise UsageError("The first version changed nothing. To see what a proposal changes: asi diff PROPOSAL")
        parts = agent.versions.diff(version.parent, version.number)
    emit(parts, (lambda: output.terminal.show_diff(parts)) if parts else "They do not differ.")


@app.command()
def rollback(number: Number = None, reason: Reason = "") -> None:
    """Undo the last change, or return to a version."""
    moved = (agent := open_agent()).rollback(number, reason=reason)
    emit(moved, f"Version {moved.version} is active. To undo this: asi rollback {moved.previous}")
    output.versions.note_unwritten(agent.unwritten_files)


@app.command()
def restore() -> None:
    """Write the active version's text to the tracked files.

    It refuses if that would lose an edit that was never proposed.
    """
    written = open_agent().restore()
    emit({"written": written}, f"Wrote {', '.join(written)}." if written else "The files hold the active version.")
