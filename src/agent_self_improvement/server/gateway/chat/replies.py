"""A run as a chat completion, whole or in chunks."""

import json
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

from fastapi.sse import format_sse_event

from agent_self_improvement.contracts.runs import Run
from agent_self_improvement.server.gateway.chat.requests import ChatRequest
from agent_self_improvement.server.gateway.earlier_runs import calls_for_the_application
from agent_self_improvement.server.gateway.replies import Fault, Json, arguments_of, dropped_parameters, token_details
from agent_self_improvement.server.problems import openai_error

DONE = format_sse_event(data_str="[DONE]")


@dataclass(frozen=True)
class ChatWriter:
    request: ChatRequest
    run_id: str
    created: float = field(default_factory=time.time)

    def whole(self, run: Run) -> Json:
        calls = _tool_calls(run)
        message = {"role": "assistant", "content": run.output or (None if calls else ""), "refusal": None}
        choice = {"index": 0, "message": message | ({"tool_calls": calls} if calls else {}), "logprobs": None}
        return self._heading("chat.completion", run.started_at.timestamp()) | {
            "choices": [choice | {"finish_reason": _finish_reason(run, calls)}],
            "usage": _usage(run),
            "system_fingerprint": f"version_{run.version or 'candidate'}",
            **dropped_parameters(run),
        }

    def begin(self) -> Iterator[bytes]:
        yield self._delta({"role": "assistant", "content": ""})

    def text(self, piece: str) -> Iterator[bytes]:
        yield self._delta({"content": piece})

    def end(self, run: Run) -> Iterator[bytes]:
        if calls := _tool_calls(run):
            yield self._delta({"tool_calls": [{"index": number, **call} for number, call in enumerate(calls)]})
        yield self._delta({}, _finish_reason(run, calls), **dropped_parameters(run))
        if self.request.stream_options.include_usage:
            yield self._chunk({"choices": [], "usage": _usage(run)})
        yield DONE

    def fail(self, fault: Fault) -> Iterator[bytes]:
        yield format_sse_event(data_str=json.dumps(openai_error(*fault)))
        yield DONE

    def _delta(self, delta: Json, finish_reason: str | None = None, **fields: object) -> bytes:
        return self._chunk(
            {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason, "logprobs": None}], **fields}
        )

    def _chunk(self, fields: Json) -> bytes:
        return format_sse_event(data_str=json.dumps(self._heading("chat.completion.chunk", self.created) | fields))

    def _heading(self, kind: str, created: float) -> Json:
        return {"id": self.run_id, "object": kind, "created": int(created), "model": self.request.model}


def _tool_calls(run: Run) -> list[Json]:
    return [
        {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments_of(call)}}
        for call in calls_for_the_application(run)
    ]


def _finish_reason(run: Run, calls: list[Json]) -> str:
    return "length" if run.cut_short else "tool_calls" if calls else "stop"


def _usage(run: Run) -> Json:
    read, written = token_details(run)
    return {
        "prompt_tokens": run.usage.input_tokens,
        "prompt_tokens_details": read,
        "completion_tokens": run.usage.output_tokens,
        "completion_tokens_details": written,
        "total_tokens": run.usage.tokens,
    }
