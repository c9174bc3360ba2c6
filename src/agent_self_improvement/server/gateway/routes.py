from collections.abc import Callable
from functools import partial

from fastapi import APIRouter, Response
from fastapi.responses import JSONResponse
from fastapi.sse import EventSourceResponse
from starlette.concurrency import run_in_threadpool

from agent_self_improvement.agent import Agent
from agent_self_improvement.contracts.ids import RunId
from agent_self_improvement.contracts.stored.tokens import Token
from agent_self_improvement.server.common import Caller, IdempotencyKey, TheAgent, run_id_for
from agent_self_improvement.server.gateway.chat.replies import ChatWriter
from agent_self_improvement.server.gateway.chat.requests import ChatRequest
from agent_self_improvement.server.gateway.replies import Json, ReplyWriter, fault_of, stream
from agent_self_improvement.server.gateway.requests import GatewayRequest
from agent_self_improvement.server.gateway.responses.replies import ResponseWriter
from agent_self_improvement.server.gateway.responses.requests import ResponsesRequest
from agent_self_improvement.server.problems import openai_error
from agent_self_improvement.server.streaming import LiveRun

router = APIRouter(tags=["gateway"])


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
async def complete_chat(body: ChatRequest, agent: TheAgent, caller: Caller, key: IdempotencyKey) -> Response:
    """The reply's `id` is the run's, to give feedback on."""
    return await _answer(body, partial(ChatWriter, body), agent, caller, key)


@router.post("/responses")
async def create_response(body: ResponsesRequest, agent: TheAgent, caller: Caller, key: IdempotencyKey) -> Response:
    """The reply's `id` is the run's, to give feedback on or to continue from."""
    return await _answer(body, partial(ResponseWriter, body), agent, caller, key)


async def _answer(
    body: GatewayRequest, writer_for: Callable[[RunId], ReplyWriter], agent: Agent, caller: Token, key: str | None
) -> Response:
    run_id = run_id_for(agent, caller, key)
    read = partial(body.task, agent.runs, caller, run_id)
    task = await run_in_threadpool(read) if body.may_name_a_run else read()
    live = LiveRun(agent, task, run_id, is_keyed=key is not None, is_watched=body.stream)
    writer, headers = writer_for(run_id), {"X-Request-Id": run_id}
    if not (body.stream and await live.has_begun()) and (fault := fault_of(await live.result())):
        # The model has been retried already, and the agent's tools may have run.
        return JSONResponse(openai_error(*fault), fault.status, {"X-Should-Retry": "false", **headers})
    if body.stream:
        return EventSourceResponse(stream(live, writer), headers=headers)
    return JSONResponse(writer.whole(await live.result()), headers=headers)
