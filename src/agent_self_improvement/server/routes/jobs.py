from collections.abc import Sequence
from typing import Annotated, Literal

from fastapi import Depends, Request
from pydantic import Field, JsonValue

from agent_self_improvement.contracts.stored.jobs import EvalRequest, ImproveRequest, ProposeRequest, RetestRequest
from agent_self_improvement.evals.evaluations import MOST_REPEATS
from agent_self_improvement.server.common import (
    LARGEST_NUMBER,
    Body,
    Number,
    Reason,
    SeenVersion,
    TheAgent,
    for_operators,
)
from agent_self_improvement.server.jobs import Jobs
from agent_self_improvement.server.routes.drafts import DraftEdit
from agent_self_improvement.versions.activation import require_active
from agent_self_improvement.views.jobs import JobDetail, JobView

router = for_operators("jobs")


async def _jobs(request: Request) -> Jobs:
    jobs: Jobs = request.app.state.jobs
    return jobs


TheJobs = Annotated[Jobs, Depends(_jobs)]


class Budgeted(Body):
    max_calls: int | None = Field(None, ge=0, le=LARGEST_NUMBER)
    max_usd: float | None = Field(None, ge=0)


class Improve(Budgeted):
    review: bool = False
    dry_run: bool = False
    refit: bool = False
    insight: str | None = Field(None, description="The id of an insight to work on.")
    optimizer: str | None = Field(None, pattern=r"^[\w-]+$", description="An installed one. A request names no code.")
    only: tuple[str, ...] = Field((), description="The parts that may change. Empty allows all.")


class Evaluate(Budgeted):
    version: Number | None = None
    repeats: int = Field(1, ge=1, le=MOST_REPEATS)


class Propose(DraftEdit, Budgeted):
    rationale: Reason = ""
    review: bool = False
    seen_version: SeenVersion = None


class StepEdit(Body):
    action: Literal["add", "update", "remove"]
    step: str = Field(description="The step to change, or for `add` the one that the new step follows.")
    fields: dict[str, JsonValue] = Field({}, description="In an update, null removes a key.")
    workflow: str | None = Field(None, description="A saved workflow's name. With none, it is the main one.")
    seen_version: Number | None = None


@router.get("/jobs")
def list_jobs(jobs: TheJobs) -> Sequence[JobView]:
    """The latest jobs and automatic cycles, newest first."""
    return jobs.list()


@router.get("/jobs/{job_id}")
def get_job(job_id: str, jobs: TheJobs) -> JobDetail:
    """With its search's candidates so far."""
    return jobs.get(job_id)


@router.post("/jobs/{job_id}/cancel")
def cancel_job(job_id: str, jobs: TheJobs) -> JobView:
    return jobs.cancel(job_id)


@router.post("/improve", status_code=202)
def improve(body: Improve, jobs: TheJobs) -> JobView:
    title = "Estimate a search" if body.dry_run else "Fix an insight" if body.insight else "Improve"
    return jobs.start(title, ImproveRequest(**body.model_dump()))


@router.post("/eval", status_code=202)
def evaluate(body: Evaluate, jobs: TheJobs) -> JobView:
    return jobs.start(
        f"Score version {body.version}" if body.version else "Score the cases", EvalRequest(**body.model_dump())
    )


@router.post("/proposals", status_code=202)
def propose(body: Propose, agent: TheAgent, jobs: TheJobs) -> JobView:
    require_active(agent.versions.get().number, body.seen_version)
    return jobs.start("Test your edit", ProposeRequest(**body.model_dump()))


@router.post("/proposals/{proposal_id}/retest", status_code=202)
def retest(proposal_id: str, jobs: TheJobs) -> JobView:
    """For a proposal whose test was cut short, or that was filed on another version than the active one."""
    return jobs.start("Test it again", RetestRequest(proposal_id=proposal_id))


@router.post("/canvas/edits", status_code=202)
def edit_step(body: StepEdit, agent: TheAgent, jobs: TheJobs) -> JobView:
    """Files a proposal for one change to an active workflow."""
    require_active(active := agent.versions.get().number, body.seen_version)
    text = agent.canvas.edited(body.action, body.step, body.fields, body.workflow)
    why = f"{'Add a step after' if body.action == 'add' else body.action.capitalize() + ' the step'} {body.step}."
    edit = ProposeRequest(workflow=text, name=body.workflow, rationale=why, seen_version=active)
    return jobs.start("Test your edit", edit)
