"""Chooses what answers a live run: the active version, or the candidate on trial."""

from agent_self_improvement.contracts.artifacts import Blueprint
from agent_self_improvement.contracts.components.persistence import UnitOfWork
from agent_self_improvement.contracts.ids import LiveTestId, RunId
from agent_self_improvement.contracts.records import digest
from agent_self_improvement.contracts.runs import Run, Task
from agent_self_improvement.contracts.stored.ab_tests import LiveTest
from agent_self_improvement.contracts.stored.state import AgentState
from agent_self_improvement.versions.blueprints import Blueprints


def is_assigned_to_candidate(trial: LiveTest, key: str) -> bool:
    """Assigns by hash, so every process agrees, and each trial splits users differently."""
    return int(digest(trial.id, key)[:12], 16) < trial.share * 16**12


class TrafficRouter:
    def __init__(self, blueprints: Blueprints) -> None:
        self._blueprints = blueprints
        self._candidate: tuple[tuple[str, int], Blueprint] | None = None

    def serving(
        self, uow: UnitOfWork, state: AgentState, task: Task, run_id: RunId
    ) -> tuple[Blueprint, LiveTestId | None]:
        """The version that serves this run, and the trial's id if that is the candidate."""
        active = self._blueprints.active_at(uow, state)
        trial = uow.live_tests.get(state.trial) if state.trial else None
        if trial and is_assigned_to_candidate(trial, task.user or task.session or run_id):
            candidate = self.candidate(uow, trial)
            both_can = not task.workflow or all(task.workflow in each.saved_workflows for each in (active, candidate))
            if both_can and candidate.id == trial.candidate:
                return candidate, trial.id
        return active, None

    def pinned(self, uow: UnitOfWork, run: Run) -> Blueprint:
        """The version that a run started on, even if its trial has since ended."""
        trial = uow.live_tests.get(run.trial_id) if run.trial_id and run.version is None else None
        return self.candidate(uow, trial) if trial else self._blueprints.numbered_in(uow, run.version)

    def candidate(self, uow: UnitOfWork, trial: LiveTest) -> Blueprint:
        """The trial's candidate. Its id differs from `trial.candidate` once a rule has been withdrawn."""
        key, cached = (trial.id, uow.state.get().case_revision), self._candidate
        if cached is None or cached[0] != key:
            proposal = uow.proposals.get(trial.proposal_id)
            assert proposal, "a proposal is never removed"
            baseline = self._blueprints.numbered_in(uow, trial.baseline_number)
            self._candidate = cached = key, self._blueprints.candidate_in(uow, baseline, proposal)
        return cached[1]
