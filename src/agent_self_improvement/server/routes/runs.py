from collections.abc import AsyncIterator
from typing import Annotated, Literal

from fastapi import APIRouter, HTTPException, Query, Response
from fastapi.sse import EventSourceResponse, format_sse_event
from pydantic import Field, JsonValue
from pydantic_core import to_json
from starlette.concurrency import run_in_threadpool

from agent_self_improvement._util.run_inputs import task_from
from agent_self_improvement.contracts.errors import AsiError
from agent_self_improvement.contracts.ids import RunId
from agent_self_improvement.contracts.images import Image
from agent_self_improvement.contracts.records import digest
from agent_self_improvement.contracts.runs import LateOutcome, RunStatus, Task
from agent_self_improvement.contracts.stored.queries import RunFilter
from agent_self_improvement.contracts.stored.tokens import Token
from agent_self_improvement.feedback.recorder import Receipt
from agent_self_improvement.page.origins import Origin
from agent_self_improvement.server.advice import for_server
from agent_self_improvement.server.common import (
    EVENT_STREAM,
    LARGEST_NUMBER,
    Body,
    Caller,
    IdempotencyKey,
    Number,
    Paging,
    TheAgent,
    end_user,
    for_operators,
    require_operator,
    run_detached,
    run_id_for,
)
from agent_self_improvement.server.problems import Problem
from agent_self_improvement.server.streaming import LiveRun
from agent_self_improvement.views.runs import RunDetail, RunView

for_applications, router = APIRouter(tags=["runs"]), for_operators("runs")


class NewRun(Body):
    input: str
    images: list[str] = Field([], description="Each is a data: URL, or an address for the model's provider to fetch.")
    user: str | None = None
    session: str | None = None
    vars: dict[str, JsonValue] | None = None
    workflow: str | None = None
    version: Number | None = Field(None, description="Only an operator may choose one.")

    async def task(self, caller: Token, run_id: RunId) -> Task:
        if self.version or self.workflow:
            await require_operator(caller)
        user = end_user(caller, self.user, self.session or run_id)
        images = tuple(map(Image.from_url, self.images))
        place = {"user": user, "session": self.session, "token": caller.name}
        return task_from(self.input, self.vars, images=images, workflow=self.workflow, **place)


class QueueableRun(NewRun):
    queue: bool = Field(False, description="Reply with 202 once it is stored, and leave it to any worker.")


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
    share: bool = Field(False, description="Give an operator's correction or answer to everyone, not only this user.")


class Resumption(Body):
    keep_version: bool = False


@for_applications.post("/runs", responses={202: {"model": RunView}})
async def start_run(
    body: QueueableRun, agent: TheAgent, caller: Caller, key: IdempotencyKey, response: Response
) -> RunView:
    """Starts a run, and replies once it has ended or is waiting for a person."""
    task = await body.task(caller, run_id := run_id_for(agent, caller, key))
    if body.queue:
        response.status_code = 202
        return RunView.of(await run_in_threadpool(agent.runs.submit, task, run_id, version=body.version))
    live = LiveRun(agent, task, run_id, is_keyed=bool(key), is_watched=False, version=body.version)
    return RunView.of(await live.result())


@for_applications.post("/runs/stream", **EVENT_STREAM)
async def stream_run(body: NewRun, agent: TheAgent, caller: Caller, key: IdempotencyKey) -> Response:
    """Sends a `delta` event for each piece of the answer, then `run`. `restart` means: forget the text so far."""
    task = await body.task(caller, run_id := run_id_for(agent, caller, key))
    live = LiveRun(agent, task, run_id, is_keyed=bool(key), is_watched=True, version=body.version)
    if not await live.has_begun():
        await live.result()

    async def events() -> AsyncIterator[bytes]:
        async for delta in live.deltas():
            yield format_sse_event(event="delta", data_str=to_json(delta, exclude={"is_aside"}).decode())
        try:
            run = RunView.of(await live.result()).model_dump(mode="json")
            yield format_sse_event(event="run", data_str=to_json(for_server.in_json(run)).decode())
        except AsiError as error:
            yield format_sse_event(event="error", data_str=Problem.of(error).model_dump_json())

    return EventSourceResponse(events())


@for_applications.post("/runs/{run_id}/feedback")
def give_feedback(run_id: str, body: NewFeedback, agent: TheAgent, caller: Caller, key: IdempotencyKey) -> Receipt:
    """An operator's feedback is trusted unless it names an end user. An application's always counts as a user's."""
    said = body.model_dump()
    if caller.role != "operator":
        if body.share:
            raise HTTPException(403, "Only an operator's token can share feedback. Leave `share` out.")
        said["user"] = end_user(caller, agent.runs.get(run_id).user if body.user is None else body.user, "")
    return agent.feedback(run_id, **said, key=key and digest(caller.name, key)[:24])


@router.get("/runs")
def list_runs(
    agent: TheAgent,
    pager: Paging,
    status: RunStatus | None = None,
    version: Annotated[int | None, Query(ge=1, le=LARGEST_NUMBER)] = None,
    user: str | None = None,
    session: str | None = None,
    rated: Literal["good", "bad", "unrated"] | None = None,
    token: Annotated[str | None, Query(description="The name of the token that sent them.")] = None,
) -> list[RunView]:
    page = agent.browse.runs(pager.window, RunFilter(status, version, user, session, rated, token))
    return [RunView.of(run, rating) for run, rating in pager.items(page)]


@router.get("/runs/{run_id}")
def get_run(run_id: str, agent: TheAgent) -> RunDetail:
    return RunDetail.read(agent.runs.get(run_id), agent.runs)


@router.get("/runs/{run_id}/origins")
def get_origins(run_id: str, agent: TheAgent, entry: Annotated[int, Query(ge=0, le=LARGEST_NUMBER)]) -> list[Origin]:
    """Where each part of a prompt came from. `entry` is the model call's position in the trajectory's entries."""
    return agent.browse.origins(run_id, entry)


@router.get("/images/{image_id}", response_class=Response, responses={200: {"content": {"image/*": {}}}})
def get_image(image_id: str, agent: TheAgent) -> Response:
    """The bytes of an image that a run or a case holds."""
    image = Image.from_bytes(agent.runs.image(image_id))
    return Response(image.data, media_type=image.media_type)


@router.post("/runs/{run_id}/pause")
def pause_run(run_id: str, agent: TheAgent) -> RunView:
    return RunView.of(agent.runs.pause(run_id))


@router.post("/runs/{run_id}/cancel")
def cancel_run(run_id: str, agent: TheAgent) -> RunView:
    return RunView.of(agent.runs.cancel(run_id))


@router.post("/runs/{run_id}/resume")
async def resume_run(run_id: str, agent: TheAgent, body: Resumption | None = None) -> RunView:
    return RunView.of(await run_detached(agent.runs.resume(run_id, keep_version=bool(body and body.keep_version))))
