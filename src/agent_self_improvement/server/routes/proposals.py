from typing import Literal

from fastapi import Response
from pydantic import Field

from agent_self_improvement.contracts.experiments import Comparison
from agent_self_improvement.contracts.improvement import GateResult
from agent_self_improvement.contracts.records import Record
from agent_self_improvement.contracts.reporting import ArtifactDiff, CaseRow, Report
from agent_self_improvement.contracts.stored.search import Account
from agent_self_improvement.feedback.label_queue import MOST_OFFERS, Offer
from agent_self_improvement.proposals.blind_picks import BlindPair
from agent_self_improvement.server.common import (
    Body,
    Number,
    Paging,
    Reason,
    TheAgent,
    carried_out,
    for_operators,
    listed,
    page_of,
)
from agent_self_improvement.server.views import ProposalSummary, Result

router = for_operators("proposals")


class Rejection(Body):
    reason: Reason = ""


class Approval(Rejection):
    seen_version: Number | None = Field(None, description="It is refused if another version is active by now.")


class Choice(Body):
    case_id: str
    better: Literal["a", "b", "same"]


class Draw(Body):
    count: int = Field(10, ge=1, le=MOST_OFFERS)


class Evidence(Record):
    side: str
    by: str
    cases: int
    before: float
    after: float
    low: float
    high: float
    fixed: int
    broken: int

    @classmethod
    def of(cls, comparison: Comparison) -> "Evidence":
        same = {name: getattr(comparison, name) for name in ("side", "by", "low", "high", "fixed", "broken")}
        return cls(
            **same, cases=len(comparison.pairs), before=comparison.baseline_score, after=comparison.candidate_score
        )


class ProposalDetail(ProposalSummary):
    standing: str
    expected_benefit: str
    baseline: int
    candidate: int | None
    run_id: str | None
    ruling: str | None
    recommendation: str
    notes: tuple[str, ...]
    diff: tuple[ArtifactDiff, ...]
    evidence: tuple[Evidence, ...]
    """The held-out cases' first."""
    gates: tuple[GateResult, ...]
    cases: dict[str, list[CaseRow]]
    account: Account | None
    actions: tuple[str, ...]
    """What a person can do next."""


def _detail(report: Report) -> ProposalDetail:
    proposal, verdict = report.proposal, report.proposal.verdict
    sides = (verdict.experiment.heldout, verdict.experiment.learn) if verdict and verdict.experiment else ()
    return ProposalDetail(
        **dict(ProposalSummary.of(proposal)),
        standing=report.standing,
        expected_benefit=proposal.expected_benefit,
        baseline=report.baseline,
        candidate=report.candidate,
        run_id=proposal.run_id,
        ruling=str(proposal.ruling) if proposal.ruling else None,
        recommendation=verdict.recommendation if verdict else "",
        notes=verdict.notes if verdict else (),
        diff=tuple(report.diff),
        evidence=tuple(Evidence.of(side) for side in sides if side),
        gates=verdict.gates if verdict else (),
        cases=report.case_groups,
        account=proposal.account,
        actions=tuple(report.commands),
    )


@router.get("/proposals")
def list_proposals(
    agent: TheAgent, window: Paging, response: Response, open: bool | None = None
) -> list[ProposalSummary]:
    found = [
        each
        for each in agent.proposals.list()
        if open in (None, each.status in ("pending", "review")) and window.text.casefold() in each.rationale.casefold()
    ]
    return [ProposalSummary.of(each) for each in listed(page_of(found, window), response)]


@router.get("/proposals/{proposal_id}")
def get_proposal(proposal_id: str, agent: TheAgent) -> ProposalDetail:
    return _detail(agent.reports.get(proposal_id))


@router.post("/proposals/{proposal_id}/approve")
async def approve_proposal(proposal_id: str, agent: TheAgent, body: Approval | None = None) -> Result:
    return Result.of(await carried_out(agent.proposals.approve(proposal_id, **(body.model_dump() if body else {}))))


@router.post("/proposals/{proposal_id}/reject")
def reject_proposal(proposal_id: str, agent: TheAgent, body: Rejection | None = None) -> Result:
    return Result.of(agent.proposals.reject(proposal_id, body.reason if body else ""))


@router.post("/proposals/{proposal_id}/pairs")
async def next_pair(proposal_id: str, agent: TheAgent) -> BlindPair | None:
    """Two answers to compare blind, or null when no more are needed. The first held-out pair spends a try."""
    return await carried_out(agent.picks.next(proposal_id))


@router.post("/proposals/{proposal_id}/picks", status_code=204)
async def pick(proposal_id: str, body: Choice, agent: TheAgent) -> None:
    await carried_out(agent.picks.pick(proposal_id, body.case_id, body.better))


@router.post("/proposals/{proposal_id}/weigh")
async def weigh_picks(proposal_id: str, agent: TheAgent) -> Result:
    return Result.of(await carried_out(agent.picks.weigh(proposal_id)))


@router.post("/labels/draw")
def draw_runs_to_label(body: Draw, agent: TheAgent) -> list[Offer]:
    """A random pick is offered again until it is labelled."""
    return [*agent.to_label.list(body.count)]


class RubricView(Record):
    text: str
    is_draft: bool


@router.get("/rubric")
def get_rubric(agent: TheAgent) -> RubricView:
    return RubricView(text=agent.rubric.text, is_draft=agent.rubric.is_draft)


@router.post("/rubric/confirm", status_code=204)
def confirm_rubric(agent: TheAgent) -> None:
    agent.rubric.confirm()
