"""Commands that take the work out, and bring it back."""

from pathlib import Path
from typing import Annotated

import typer

from agent_self_improvement.cli import output
from agent_self_improvement.cli.app import Reason, UsageError, app, emit, invocation, open_agent, subcommands

store = subcommands("store", "Move the store to another database.")


@app.command()
def export(
    path: Annotated[
        Path | None, typer.Argument(help="A folder, or a SKILL.md or AGENTS.md. The default is exported/.")
    ] = None,
    version: Annotated[int | None, typer.Option(help="The version to export. Default: the active one.")] = None,
    with_users: Annotated[bool, typer.Option("--with-users", help="Include end users' memory.")] = False,
    whole: Annotated[bool, typer.Option("--store", help="Export the whole store, with users' text.")] = False,
) -> None:
    """Export a version, a skill file or the whole store."""
    from agent_self_improvement.text.formatting import counted

    agent = open_agent()
    if whole:
        if version is not None:
            raise UsageError("--store exports every version. Leave --version out.")
        rows = agent.exports.store(path := path or Path("store.jsonl.gz"))
        emit({"path": path, "rows": rows}, f"Wrote {counted(rows, 'row')} to {path}. It holds users' text.")
        return
    path, number = path or agent.folder / "exported", agent.versions.get(version).number
    if path.suffix.lower() == ".md":
        agent.exports.skill(path, number, with_users=with_users)
        files, advice = [path.name], ""
    elif path.suffix.lower() in (".json", ".jsonl", ".gz", ".zip", ".db", ".csv", ".xlsx"):
        raise UsageError("A version is a folder. For one file, add --store. For the cases, use `asi cases export`.")
    else:
        files = agent.exports.version(path, number, with_users=with_users)
        advice = f"\nIt has {', '.join(files)}. Agent.load runs it, and `asi import` files your edits."
    emit({"path": path, "version": number, "files": files}, f"Wrote version {number} to {path}.{advice}")


@app.command("import")
def import_(
    path: Annotated[Path, typer.Argument(help="A folder or a file that `asi export` wrote.")], reason: Reason = ""
) -> None:
    """Import an exported version or store.

    An edited version becomes a proposal. A whole store is restored into an empty one.
    """
    from agent_self_improvement import transfer

    if path.is_dir():
        outcome = (agent := open_agent()).exports.propose(path, reason)
        output.proposals.report_outcome(outcome, agent)
        return
    counts = transfer.restore(path, invocation.folder)
    advice = "Read asi.toml before the next command: it can name code and programs to run."
    if (invocation.folder / transfer.OTHER_SETTINGS).exists():
        advice = f"This folder's asi.toml stays in force. The exported agent's differs: see {transfer.OTHER_SETTINGS}."
    emit({"rows": sum(counts.values()), "tables": counts}, f"Imported {_summary(counts)}. {advice}")


@store.command()
def copy(
    url: Annotated[str | None, typer.Argument(metavar="URL", help="The default is `database` in asi.toml.")] = None,
) -> None:
    """Copy the store into an empty database, verify the copy, and use it from now on."""
    from agent_self_improvement import transfer

    counts = transfer.copy_store(invocation.folder, url)
    advice = "The agent uses the copy from now on, and the old store is untouched."
    emit(
        {"rows": sum(counts.values()), "tables": counts, "verified": True},
        f"Copied and verified {_summary(counts)}. {advice}",
    )


def _summary(counts: dict[str, int]) -> str:
    from agent_self_improvement.text.formatting import counted

    named = {"version": "versions", "run": "agent_runs", "case": "cases", "fact": "facts"}
    parts = ", ".join(counted(counts.get(table, 0), noun) for noun, table in named.items())
    return f"{counted(sum(counts.values()), 'row')} ({parts})"
