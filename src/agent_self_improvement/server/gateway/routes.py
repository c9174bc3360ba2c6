import json
import time
from collections.abc import AsyncIterator

from fastapi import APIRouter, Response
from fastapi.responses import JSONResponse
from fastapi.sse import EventSourceResponse, format_sse_event

from agent_self_improvement._util.run_inputs import task_from
from agent_self_improvement.contracts.errors import AsiError
from agent_self_improvement.contracts.runs import Run
from agent_self_improvement.server.common import Caller, IdempotencyKey, TheAgent, end_user, run_id_for
from agent_self_improvement.server.gateway import replies
from agent_self_improvement.server.gateway.handoffs import Handoff
from agent_self_improvement.server.gateway.replies import Json
from agent_self_improvement.server.gateway.requests import Completion
from agent_self_improvement.server.problems import openai_error
from agent_self_improvement.server.streaming import LiveRun

router = APIRouter(tags=["gateway"])

RESTARTED = "The model broke off and began again, which a stream cannot take back. Send the request again."


@router.get("/models")
def list_models(agent: TheAgent) -> Json:
    return {"object": "list", "data": [get_model(agent.folder.name, agent)]}


@router.get("/models/{name:path}")
def get_model(name: str, agent: TheAgent) -> Json:
    """Accepts any model name, as a completion request does."""
    version = agent.versions.get().version
    return {
        "id": name,
        "object": "model",
        "created": int(version.created_at.timestamp()) if version else 0,
        "owned_by": "asi",
    }


@router.post("/chat/completions")
async def complete_chat(body: Completion, agent: TheAgent, caller: Caller, key: IdempotencyKey) -> Response:
    """The reply's `id` is the run's, to give feedback on."""
    named = body.user or body.safety_identifier
    handoff, run_id = Handoff(agent.runs, caller, named), run_id_for(agent, caller, key)
    text, history, brief = body.read(handoff.restore)
    user = named or (handoff.earlier.user if handoff.earlier else None)
    task = task_from(text, None, user=end_user(caller, user, run_id), history=history, brief=brief)
    live = LiveRun(agent, task, run_id, is_keyed=key is not None, is_watched=body.stream)
    if not (body.stream and await live.has_begun()) and (fault := replies.fault(await live.result())):
        # The model has been retried already, and the agent's tools may have run.
        return JSONResponse(openai_error(*fault), fault[0], {"X-Should-Retry": "false", "X-Request-Id": run_id})
    if body.stream:
        return EventSourceResponse(_events(live, body, run_id), headers={"X-Request-Id": run_id})
    return JSONResponse(replies.completion(await live.result(), body.model), headers={"X-Request-Id": run_id})


async def _events(live: LiveRun, body: Completion, run_id: str) -> AsyncIterator[bytes]:
    heading = replies.heading(run_id, time.time(), body.model, "chat.completion.chunk")
    async for piece in _pieces(live, body.stream_options.include_usage):
        yield format_sse_event(data_str=json.dumps(piece if "error" in piece else heading | piece))
    yield format_sse_event(data_str="[DONE]")


async def _pieces(live: LiveRun, with_usage: bool) -> AsyncIterator[Json]:
    sent = ""
    yield _choice({"role": "assistant", "content": ""})
    async for delta in live.deltas():
        if delta.restart and sent:
            yield openai_error(502, RESTARTED, "stream_interrupted")
            return
        if delta.text:
            sent += delta.text
            yield _choice({"content": delta.text})
    try:
        fault = replies.fault(run := await live.result())
    except AsiError as error:
        fault = 503, str(error), "unavailable"
    if fault:
        yield openai_error(*fault)
        return
    for piece in _ending(run, sent, with_usage):
        yield piece


def _ending(run: Run, sent: str, with_usage: bool) -> list[Json]:
    unsent = "" if sent.endswith(run.output) else run.output.removeprefix(sent)  # As when another process ran it.
    calls = [{"index": number, **call} for number, call in enumerate(replies.tool_calls(run))]
    deltas: list[Json] = [{name: value} for name, value in (("content", unsent), ("tool_calls", calls)) if value]
    usage = [{"choices": [], "usage": replies.usage(run)}] if with_usage else []
    return [*map(_choice, deltas), _choice({}, replies.finish_reason(run)), *usage]


def _choice(delta: Json, finish_reason: str | None = None) -> Json:
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason, "logprobs": None}]}
