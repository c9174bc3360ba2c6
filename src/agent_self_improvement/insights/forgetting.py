"""What erasure and retention do to insights."""

from agent_self_improvement.contracts.persistence import UnitOfWork
from agent_self_improvement.contracts.records import digest
from agent_self_improvement.contracts.stored.insights import Insight
from agent_self_improvement.insights.cases import cases_of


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
    """Deletes each insight whose words may be this user's. What others' runs still show is found again."""
    theirs = [insight for insight in uow.insights.all() if digest(user) in insight.owners]
    for insight in theirs:
        for case in cases_of(uow, insight):
            uow.cases.remove(case.id)
            uow.results.forget(case.id)
        _forget(uow, insight)
    for reading in uow.readings.all() if theirs else ():
        uow.readings.save(reading.model_copy(update={"is_grouped": False}))
    forget_deleted_runs(uow)


def _forget(uow: UnitOfWork, insight: Insight) -> None:
    """A signal's id is a hash of its wording, so its dismissal can outlast the words."""
    if insight.status == "dismissed" and insight.kind != "fault":
        uow.insights.save(Insight(id=insight.id, kind=insight.kind, title="", status="dismissed"))
    else:
        uow.insights.remove(insight.id)
