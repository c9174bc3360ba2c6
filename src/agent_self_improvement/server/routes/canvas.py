"""Routes that draw workflows, and that check a draft of one."""

from typing import Annotated

from fastapi import Query
from pydantic import Field

from agent_self_improvement.contracts.artifacts import NAME_PATTERN
from agent_self_improvement.page.canvas.canvas import Drawing
from agent_self_improvement.page.canvas.drafts import CheckedWorkflow, EditedWorkflow, Palette, Rearrangement
from agent_self_improvement.server.common import Body, TheAgent, for_operators

router = for_operators("canvas")


class WorkflowCheck(Body):
    name: str | None = Field(None, pattern=NAME_PATTERN, description="A saved workflow's. With none, the main one.")
    draft: EditedWorkflow | None = Field(None, description="With none, it starts from the active version.")
    edit: Rearrangement | None = None


@router.get("/canvas")
def get_canvas(
    agent: TheAgent,
    run: str | None = None,
    proposal: str | None = None,
    version: Annotated[int | None, Query(ge=1)] = None,
) -> Drawing:
    """The workflows of a run, of a proposal, or else of a version."""
    if run:
        return agent.canvas.of_run(run)
    return agent.canvas.of_proposal(proposal) if proposal else agent.canvas.of_version(version)


@router.get("/canvas/palette")
def get_palette(agent: TheAgent) -> Palette:
    """The types of step with their forms, and the tools and workflows that a step can name."""
    return agent.workflow_editor.palette()


@router.post("/canvas/draft")
def check_workflow(body: WorkflowCheck, agent: TheAgent) -> CheckedWorkflow:
    """Applies an edit to a draft of a workflow, draws it, and lists its faults. Nothing is stored."""
    return agent.workflow_editor.check(body.name, body.draft, body.edit)
