"""Prints facts, and what changed in memory."""

from collections.abc import Sequence

from agent_self_improvement.cli.app import emit
from agent_self_improvement.cli.output.terminal import say, table
from agent_self_improvement.contracts.stored.memory import Fact
from agent_self_improvement.memory.facts import Revised
from agent_self_improvement.memory.policy import Written
from agent_self_improvement.text.formatting import shorten
from agent_self_improvement.traces.episodes import Recollection
from agent_self_improvement.views.memory import FactView, RevisionView


def report_facts(facts: Sequence[Fact]) -> None:
    rows = [
        (
            fact.id,
            fact.kind,
            fact.source,
            fact.user or fact.session or ("all" if fact.session is None else "you"),
            shorten(fact.key, 40),
            shorten(fact.value, 80),
        )
        for fact in facts
    ]
    header = "id", "kind", "from", "for", "key", "value"
    emit([FactView.of(fact) for fact in facts], lambda: table(header, rows, unbroken=3, if_empty="Nothing found."))


def report_revision(revised: Revised) -> None:
    counts = {"added": len(revised.added), "retired": len(revised.retired)}
    undo = f"To undo it: asi memory revert {revised.revision}"
    told = " and ".join(f"{verb} {count:,}" for verb, count in counts.items() if count)
    emit(RevisionView.of(revised), f"Memory revision {revised.revision} {told}. {revised.replacement or undo}")


def show_written(written: Written) -> None:
    if written.outcome == "confirmed":
        say(f"That was already remembered, as {written.fact.id}.")
        return
    undo = f"To undo it: asi memory revert {written.fact.added}"
    say(f"Remembered as {written.fact.id}. {written.replacement or undo}")


def show_episodes(found: Sequence[Recollection]) -> None:
    rows = [
        (each.run_id, "well" if each.went_well else "badly", shorten(each.input, 60), shorten(each.output or "", 60))
        for each in found
    ]
    nothing = "Nothing matches. For an end user's runs, give --user."
    table(("run", "went", "input", "output"), rows, unbroken=2, if_empty=nothing)
