"""Commands for memory, attached files and erasure."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from agent_self_improvement.cli.app import Encoding, Folder, Json, Reason, app, emit, open_agent, subcommands
from agent_self_improvement.contracts.errors import InputError


class Kind(StrEnum):
    fact = "fact"
    note = "note"
    procedure = "procedure"


Owner = Annotated[str | None, typer.Option("--user", help="Use this end user's memory instead of the shared one.")]
Session = Annotated[str | None, typer.Option(help="Use the memory of this conversation.")]
ANY_TEXT = {"ignore_unknown_options": True}  # A value or a query may start with a dash.

memory = subcommands("memory", "List, search or edit what the agent remembers.", default="list")
files = subcommands("files", "Attach text files for the agent to retrieve from.", default="list")


@memory.command(context_settings=ANY_TEXT)
def add(
    key: str,
    value: str,
    user: Owner = None,
    session: Session = None,
    kind: Annotated[Kind, typer.Option(case_sensitive=False, help="The kind of memory.")] = Kind.fact,
    days: Annotated[float | None, typer.Option(help="Forget it after this many days.")] = None,
    reason: Reason = "",
    folder: Folder = None,
    as_json: Json = False,
) -> None:
    """Remember a fact, replacing any with the same key."""
    from agent_self_improvement.cli.output.memory import show_written
    from agent_self_improvement.views.memory import AddedFact

    written = open_agent().memory.add(key, value, user=user, session=session, kind=kind.value, reason=reason, days=days)
    emit(as_json, AddedFact.of_write(written), lambda: show_written(written))


@memory.command(context_settings=ANY_TEXT)
def search(
    query: str,
    user: Owner = None,
    session: Session = None,
    limit: Annotated[int, typer.Option(min=1, max=1000, help="How many facts to list.")] = 10,
    folder: Folder = None,
    as_json: Json = False,
) -> None:
    """Show what a run would recall for a query, best match first."""
    from agent_self_improvement.cli.output.memory import report_facts

    report_facts(open_agent().memory.search(query, user=user, session=session, limit=limit), as_json)


@memory.command("list")
def list_facts(
    user: Owner = None,
    session: Session = None,
    stale: Annotated[bool, typer.Option("--stale", help="Only facts unused for 90 days.")] = False,
    held: Annotated[bool, typer.Option("--held", help="Only facts that wait for your approval.")] = False,
    folder: Folder = None,
    as_json: Json = False,
) -> None:
    """List what is remembered."""
    from agent_self_improvement.cli.output.memory import report_facts

    kept = open_agent().memory
    report_facts(kept.held() if held else kept.list(user=user, session=session, stale=stale), as_json)


@memory.command()
def forget(
    key: Annotated[str, typer.Argument(help="A key, or a fact's id.")],
    user: Owner = None,
    session: Session = None,
    folder: Folder = None,
    as_json: Json = False,
) -> None:
    """Forget a fact, or reject one that waits for approval."""
    from agent_self_improvement.cli.output.memory import report_revision

    report_revision(open_agent().memory.forget(key, user=user, session=session), as_json)


@memory.command()
def approve(
    fact_id: Annotated[str, typer.Argument(metavar="ID")], folder: Folder = None, as_json: Json = False
) -> None:
    """Approve a waiting fact, which shares it with every user."""
    from agent_self_improvement.cli.output.memory import report_revision

    report_revision(open_agent().memory.approve(fact_id), as_json)


@memory.command()
def revert(revision: int, folder: Folder = None, as_json: Json = False) -> None:
    """Undo one revision of memory."""
    from agent_self_improvement.cli.output.memory import report_revision

    report_revision(open_agent().memory.revert(revision), as_json)


@files.command("add")
def attach(file: Path, encoding: Encoding = None, folder: Folder = None, as_json: Json = False) -> None:
    """Attach a file, replacing any with the same name."""
    from agent_self_improvement.cli.output.memory import report_revision

    report_revision(open_agent().files.add(file, encoding=encoding), as_json)


@files.command("list")
def list_files(folder: Folder = None, as_json: Json = False) -> None:
    """List the attached files."""
    from agent_self_improvement.cli.terminal import say, table

    found = open_agent().files.list()
    emit(
        as_json,
        [{"name": name, "passages": count} for name, count in found.items()],
        lambda: table(("file", "passages"), found.items()) if found else say("None yet. Try: asi files add FILE"),
    )


@files.command("remove")
def detach(name: str, folder: Folder = None, as_json: Json = False) -> None:
    """Remove an attached file."""
    from agent_self_improvement.cli.output.memory import report_revision

    report_revision(open_agent().files.remove(name), as_json)


@app.command()
def tidy(folder: Folder = None, as_json: Json = False) -> None:
    """Remove expired facts and old runs.

    A worker does this every hour.
    """
    from agent_self_improvement.cli.output.memory import show_tidied

    done = open_agent().upkeep.tidy()
    emit(as_json, done, lambda: show_tidied(done))


@app.command()
def erase(
    user: Annotated[str | None, typer.Option(help="The end user.")] = None,
    session: Annotated[str | None, typer.Option(help="A session that has no user.")] = None,
    folder: Folder = None,
    as_json: Json = False,
) -> None:
    """Permanently delete an end user's data.

    This covers their runs, feedback and memory. It first stops any search or test that is running.
    """
    from agent_self_improvement.cli.output.memory import show_erased

    if (user is None) == (session is None):
        raise InputError("Say whose data to erase. Give either --user NAME, or --session NAME for one with no user.")
    erasure = open_agent().erasure
    done = erasure.erase(user) if user is not None else erasure.erase_session(session or "")
    emit(as_json, done, lambda: show_erased(done))
