"""What a reply of either API is made from: a run's text, its tool calls or its fault."""

import json
from collections.abc import AsyncIterator, Iterator
from typing import Any, NamedTuple, Protocol

from agent_self_improvement.contracts import errors
from agent_self_improvement.contracts.events import ModelReplied
from agent_self_improvement.contracts.llm import RequestRejected, ToolCall
from agent_self_improvement.contracts.runs import Run
from agent_self_improvement.server.streaming import LiveRun

Json = dict[str, Any]

FAILURES = {
    errors.ContextOverflow.__name__: (400, "context_length_exceeded"),
    errors.Blocked.__name__: (400, "content_filter"),
    errors.InputError.__name__: (400, "invalid_input"),
    RequestRejected.__name__: (400, "request_rejected"),
    errors.BreakerOpen.__name__: (503, "breaker_open"),
    errors.NoAnswer.__name__: (502, "no_answer"),
}
RESTARTED = "The model broke off and began again, which a stream cannot take back. Send the request again."


class Fault(NamedTuple):
    status: int
    message: str
    code: str


class ReplyWriter(Protocol):
    """Puts one run into one API's shapes. All but `whole` give a stream's events."""

    def whole(self, run: Run) -> Json: ...

    def begin(self) -> Iterator[bytes]: ...

    def text(self, piece: str) -> Iterator[bytes]: ...

    def end(self, run: Run) -> Iterator[bytes]: ...

    def fail(self, fault: Fault) -> Iterator[bytes]: ...


async def stream(live: LiveRun, writer: ReplyWriter) -> AsyncIterator[bytes]:
    sent = ""
    yield b"".join(writer.begin())
    async for delta in live.deltas():
        if delta.restart and sent:
            yield b"".join(writer.fail(Fault(502, RESTARTED, "stream_interrupted")))
            return
        if delta.text:
            sent += delta.text
            yield b"".join(writer.text(delta.text))
    try:
        fault = fault_of(run := await live.result())
    except errors.AsiError as error:
        fault = Fault(503, str(error), "unavailable")
    if fault:
        yield b"".join(writer.fail(fault))
        return
    if not sent.endswith(run.output):  # As when another process ran it.
        yield b"".join(writer.text(run.output.removeprefix(sent)))
    yield b"".join(writer.end(run))


def arguments_of(call: ToolCall) -> str:
    return call.unreadable or json.dumps(call.arguments, ensure_ascii=False)


def token_details(run: Run) -> tuple[Json, Json]:
    """Those of the input, and those of the output."""
    replies = [event for event in run.events if isinstance(event, ModelReplied)]
    cached = {
        "cached_tokens": sum(reply.cache_read_tokens for reply in replies),
        "cache_write_tokens": sum(reply.cache_write_tokens for reply in replies),
    }
    return cached, {"reasoning_tokens": sum(reply.reasoning_tokens for reply in replies)}


def dropped_parameters(run: Run) -> Json:
    """Those of the caller's that the model does not take. OpenAI's SDKs keep a field that they do not know."""
    given = {**vars(run.brief), **vars(run.brief.controls)} if run.brief else {}
    dropped = [name for name in run.dropped_settings if given.get(name) is not None]
    return {"dropped_parameters": dropped} if dropped else {}


def fault_of(run: Run) -> Fault | None:
    """Why the run has no answer."""
    if run.status == "completed":
        return None
    if run.status == "failed":
        status, code = FAILURES.get(run.failure or "", (502, "run_failed"))
        summary = (run.error or "").partition("\n")[0]  # What follows is a traceback, which is the operator's to see.
        return Fault(status, f"{summary} ({run.id})", code)
    message = f"{run.id} is {run.status}, and has no answer yet. The operator sees it in `asi status`."
    return Fault(409, message, f"run_{run.status}")
