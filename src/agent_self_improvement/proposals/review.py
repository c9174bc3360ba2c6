"""A person's side of the pipeline: seeing proposals, and approving or rejecting them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import get_args

from agent_self_improvement.contracts.ids import RunId
from agent_self_improvement.contracts.improvement import GateOutcome
from agent_self_improvement.contracts.jobs import Job, Progress
from agent_self_improvement.contracts.proposals import OPERATOR, Decision, HumanDecision, Proposal, ProposalStatus
from agent_self_improvement.proposals.outcome import Outcome
from agent_self_improvement.proposals.pipeline import Pipeline
from agent_self_improvement.proposals.store import OPEN, ProposalStore, require_undecided
from agent_self_improvement.versions.activation import require_active
from agent_self_improvement.versions.blueprints import Blueprints

STALE = "Not approved yet: it was moved onto a newer version. If you still want it, run `asi approve {id}` again."
_VERDICTS: dict[ProposalStatus, Decision] = {
    "approved": "approved",
    "review": "review",
    "pending": "review",
    "rejected": "rejected",
    "cancelled": "rejected",
}


@dataclass(frozen=True)
class Proposals:
    _proposal_store: ProposalStore
    _blueprints: Blueprints
    _pipeline: Pipeline

    def list(self) -> Sequence[Proposal]:
        """Lists every proposal, oldest first."""
        return self._proposal_store.all()

    def get(self, proposal_id: str) -> Proposal:
        """Returns the proposal with this id."""
        return self._proposal_store.get(proposal_id)

    async def approve(
        self, proposal_id: str, reason: str = "", *, seen_version: int | None = None, progress: Progress | None = None
    ) -> Outcome:
        """Activates a proposal, overriding every gate except safety and protection.

        It may call the model, to run the safety cases.

        Args:
            proposal_id: The proposal's id.
            reason: Your reason, which is kept in the history.
            seen_version: Refuse if this is no longer the active version.
            progress: Receives notes and progress as the work goes on.

        Returns:
            The outcome. Its `woken` are the runs that waited for this decision, which are now queued.
        """
        require_undecided(self.get(proposal_id))
        require_active(self._blueprints.active().number, seen_version)
        waiting = self._proposal_store.runs_awaiting_decisions()
        ruling = HumanDecision(approved=True, actor=OPERATOR, reason=reason)
        async with self._pipeline.decision_job(progress) as job:
            proposal = await self._pipeline.approve(proposal_id, ruling, job)
        return self._outcome(proposal, job, waiting)

    def reject(self, proposal_id: str, reason: str = "") -> Outcome:
        """Rejects a proposal.

        Args:
            proposal_id: The proposal's id.
            reason: Your reason, which is kept in the history.
        """
        waiting = self._proposal_store.runs_awaiting_decisions()
        ruling = HumanDecision(approved=False, actor=OPERATOR, reason=reason)
        return self._outcome(self._proposal_store.reject(proposal_id, ruling), Job(), waiting)

    def _outcome(self, proposal: Proposal, job: Job, waiting: Sequence[RunId]) -> Outcome:
        still_waiting = self._proposal_store.runs_awaiting_decisions()
        woken = tuple(root for root in waiting if root not in still_waiting)
        notes = [STALE.format(id=proposal.id)] if proposal.status in OPEN else []
        return outcome_of(proposal, self._blueprints, job, notes).model_copy(update={"woken": woken})


def outcome_of(proposal: Proposal | None, blueprints: Blueprints, job: Job, notes: Sequence[str] = ()) -> Outcome:
    reasons = []
    if proposal and proposal.ruling:
        reasons.append(str(proposal.ruling))
    elif proposal and (verdict := proposal.verdict):
        ranked = sorted(verdict.gates, key=lambda result: get_args(GateOutcome).index(result.outcome))
        reasons += map(str, ranked)
        reasons += [*verdict.notes, verdict.recommendation] if verdict.decision == "review" else verdict.notes
    return Outcome(
        verdict=_VERDICTS[proposal.status] if proposal else "none",
        reasons=(*reasons, *notes),
        version=blueprints.active().number or 0,
        usage=job.spent,
        user_usage=job.user_meter.spent,
        proposal=proposal,
        notes=tuple(notes),
    )
