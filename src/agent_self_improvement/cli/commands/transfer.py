"""Commands that take the work out, and bring it back."""

from pathlib import Path
from typing import Annotated

import typer

from agent_self_improvement.cli.app import Folder, Json, Reason, UsageError, app, emit, group, invocation, open_agent

store = group(help="Move the store to another database.")
app.add_typer(store, name="store")


@app.command()
def export(
    path: Annotated[
        Path | None, typer.Argument(help="A folder, or a SKILL.md or AGENTS.md. The default is exported/.")
    ] = None,
    version: Annotated[int | None, typer.Option(help="The version to export. Default: the active one.")] = None,
    with_users: Annotated[bool, typer.Option("--with-users", help="Include end users' memory.")] = False,
    whole: Annotated[bool, typer.Option("--store", help="Export the whole store, with users' text.")] = False,
    folder: Folder = None,
    as_json: Json = False,
) -> None:
    """Export a version, a skill file or the whole store."""
    from agent_self_improvement.cli.terminal import say
    from agent_self_improvement.contracts.text import counted

    agent = open_agent()
    if whole:
        if version is not None:
            raise UsageError("--store exports every version. Leave --version out.")
        rows = agent.exports.store(path := path or Path("store.jsonl.gz"))
        emit(
            as_json,
            {"path": path, "rows": rows},
            lambda: say(f"Wrote {counted(rows, 'row')} to {path}. It holds users' text."),
        )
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
    emit(
        as_json,
        {"path": path, "version": number, "files": files},
        lambda: say(f"Wrote version {number} to {path}.{advice}"),
    )


@app.command("import")
def import_(
    path: Annotated[Path, typer.Argument(help="A folder or a file that `asi export` wrote.")],
    reason: Reason = "",
    folder: Folder = None,
    as_json: Json = False,
) -> None:
    """Import an exported version or store.

    An edited version becomes a proposal. A whole store is restored into an empty one.
    """
    from agent_self_improvement import transfer
    from agent_self_improvement.cli.output.proposals import show_outcome
    from agent_self_improvement.cli.terminal import say
    from agent_self_improvement.views.proposals import OutcomeView

    if path.is_dir():
        outcome = (agent := open_agent()).exports.propose(path, reason)
        emit(as_json, OutcomeView.of(outcome), lambda: show_outcome(outcome, agent))
        return
    counts = transfer.restore(path, invocation.folder)
    advice = "Read asi.toml before the next command: it can name code and programs to run."
    if (invocation.folder / transfer.OTHER_SETTINGS).exists():
        advice = f"This folder's asi.toml stays in force. The exported agent's differs: see {transfer.OTHER_SETTINGS}."
    emit(
        as_json, {"rows": sum(counts.values()), "tables": counts}, lambda: say(f"Imported {_summary(counts)}. {advice}")
    )


@store.command()
def copy(
    url: Annotated[str | None, typer.Argument(metavar="[URL]", help="The default is `database` in asi.toml.")] = None,
    folder: Folder = None,
    as_json: Json = False,
) -> None:
    """Copy the store into an empty database, verify the copy, and use it from now on."""
    from agent_self_improvement import transfer
    from agent_self_improvement.cli.terminal import say

    counts = transfer.copy_store(invocation.folder, url)
    said = (
        f"Copied and verified {_summary(counts)}. The agent uses the copy from now on, and the old store is untouched."
    )
    emit(as_json, {"rows": sum(counts.values()), "tables": counts, "verified": True}, lambda: say(said))


def _summary(counts: dict[str, int]) -> str:
    from agent_self_improvement.contracts.text import counted

    named = {"version": "versions", "run": "agent_runs", "case": "cases", "fact": "facts"}
    parts = ", ".join(counted(counts.get(table, 0), noun) for noun, table in named.items())
    return f"{counted(sum(counts.values()), 'row')} ({parts})"
