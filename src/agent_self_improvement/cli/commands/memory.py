"""Commands for memory, reflection and attached files."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from agent_self_improvement import views
from agent_self_improvement.cli import output
from agent_self_improvement.cli.app import Encoding, Reason, app, emit, open_agent, subcommands

Kind = Literal["fact", "note", "procedure"]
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
    kind: Annotated[Kind, typer.Option(case_sensitive=False, help="The kind of memory.")] = "fact",
    days: Annotated[float | None, typer.Option(help="Forget it after this many days.")] = None,
    reason: Reason = "",
) -> None:
    """Remember a fact, replacing any with the same key."""
    written = open_agent().memory.add(key, value, user=user, session=session, kind=kind, reason=reason, days=days)
    emit(views.memory.AddedFact.of_write(written), lambda: output.memory.show_written(written))


@memory.command(context_settings=ANY_TEXT)
def search(
    query: str,
    user: Owner = None,
    session: Session = None,
    limit: Annotated[int, typer.Option(min=1, max=1000, help="How many facts to list.")] = 10,
) -> None:
    """Show what a run would recall for a query, best match first."""
    output.memory.report_facts(open_agent().memory.search(query, user=user, session=session, limit=limit))


@memory.command("list")
def list_facts(
    user: Owner = None,
    session: Session = None,
    stale: Annotated[bool, typer.Option("--stale", help="Only facts unused for 90 days.")] = False,
    held: Annotated[bool, typer.Option("--held", help="Only facts that wait for your approval.")] = False,
) -> None:
    """List what is remembered."""
    kept = open_agent().memory
    output.memory.report_facts(kept.held() if held else kept.list(user=user, session=session, stale=stale))


@memory.command()
def forget(
    key: Annotated[str, typer.Argument(help="A key, or a fact's id.")], user: Owner = None, session: Session = None
) -> None:
    """Forget a fact, or reject one that waits for approval."""
    output.memory.report_revision(open_agent().memory.forget(key, user=user, session=session))


@memory.command()
def approve(fact_id: Annotated[str, typer.Argument(metavar="ID")]) -> None:
    """Approve a waiting fact, which shares it with every user."""
    output.memory.report_revision(open_agent().memory.approve(fact_id))


@memory.command()
def revert(revision: int) -> None:
    """Undo one revision of memory."""
    output.memory.report_revision(open_agent().memory.revert(revision))


@files.command("add")
def attach(file: Path, encoding: Encoding = None) -> None:
    """Attach a file, replacing any with the same name."""
    output.memory.report_revision(open_agent().files.add(file, encoding=encoding))


@files.command("list")
def list_files() -> None:
    """List the attached files."""
    found = open_agent().files.list()
    emit(
        [{"name": name, "passages": count} for name, count in found.items()],
        lambda: output.terminal.table(
            ("file", "passages"), found.items(), if_empty="None yet. Try: asi files add FILE"
        ),
    )


@files.command("remove")
def detach(name: str) -> None:
    """Remove an attached file."""
    output.memory.report_revision(open_agent().files.remove(name))


@app.command()
def reflect() -> None:
    """Turn recent runs into memories and procedures."""
    from agent_self_improvement._util.loop import wait_for

    agent = open_agent()
    output.runs.report(wait_for(agent.reflection.run()), agent)


@app.command()
def episodes(
    query: str,
    user: Annotated[str | None, typer.Option(help="Search this end user's runs.")] = None,
    limit: Annotated[int, typer.Option(min=1, help="How many runs to list.")] = 10,
) -> None:
    """Search past runs by keyword."""
    found = open_agent().episodes.search(query, user=user, limit=limit)
    emit(found, lambda: output.memory.show_episodes(found))
