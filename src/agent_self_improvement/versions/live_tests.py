"""Starts and ends live A/B tests. At most one of each kind runs at a time.

A trial gives a candidate a share of traffic. A watch compares a newly activated version with the one before it.
"""

from typing import Any

from agent_self_improvement.contracts.artifacts import Version
from agent_self_improvement.contracts.components.persistence import UnitOfWork
from agent_self_improvement.contracts.ids import LiveTestId, VersionId
from agent_self_improvement.contracts.proposals import Proposal
from agent_self_improvement.contracts.records import now
from agent_self_improvement.contracts.runs import Run
from agent_self_improvement.contracts.stored.ab_tests import Ending, Kind, LiveTest
from agent_self_improvement.storage import audit


def running(uow: UnitOfWork, kind: Kind) -> LiveTest | None:
    test_id = getattr(uow.state.get(), kind)
    return uow.live_tests.get(test_id) if test_id else None


def begin(
    uow: UnitOfWork, kind: Kind, proposal: Proposal, baseline: Version, candidate: VersionId, **fields: Any
) -> LiveTest:
    since = uow.state.get().ratings + 1
    test = LiveTest(
        id=LiveTestId.random(),
        kind=kind,
        proposal_id=proposal.id,
        baseline=baseline.id,
        baseline_number=baseline.number,
        candidate=candidate,
        since=since,
        strangers_from=since,
        **fields,
    )
    uow.live_tests.save(test)
    uow.state.update(**{kind: test.id})
    return test


def end(uow: UnitOfWork, test: LiveTest, ending: Ending, actor: str, reason: str) -> LiveTest:
    ended = test.model_copy(update={"status": ending, "reason": reason, "ended_at": now()})
    uow.live_tests.save(ended)
    uow.ratings.clear_test(test.id)
    uow.state.update(**{test.kind: ""})
    if test.kind == "trial" or ending != "stopped":  # An activation stops the watch, and is audited itself.
        audit.record(uow, actor, f"{test.kind}.{ending}", test.id, proposal_id=test.proposal_id, pairs=test.pairs)
    return ended


def end_all(uow: UnitOfWork, actor: str, reason: str) -> None:
    for test in filter(None, (running(uow, "trial"), running(uow, "watch"))):
        end(uow, test, "stopped", actor, reason)


def end_trial_if_decided(uow: UnitOfWork, proposal: Proposal, actor: str) -> None:
    trial = running(uow, "trial")
    if trial and trial.proposal_id == proposal.id and proposal.status in ("approved", "rejected", "cancelled"):
        end(uow, trial, "stopped", actor, f"{proposal.id} was {proposal.status} by the {actor}.")


def is_on_trial(run: Run) -> bool:
    return run.trial_id is not None and run.version is None


def count_ending(uow: UnitOfWork, run: Run, max_failures: int) -> None:
    """Stops a trial whose candidate keeps failing, since nobody may rate a run that gave no answer."""
    if is_on_trial(run) and run.status in ("completed", "failed"):
        trial = running(uow, "trial")
        if trial and trial.id == run.trial_id:
            trial = trial.model_copy(update={"failures": trial.failures + 1 if run.status == "failed" else 0})
            uow.live_tests.save(trial)
            if trial.failures >= max_failures:
                reason = f"The candidate failed {trial.failures} runs in a row. `asi runs {run.id}` shows the last."
                end(uow, trial, "stopped", "kernel", reason)
