"""A run as a response, whole or as the events that build one."""

import json
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count

from fastapi.sse import format_sse_event

from agent_self_improvement.contracts.runs import Run
from agent_self_improvement.server.gateway.earlier_runs import calls_for_the_application, derived_id
from agent_self_improvement.server.gateway.replies import Fault, Json, arguments_of, dropped_parameters, token_details
from agent_self_improvement.server.gateway.responses.requests import ResponsesRequest
from agent_self_improvement.server.problems import openai_error

ECHOED = {
    *("model", "metadata", "parallel_tool_calls", "temperature", "top_p", "tools", "max_output_tokens"),
    *("previous_response_id", "prompt_cache_key", "safety_identifier", "store", "user"),
}


@dataclass
class ResponseWriter:
    request: ResponsesRequest
    run_id: str
    created: float = field(default_factory=time.time)
    _pieces: list[str] = field(default_factory=list)
    _numbers: Iterator[int] = field(default_factory=count)

    def whole(self, run: Run) -> Json:
        return self._finished(run, run.output) | {"created_at": int(run.started_at.timestamp())}

    def begin(self) -> Iterator[bytes]:
        for kind in ("response.created", "response.in_progress"):
            yield self._event(kind, response=self._response("in_progress"))

    def text(self, piece: str) -> Iterator[bytes]:
        if not self._pieces:
            item: Json = self._message("in_progress", "") | {"content": []}
            yield self._event("response.output_item.added", output_index=0, item=item)
            yield self._text_event("response.content_part.added", part=_text_part(""))
        self._pieces.append(piece)
        yield self._text_event("response.output_text.delta", delta=piece, logprobs=[])

    def end(self, run: Run) -> Iterator[bytes]:
        text = "".join(self._pieces)
        response = self._finished(run, text)
        for index, item in enumerate(response["output"]):
            yield from self._end_message(text) if item["type"] == "message" else self._call(index, item)
            yield self._event("response.output_item.done", output_index=index, item=item)
        yield self._event(f"response.{response['status']}", response=response)

    def fail(self, fault: Fault) -> Iterator[bytes]:
        error = openai_error(*fault)["error"]
        # OpenAI's SDKs raise for an event that has `error`, and its schema has the same fields beside `type`.
        yield self._event("error", error=error, code=fault.code, message=error["message"], param=None)
        failed = self._response("failed") | {"error": {"code": "server_error", "message": error["message"]}}
        yield self._event("response.failed", response=failed)

    def _end_message(self, text: str) -> Iterator[bytes]:
        yield self._text_event("response.output_text.done", text=text, logprobs=[])
        yield self._text_event("response.content_part.done", part=_text_part(text))

    def _call(self, index: int, item: Json) -> Iterator[bytes]:
        begun, place = item | {"arguments": "", "status": "in_progress"}, {"item_id": item["id"], "output_index": index}
        yield self._event("response.output_item.added", output_index=index, item=begun)
        yield self._event("response.function_call_arguments.delta", **place, delta=item["arguments"])
        yield self._event(
            "response.function_call_arguments.done", **place, arguments=item["arguments"], name=item["name"]
        )

    def _finished(self, run: Run, text: str) -> Json:
        status = "incomplete" if run.cut_short else "completed"
        return self._response(status) | {
            "output": [*([self._message(status, text)] if text else []), *_calls(run)],
            "incomplete_details": {"reason": "max_output_tokens"} if run.cut_short else None,
            "usage": _usage(run),
            **dropped_parameters(run),
        }

    def _response(self, status: str) -> Json:
        request = self.request
        return request.model_dump(include=ECHOED) | {
            "id": self.run_id,
            "object": "response",
            "created_at": int(self.created),
            "status": status,
            "instructions": request.instructions or None,
            "tool_choice": request.tool_choice.mode,
            "text": {"format": {"type": "text"}} | request.text.model_dump(by_alias=True, exclude_unset=True),
            "reasoning": {"effort": request.reasoning.effort, "summary": None},
            "output": [],
            **dict.fromkeys(("error", "incomplete_details", "usage")),
        }

    def _message(self, status: str, text: str) -> Json:
        item_id = derived_id("msg", self.run_id)
        return {"id": item_id, "type": "message", "role": "assistant", "status": status, "content": [_text_part(text)]}

    def _text_event(self, kind: str, **fields: object) -> bytes:
        return self._event(kind, item_id=derived_id("msg", self.run_id), output_index=0, content_index=0, **fields)

    def _event(self, kind: str, **fields: object) -> bytes:
        event = {"type": kind, "sequence_number": next(self._numbers), **fields}
        return format_sse_event(event=kind, data_str=json.dumps(event))


def _text_part(text: str) -> Json:
    return {"type": "output_text", "text": text, "annotations": [], "logprobs": []}


def _calls(run: Run) -> Iterator[Json]:
    for number, call in enumerate(calls_for_the_application(run)):
        yield {
            "id": derived_id("fc", run.id, number),
            "type": "function_call",
            "status": "completed",
            "call_id": call.id,
            "name": call.name,
            "arguments": arguments_of(call),
        }


def _usage(run: Run) -> Json:
    read, written = token_details(run)
    return {
        "input_tokens": run.usage.input_tokens,
        "input_tokens_details": read,
        "output_tokens": run.usage.output_tokens,
        "output_tokens_details": written,
        "total_tokens": run.usage.tokens,
    }
