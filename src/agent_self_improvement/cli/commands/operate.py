"""Commands that keep an agent running: the worker, breakers, the audit log, retention and erasure."""

from typing import Annotated

import typer

from agent_self_improvement import views
from agent_self_improvement.cli import output
from agent_self_improvement.cli.app import LogJson, app, emit, exit_with, notes, open_agent, subcommands
from agent_self_improvement.contracts.errors import InputError

breakers = subcommands("breakers", "Show the circuit breakers, or reset one.", default="list")


@app.command()
def worker(
    until_idle: Annotated[bool, typer.Option("--until-idle", help="Stop once there is nothing to run.")] = False,
    log_json: LogJson = False,
) -> None:
    """Process queued, scheduled and interrupted runs.

    Ctrl-C stops the worker.
    """
    from agent_self_improvement.cli.working import work

    work(notes(), until_idle=until_idle)
    emit({"stopped": True})


@breakers.command("list")
def list_breakers() -> None:
    """Show each circuit breaker's state and count."""
    readings = open_agent().breakers.list()
    emit(readings, lambda: output.operate.show_breakers(readings))


@breakers.command()
def reset(name: str) -> None:
    """Close a circuit breaker and reset its count."""
    agent = open_agent()
    agent.breakers.reset(name)
    readings = agent.breakers.list()
    emit(readings, lambda: output.operate.show_breakers(readings))


@app.command()
def audit(
    verify: Annotated[
        bool, typer.Option("--verify", help="Check the hash chain. Exits with 1 if it is broken.")
    ] = False,
) -> None:
    """Show or verify the audit log."""
    log = open_agent().audit
    entries = log.list()
    if not verify:
        emit([views.versions.AuditEntryView.of(each) for each in entries], lambda: output.operate.show_audit(entries))
        return
    check = views.versions.AuditCheck.of(entries, log.find_break())
    intact = f"The chain is intact. It ends at entry {check.entries}, with the hash {check.head}."
    emit(check, intact if check.ok else "")
    if not check.ok:
        exit_with(f"The audit chain is broken: {check.fault}. Restore the store from a backup.")


@app.command()
def tidy() -> None:
    """Remove expired facts and old runs.

    A worker does this every hour.
    """
    done = open_agent().upkeep.tidy()
    emit(done, lambda: output.operate.show_tidied(done))


@app.command()
def erase(
    user: Annotated[str | None, typer.Option(help="The end user.")] = None,
    session: Annotated[str | None, typer.Option(help="A session that has no user.")] = None,
) -> None:
    """Permanently delete an end user's data.

    This covers their runs, feedback and memory. It first stops any search or test that is running.
    """
    if (user is None) == (session is None):
        raise InputError("Say whose data to erase. Give either --user NAME, or --session NAME for one with no user.")
    erasure = open_agent().erasure
    done = erasure.erase(user) if user is not None else erasure.erase_session(session or "")
    emit(done, lambda: output.operate.show_erased(done))
