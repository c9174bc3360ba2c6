"""What erasure and retention do to insights."""

from collections.abc import Sequence

from agent_self_improvement.contracts.components.persistence import UnitOfWork
from agent_self_improvement.contracts.records import digest
from agent_self_improvement.contracts.runs import owner_of
from agent_self_improvement.contracts.stored.insights import Insight, Reading
from agent_self_improvement.evals.judging.faults import LONGEST_TITLE
from agent_self_improvement.insights.cases import cases_of
from agent_self_improvement.text.formatting import shorten
from agent_self_improvement.text.words import keywords


def forget_deleted_runs(uow: UnitOfWork) -> None:
    """An insight goes with its last run, unless there is a fix to watch."""
    for insight in uow.insights.all():
        present = uow.runs.states(insight.run_ids)
        left = tuple(run_id for run_id in insight.run_ids if run_id in present)
        if insight.run_ids and not (left or insight.proposal_ids):
            _forget(uow, insight)
        elif left != insight.run_ids:
            uow.insights.save(insight.model_copy(update={"run_ids": left}))


def forget_user(uow: UnitOfWork, user: str) -> None:
    """Takes this user's words out of the insights. Call it once their runs, and so the notes on them, are gone."""
    theirs = [insight for insight in uow.insights.all() if digest(user) in insight.owners]
    readings, is_any_lost = uow.readings.all() if theirs else [], False
    for insight in theirs:
        title = _title_from(readings, insight) if insight.kind == "fault" else None
        for case in cases_of(uow, insight) if title != insight.title else ():
            uow.cases.remove(case.id)  # Its check quotes the title.
            uow.results.forget(case.id)
        if title:
            owners = tuple(sorted(_owners_of(uow, readings)))
            uow.insights.save(insight.model_copy(update={"title": title, "subject": title, "owners": owners}))
        else:
            _forget(uow, insight)
            is_any_lost = True
    for reading in readings if is_any_lost else ():
        uow.readings.save(reading.model_copy(update={"is_grouped": False}))
    forget_deleted_runs(uow)


def _title_from(readings: Sequence[Reading], fault: Insight) -> str | None:
    """Its title, if these notes have every word of it. Otherwise the closest note on a conversation that shows it."""
    own = {*keywords(fault.title)}
    if own <= {word for reading in readings for word in keywords(reading.note or "")}:
        return fault.title
    notes = [reading.note for reading in readings if reading.note and reading.faults.get(fault.id)]
    return shorten(max(notes, key=lambda note: len(own & {*keywords(note)})), LONGEST_TITLE) if notes else None


def _owners_of(uow: UnitOfWork, readings: Sequence[Reading]) -> set[str]:
    runs = filter(None, (uow.runs.get(reading.run_id) for reading in readings if reading.note))
    return {digest(owner) for run in runs if (owner := owner_of(run))}


def _forget(uow: UnitOfWork, insight: Insight) -> None:
    """A signal's id is a hash of its wording, so its dismissal can outlast the words."""
    if insight.status == "dismissed" and insight.kind != "fault":
        uow.insights.save(Insight(id=insight.id, kind=insight.kind, title="", status="dismissed"))
    else:
        uow.insights.remove(insight.id)
