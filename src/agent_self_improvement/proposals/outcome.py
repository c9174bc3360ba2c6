"""What a job that may change the agent returns."""

from typing import Literal

from agent_self_improvement.contracts.budget import Usage
from agent_self_improvement.contracts.ids import ProposalId, RunId
from agent_self_improvement.contracts.proposals import Decision, Proposal
from agent_self_improvement.contracts.records import Record
from agent_self_improvement.contracts.stored.search import CandidateSummary
from agent_self_improvement.experiments.planning.planner import Plan
from agent_self_improvement.text.display import Displayable


class Outcome(Displayable, Record):
    """How `improve`, `propose`, `approve` or `reject` ended."""

    verdict: Decision | Literal["none"]
    reasons: tuple[str, ...]
    version: int
    """The version that is active now."""
    usage: Usage = Usage()
    user_usage: Usage = Usage()
    """The part of `usage` that went on simulated users."""
    proposal: Proposal | None = None
    plan: Plan | None = None
    notes: tuple[str, ...] = ()
    """The reasons that are about the job, and so are not part of the proposal's verdict."""
    candidates: tuple[CandidateSummary, ...] = ()
    """Every candidate of the search, if there was one. The first is the version that it started from."""
    woken: tuple[RunId, ...] = ()
    """The runs that were waiting for this decision, and are now queued."""

    @property
    def proposal_id(self) -> ProposalId | None:
        return self.proposal.id if self.proposal else None

    @property
    def summary(self) -> str:
        """The verdict in one sentence. `reasons` has the details."""
        return self.proposal.summary if self.proposal else f"Nothing changed: version {self.version} stays active."

    def _main_fields(self) -> dict[str, object]:
        return {name: getattr(self, name) for name in ("verdict", "summary", "proposal_id", "version", "usage")}

    def _detail_rows(self) -> list[dict[str, object]]:
        if self.proposal and self.proposal.verdict:
            return [gate.model_dump(include={"gate", "outcome", "reason"}) for gate in self.proposal.verdict.gates]
        return [{"reason": reason} for reason in self.reasons]
