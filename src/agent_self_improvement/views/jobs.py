"""Jobs of every kind in one shape, each with what has since become of its proposal."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal, Self

from agent_self_improvement.contracts.budget import Usage
from agent_self_improvement.contracts.jobs import Lease
from agent_self_improvement.contracts.proposals import Proposal, ProposalStatus
from agent_self_improvement.contracts.stored.cycles import Cycle
from agent_self_improvement.contracts.stored.history import Activation
from agent_self_improvement.contracts.stored.jobs import JobRecord, JobStatus
from agent_self_improvement.contracts.stored.search import CandidateReport
from agent_self_improvement.versions.undone import undone
from agent_self_improvement.views.base import View
from agent_self_improvement.views.evals import ScorecardView
from agent_self_improvement.views.proposals import Evidence, OutcomeView, VerdictView

CUT_OFF = "It was cut off before it ended. The next cycle reuses what it paid for."
CYCLE_ENDINGS: dict[str | None, JobStatus] = {
    "cancelled": "cancelled",
    "stopped": "cancelled",
    "error": "failed",
    None: "failed",
}


class ProposalState(View):
    """How a proposal stands today."""

    id: str
    status: ProposalStatus | Literal["rolled back"]
    summary: str
    rationale: str
    proven: bool
    evidence: Evidence | None
    version: int | None
    """The version that it became."""
    can_be_picked: bool
    """Blind picks could prove it."""

    @classmethod
    def of(cls, proposal: Proposal, activations: Sequence[Activation]) -> "ProposalState":
        verdict = VerdictView.of_proposal(proposal)
        own = (move.version for move in activations if move.proposal_id == proposal.id and move.kind != "rollback")
        return cls.copy_from(
            proposal,
            status="rolled back" if proposal.id in undone(activations) else proposal.status,
            evidence=verdict.evidence,
            version=next(own, None),
            can_be_picked=proposal.status == "review" and bool(verdict.offer and verdict.offer.available),
        )


class JobView(View):
    id: str
    kind: Literal["improve", "estimate", "insights", "eval", "propose", "retest", "cycle", "command"]
    """A `command` is the job of another process, such as a terminal's."""
    title: str
    status: JobStatus = "running"
    started_at: datetime
    stage: str = ""
    done: int = 0
    total: int = 0
    notes: tuple[str, ...] = ()
    usage: Usage | None = None
    """What it has spent. It is null while only the job's own process knows."""
    insight_id: str | None = None
    proposal_id: str | None = None
    proposal: ProposalState | None = None
    result: OutcomeView | ScorecardView | None = None
    """As it was when the job ended. `proposal` says how things stand now."""
    error: str | None = None

    @classmethod
    def of_record(cls, record: JobRecord) -> Self:
        request = record.request
        return cls.copy_from(
            record,
            kind="estimate" if request.action == "improve" and request.dry_run else request.action,
            insight_id=request.insight if request.action == "improve" else None,
            proposal_id=(record.result or {}).get("proposal_id") or record.testing,
            proposal=None,
        )

    @classmethod
    def of_lease(cls, lease: Lease) -> Self:
        return cls(
            id=lease.id,
            kind="command",
            title=lease.title,
            started_at=lease.started_at,
            stage=str(lease),
            proposal_id=lease.testing,
        )

    @classmethod
    def of_cycle(cls, cycle: Cycle, lease: Lease | None, *, is_running: bool) -> Self:
        status = "running" if is_running else CYCLE_ENDINGS.get(cycle.verdict, "done")
        return cls(
            id=cycle.id,
            kind="cycle",
            title="A cycle",
            status=status,
            started_at=cycle.started_at,
            stage="Ending" if lease is None else "Testing its best candidate" if lease.testing else "Searching",
            notes=(f"It started by itself. The reason: {cycle.trigger}.",),
            usage=cycle.usage if cycle.ended_at else None,
            insight_id=cycle.insight_id,
            proposal_id=lease.testing if lease else cycle.proposal_id,
            error=(cycle.error or CUT_OFF) if status == "failed" else None,
        )


class JobDetail(JobView):
    candidates: tuple[CandidateReport, ...] = ()
    """The first is the version that the search started from."""
