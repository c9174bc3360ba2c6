from typing import Literal

from pydantic import Field

from agent_self_improvement.contracts.errors import Conflict
from agent_self_improvement.evals.judging.rubric import without_draft_mark
from agent_self_improvement.feedback.label_queue import MAX_COUNT, LabelRequest
from agent_self_improvement.proposals.blind_picks import BlindPair
from agent_self_improvement.server.common import (
    Body,
    Paging,
    Reason,
    SeenVersion,
    TheAgent,
    for_operators,
    run_detached,
)
from agent_self_improvement.views.evals import RubricView
from agent_self_improvement.views.proposals import OutcomeView, ProposalDetail, ProposalView

router = for_operators("proposals")


class Rejection(Body):
    reason: Reason = ""


class Approval(Rejection):
    seen_version: SeenVersion = None


class Choice(Body):
    case_id: str
    better: Literal["a", "b", "same", "neither"]
    """`neither` means that both answers are wrong."""


class Sample(Body):
    estimate: bool = False
    """Go on through a fixed sample, to measure a gain that picks have proved."""


class EditableRubric(RubricView):
    criteria: str
    """The text without the line that marks a draft."""


class Criteria(Body):
    text: str | None = Field(None, max_length=20_000, description="Your own wording, in place of the present one.")
    seen: str | None = Field(None, description="It is refused unless the rubric's `criteria` are still these.")


class Draw(Body):
    count: int = Field(10, ge=1, le=MAX_COUNT)


@router.get("/proposals")
def list_proposals(agent: TheAgent, pager: Paging, open: bool | None = None) -> list[ProposalView]:
    found = (each for each in agent.proposals.list() if open in (None, each.status in ("pending", "review")))
    page, undone = pager.search(found, lambda proposal: proposal.rationale), agent.versions.undone()
    return [ProposalView.of(each, is_undone=each.id in undone) for each in page]


@router.get("/proposals/{proposal_id}")
def get_proposal(proposal_id: str, agent: TheAgent) -> ProposalDetail:
    is_being_tested = any(lease.testing == proposal_id for lease in agent.jobs.running())
    return ProposalDetail.of_report(agent.reports.get(proposal_id), is_being_tested=is_being_tested)


@router.post("/proposals/{proposal_id}/approve")
async def approve_proposal(proposal_id: str, agent: TheAgent, body: Approval | None = None) -> OutcomeView:
    options = body.model_dump() if body else {}
    return OutcomeView.of(await run_detached(agent.proposals.approve(proposal_id, **options)))


@router.post("/proposals/{proposal_id}/reject")
def reject_proposal(proposal_id: str, agent: TheAgent, body: Rejection | None = None) -> OutcomeView:
    return OutcomeView.of(agent.proposals.reject(proposal_id, body.reason if body else ""))


@router.post("/proposals/{proposal_id}/pairs")
async def next_pair(proposal_id: str, agent: TheAgent, body: Sample | None = None) -> BlindPair | None:
    """Two answers to compare blind, or null when no more are needed. The first held-out pair starts a test."""
    return await run_detached(agent.picks.next(proposal_id, estimate=bool(body and body.estimate)))


@router.post("/proposals/{proposal_id}/picks", status_code=204)
async def pick(proposal_id: str, body: Choice, agent: TheAgent) -> None:
    await run_detached(agent.picks.pick(proposal_id, body.case_id, body.better))


@router.post("/proposals/{proposal_id}/picks/undo", status_code=204)
async def undo_pick(proposal_id: str, agent: TheAgent, case_id: str | None = None) -> None:
    """Takes back the last pick, unless it has been weighed, or was on another pair than `case_id`."""
    await run_detached(agent.picks.undo(proposal_id, case_id))


@router.post("/proposals/{proposal_id}/picks/judge")
async def ask_judge_to_pick(proposal_id: str, agent: TheAgent, body: Sample | None = None) -> OutcomeView:
    """Has a checked judge make the remaining picks, and weighs them."""
    return OutcomeView.of(await run_detached(agent.picks.ask_judge(proposal_id, estimate=bool(body and body.estimate))))


@router.post("/proposals/{proposal_id}/weigh")
async def weigh_picks(proposal_id: str, agent: TheAgent) -> OutcomeView:
    return OutcomeView.of(await run_detached(agent.picks.weigh(proposal_id)))


@router.post("/labels/draw")
def draw_runs_to_label(body: Draw, agent: TheAgent) -> list[LabelRequest]:
    """Picks runs to label. A run that was picked at random is offered again until it is labelled."""
    return [*agent.to_label.list(body.count)]


@router.get("/rubric")
def get_rubric(agent: TheAgent) -> RubricView:
    return RubricView.of(agent.rubric.text, is_draft=agent.rubric.is_draft)


@router.get("/rubric/editable")
def get_editable_rubric(agent: TheAgent) -> EditableRubric:
    rubric = get_rubric(agent)
    return EditableRubric(**dict(rubric), criteria=without_draft_mark(rubric.text))


@router.post("/rubric/draft")
async def draft_rubric(agent: TheAgent) -> RubricView:
    """Has a model draft one from ratings and comments. It never replaces one that a person confirmed."""
    return RubricView.of(await run_detached(agent.rubric.draft()), is_draft=True)


@router.post("/rubric/confirm", status_code=204)
def confirm_rubric(agent: TheAgent, body: Criteria | None = None) -> None:
    if body and body.seen not in (None, without_draft_mark(agent.rubric.text)):
        raise Conflict("The rubric has changed since you read it, so nothing was saved.", code="rubric_changed")
    agent.rubric.confirm(body.text if body else None)
