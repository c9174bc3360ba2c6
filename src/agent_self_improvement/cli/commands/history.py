"""Commands for versions and the audit log."""

from typing import Annotated

import typer

from agent_self_improvement.cli.app import Folder, Json, Reason, app, emit, exit_with, open_agent

Number = Annotated[int | None, typer.Argument(metavar="[N]", help="A version's number.")]


@app.command()
def show(number: Number = None, folder: Folder = None, as_json: Json = False) -> None:
    """Show a version's prompt, tools and settings.

    Without a number, this shows the active version.
    """
    from agent_self_improvement.cli.output.versions import show_version
    from agent_self_improvement.views.versions import VersionDetail

    versions = open_agent().versions
    blueprint = versions.get(number)
    rules = versions.rule_origins(blueprint)
    emit(as_json, VersionDetail.of(blueprint, rules), lambda: show_version(blueprint, rules))


@app.command()
def history(folder: Folder = None, as_json: Json = False) -> None:
    """List the versions and when each was activated."""
    from agent_self_improvement.cli.output.versions import show_history
    from agent_self_improvement.views.versions import ListedVersion

    versions = open_agent().versions
    moves = versions.activations()
    emit(as_json, [ListedVersion.of(each, moves) for each in versions.list()], lambda: show_history(moves))


@app.command()
def diff(
    old: Annotated[int, typer.Argument(metavar="A")],
    new: Annotated[int, typer.Argument(metavar="B")],
    folder: Folder = None,
    as_json: Json = False,
) -> None:
    """Show how two versions differ."""
    from agent_self_improvement.cli.terminal import say, show_diff

    parts = open_agent().versions.diff(old, new)
    emit(as_json, parts, lambda: show_diff(parts) if parts else say("They do not differ."))


@app.command()
def rollback(number: Number = None, reason: Reason = "", folder: Folder = None, as_json: Json = False) -> None:
    """Undo the last change, or return to a version."""
    moved = open_agent().rollback(number, reason=reason)
    emit(
        as_json, moved, lambda: print(f"Version {moved.version} is active. To undo this: asi rollback {moved.previous}")
    )


@app.command()
def audit(
    verify: Annotated[
        bool, typer.Option("--verify", help="Check the hash chain. Exits with 1 if it is broken.")
    ] = False,
    folder: Folder = None,
    as_json: Json = False,
) -> None:
    """Show or verify the audit log."""
    from agent_self_improvement.cli.output.versions import show_audit
    from agent_self_improvement.views.versions import AuditCheck, AuditEntryView

    log = open_agent().audit
    entries = log.list()
    if not verify:
        emit(as_json, [AuditEntryView.of(entry) for entry in entries], lambda: show_audit(entries))
        return
    check = AuditCheck.of(entries, log.find_break())
    intact = f"The chain is intact. It ends at entry {check.entries}, with the hash {check.head}."
    emit(as_json, check, lambda: print(intact) if check.ok else None)
    if not check.ok:
        exit_with(f"The audit chain is broken: {check.fault}. Restore the store from a backup.")
