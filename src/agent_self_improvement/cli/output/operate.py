"""Prints breakers, the audit log, and what was tidied or erased."""

from collections.abc import Sequence

from agent_self_improvement.cli.output.terminal import say, table
from agent_self_improvement.contracts.stored.history import AuditEntry
from agent_self_improvement.ops.erasure import Erased
from agent_self_improvement.ops.retention import Tidied
from agent_self_improvement.runtime.limits.breakers import Reading
from agent_self_improvement.text.formatting import counted


def show_breakers(readings: Sequence[Reading]) -> None:
    rows = [
        (
            each.name,
            f"open until {each.open_until.astimezone():%m-%d %H:%M:%S}" if each.open_until else "closed",
            "no limit" if each.limit is None else f"{each.count:g} of {each.limit:g}",
        )
        for each in readings
    ]
    table(("breaker", "state", "count"), rows, unbroken=3)


def show_audit(entries: Sequence[AuditEntry]) -> None:
    rows = [(e.sequence, e.at[:19], e.actor, e.action, e.subject, e.details[1:-1]) for e in entries]
    table(("#", "when (UTC)", "who", "what", "subject", "details"), rows, unbroken=5)


def show_tidied(done: Tidied) -> None:
    say(
        f"{counted(done.expired, 'fact')} expired, {done.pruned:,} pruned and {done.embedded:,} newly embedded. "
        f"{counted(done.runs_deleted, 'old run')} deleted."
    )
    if done.revisions:
        say(f"To bring facts back, give one of these to `asi memory revert`: {', '.join(map(str, done.revisions))}")


def show_erased(done: Erased) -> None:
    counts = done.model_dump(exclude={"versions_to_check", "files"})
    table(None, [(name, f"{count:,} erased") for name, count in counts.items()])
    if not any(done.model_dump().values()):
        say("Nothing is stored for that user. A name must match exactly, capitals included.", "yellow")
    for file in done.files:
        say(f"Erased from {file}.")
    for number in done.versions_to_check:
        say(
            f"Version {number} came from this user's run, and has lost their words. Read it: asi show {number}",
            "yellow",
        )
