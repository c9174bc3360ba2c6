"""Routes for an edit that has not been proposed yet."""

from pydantic import Field, JsonValue

from agent_self_improvement.page.previews import Preview
from agent_self_improvement.proposals.edits import Edit
from agent_self_improvement.server.common import Body, TheAgent, for_operators, run_detached

router = for_operators("drafts")


class DraftEdit(Body):
    backstory: str | None = None
    workflow: str | None = None
    name: str | None = Field(None, description="The named prompt or the saved workflow that the text is for.")
    files: dict[str, str] | None = Field(None, description="New text for tracked files, by their paths.")
    settings: dict[str, JsonValue] | None = None


class DraftInput(DraftEdit):
    input: str
    vars: dict[str, JsonValue] = {}


@router.post("/drafts/try")
async def try_draft(body: DraftInput, agent: TheAgent) -> Preview:
    """Runs an edit and the active version on one input. Nothing is proposed, and tools with side effects do not run."""
    edit = Edit(**body.model_dump(exclude={"input", "vars"}))
    return await run_detached(agent.previews.run(edit, body.input, body.vars))
