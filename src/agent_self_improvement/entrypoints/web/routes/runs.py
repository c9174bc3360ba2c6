import asyncio
import secrets
from collections.abc import AsyncIterator
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Response
from fastapi.sse import EventSourceResponse, format_sse_event
from pydantic import Field, JsonValue
from pydantic_core import to_json

from agent_self_improvement.contracts.access import Token
from agent_self_improvement.contracts.browsing import RunFilter
from agent_self_improvement.contracts.llm import Delta
from agent_self_improvement.contracts.questions import Question
from agent_self_improvement.contracts.runs import Event, Feedback, LateOutcome, RunStatus
from agent_self_improvement.entrypoints.web.common import (
    EVENT_STREAM,
    LARGEST_NUMBER,
    Body,
    Caller,
    Number,
    Paging,
    TheAgent,
    carried_out,
    for_operators,
    listed,
    page_of,
    require_operator,
)
from agent_self_improvement.entrypoints.web.views import RunSummary
from agent_self_improvement.services.feedback import Receipt

for_applications, router = APIRouter(tags=["runs"]), for_operators("runs")


class NewRun(Body):
    input: str
    user: str | None = None
    session: str | None = None
    vars: dict[str, JsonValue] | None = None
    workflow: str | None = None
    version: Number | None = Field(None, description="Only an operator may choose one.")

    async def options(self, caller: Token) -> dict[str, Any]:
        if self.version or self.workflow:
            await require_operator(caller)
        # A run with no user is the operator's own, and is trusted as such.
        stranger = None if caller.role == "operator" else f"anonymous:{self.session or secrets.token_hex(8)}"
        user = stranger if self.user is None else self.user
        return {"user": user, "variables": self.vars, **self.model_dump(include={"session", "workflow", "version"})}


class NewFeedback(Body):
    rating: float | None = Field(None, ge=0, le=1)
    correction: str | None = None
    expected: str | None = None
    comment: str | None = None
    completed: bool | None = None
    outcome: LateOutcome | None = None
    user: str | None = Field(
        None, description="The end user who gave it. From an application, the default is the run's."
    )


class Resumption(Body):
    keep_version: bool = False


class Answer(Body):
    text: str


class RunDetail(RunSummary):
    events: tuple[Event, ...]
    feedback: tuple[Feedback, ...]
    children: tuple[RunSummary, ...]
    prompt: str | None
    """Its version's instructions."""
    context: dict[str, str]


@for_applications.post("/runs")
async def start_run(body: NewRun, agent: TheAgent, caller: Caller) -> RunSummary:
    """Replies once the run has ended, or waits for a person."""
    return RunSummary.of(await carried_out(agent.arun(body.input, **await body.options(caller))))


@for_applications.post("/runs/stream", **EVENT_STREAM)
async def stream_run(body: NewRun, agent: TheAgent, caller: Caller) -> Response:
    """Sends a `delta` event for each piece of the answer, then `run`. `restart` means: forget the text so far."""
    deltas, here = asyncio.Queue[Delta | None](), asyncio.get_running_loop()

    def pass_on(delta: Delta) -> None:
        if not delta.is_aside:
            here.call_soon_threadsafe(deltas.put_nowait, delta)

    running = asyncio.ensure_future(carried_out(agent.arun(body.input, on_text=pass_on, **await body.options(caller))))
    running.add_done_callback(lambda _: deltas.put_nowait(None))
    if (first := await deltas.get()) is None:
        running.result()  # A refusal can still have its own status.

    async def events(delta: Delta | None) -> AsyncIterator[bytes]:
        while delta:
            yield format_sse_event(event="delta", data_str=to_json(delta, exclude={"is_aside"}).decode())
            delta = await deltas.get()
        yield format_sse_event(event="run", data_str=RunSummary.of(running.result()).model_dump_json())

    return EventSourceResponse(events(first))


@for_applications.post("/runs/{run_id}/feedback")
def give_feedback(run_id: str, body: NewFeedback, agent: TheAgent, caller: Caller) -> Receipt:
    """An operator's is trusted, unless it names an end user. An application's is always an end user's."""
    said = body.model_dump()
    if caller.role != "operator" and body.user is None:
        said["user"] = agent.runs.get(run_id).user or f"anonymous:{caller.name}"
    return agent.feedback(run_id, **said)


@router.get("/runs")
def list_runs(
    agent: TheAgent,
    window: Paging,
    response: Response,
    status: RunStatus | None = None,
    version: Annotated[int | None, Query(ge=1, le=LARGEST_NUMBER)] = None,
    user: str | None = None,
    session: str | None = None,
    rated: Literal["good", "bad", "unrated"] | None = None,
) -> list[RunSummary]:
    page = agent.browse.runs(window, RunFilter(status, version, user, session, rated))
    return [RunSummary.of(run, rating) for run, rating in listed(page, response)]


@router.get("/runs/{run_id}")
def get_run(run_id: str, agent: TheAgent) -> RunDetail:
    run = agent.runs.get(run_id)
    more = {
        "feedback": agent.runs.feedback_on(run.id),
        "children": [RunSummary.of(child) for child in agent.browse.children(run)],
        "prompt": agent.versions.get(run.version).prompt if run.version else None,
        "context": agent.browse.context_of(run),
    }
    return RunDetail.model_validate({**RunDetail.fields_of(run), **more})


@router.post("/runs/{run_id}/pause")
def pause_run(run_id: str, agent: TheAgent) -> RunSummary:
    return RunSummary.of(agent.runs.pause(run_id))


@router.post("/runs/{run_id}/cancel")
def cancel_run(run_id: str, agent: TheAgent) -> RunSummary:
    return RunSummary.of(agent.runs.cancel(run_id))


@router.post("/runs/{run_id}/resume")
async def resume_run(run_id: str, agent: TheAgent, body: Resumption | None = None) -> RunSummary:
    return RunSummary.of(await carried_out(agent.runs.resume(run_id, keep_version=bool(body and body.keep_version))))


@router.get("/questions")
def list_questions(agent: TheAgent, window: Paging, response: Response) -> list[Question]:
    found = [each for each in agent.questions.list() if window.text.casefold() in each.question.casefold()]
    return [*listed(page_of(found, window), response)]


@router.post("/questions/{question_id}/answer")
async def answer_question(question_id: str, body: Answer, agent: TheAgent) -> RunSummary:
    return RunSummary.of(await carried_out(agent.questions.answer(question_id, body.text)))
