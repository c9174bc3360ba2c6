"""Tool calling for a model that has none of its own, by holding its reply to a JSON schema.

The model replies with `{"tool": ..., "arguments": {...}, "last": true}` or with `{"answer": ...}`. Small models
call tools for ever once they have begun, so after a call marked `last` the schema allows only an answer.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pydantic import JsonValue
from pydantic_core import from_json

from agent_self_improvement.contracts.llm import (
    Delta,
    JsonSchema,
    LlmClient,
    LlmReply,
    LlmRequest,
    Message,
    ToolCall,
    ToolSpec,
    ends_an_example,
    object_schema,
)

INSTRUCTIONS = """Tools:
{tools}
To use a tool, reply {{"tool": NAME, "arguments": {{...}}, "last": true}}, with "last": false if you may need \
another after it. To answer the user, reply {{"answer": TEXT}}."""


@dataclass(frozen=True)
class EmulatedTools:
    inner: LlmClient

    async def complete(self, request: LlmRequest) -> LlmReply:
        if not request.tools:
            return await self.inner.complete(request)
        finished = len(request.messages) > 1 and request.messages[-2].opaque == {"last": True}
        choice = request.controls.tool_choice
        callable_now = request.tools if choice == "required" or (choice == "auto" and not finished) else ()
        reply = await self.inner.complete(
            replace(
                request,
                messages=tuple(_as_plain_chat(request.messages, request.tools)),
                tools=(),
                output_schema=_reply_schema(callable_now, may_answer=choice != "required"),
                on_text=_AnswerStream(request),
            )
        )
        return reply.model_copy(update={"message": _read(reply, f"call_{len(request.messages)}")})


def _reply_schema(tools: Sequence[ToolSpec], *, may_answer: bool) -> JsonSchema:
    answer = object_schema(answer={"type": "string"})
    calls = []
    definitions: JsonSchema = {}
    for tool in tools:
        arguments = {key: value for key, value in tool.parameters.items() if key != "$defs"}
        definitions |= tool.parameters.get("$defs", {})
        calls.append(object_schema(tool={"const": tool.name}, arguments=arguments, last={"type": "boolean"}))
    return {"anyOf": [*calls, answer] if may_answer else calls, "$defs": definitions} if calls else answer


def _as_plain_chat(messages: Sequence[Message], tools: Sequence[ToolSpec]) -> Iterator[Message]:
    listing = "\n".join(f"{tool.name}({_signature(tool)}): {tool.description}" for tool in tools)
    system = [message.text for message in messages if message.role == "system"]
    yield Message(role="system", text="\n\n".join([*system, INSTRUCTIONS.format(tools=listing)]))
    order = {tool.name: list(tool.parameters.get("properties", ())) for tool in tools}
    for position, message in enumerate(messages):
        following = messages[position + 1 :]
        if message.role == "user":
            yield message
        elif message.role == "assistant" and not message.calls:
            yield _says({"answer": message.text})
        elif message.answers:
            # The schema fixes the order of arguments, so examples must show them in that order.
            call = message.answers
            names = dict.fromkeys([*order.get(call.name, ()), *call.arguments])
            arguments = {name: call.arguments[name] for name in names if name in call.arguments}
            yield _says(
                {"tool": call.name, "arguments": arguments, "last": _was_last(messages[position - 1], following)}
            )
            if not ends_an_example(message, following):
                yield Message(role="user", text=f"Result of {call.name}: {message.text}", images=message.images)


def _was_last(asking: Message, following: Sequence[Message]) -> bool:
    if isinstance(asking.opaque, dict):
        return bool(asking.opaque.get("last"))
    return not following or not (following[0].calls or following[0].answers)


def _signature(tool: ToolSpec) -> str:
    fields: dict[str, Any] = tool.parameters.get("properties", {})
    notes = {name: " ".join(filter(None, [_options(it), it.get("description")])) for name, it in fields.items()}
    return ", ".join(f"{name}: {note}" if note else name for name, note in notes.items())


def _options(field: JsonSchema) -> str:
    return " or ".join(json.dumps(value, ensure_ascii=False) for value in field.get("enum", ()))


def _says(reply: JsonValue) -> Message:
    return Message(role="assistant", text=json.dumps(reply, ensure_ascii=False))


def _parse(text: str) -> dict[str, Any]:
    try:
        parsed = from_json(text, allow_partial="trailing-strings")
    except ValueError:
        return {}
    return parsed if isinstance(parsed, dict) else {}


def _read(reply: LlmReply, call_id: str) -> Message:
    parsed = _parse(reply.message.text)
    # A call that was cut short has lost part of its arguments, and must not run.
    if reply.finish == "stop" and "tool" in parsed and isinstance(parsed.get("arguments"), dict):
        call = ToolCall(id=call_id, name=str(parsed["tool"]), arguments=parsed["arguments"])
        return Message(role="assistant", calls=(call,), opaque={"last": bool(parsed.get("last"))})
    is_cut_json = reply.finish != "stop" and reply.message.text.lstrip().startswith("{")
    return Message(role="assistant", text=str(parsed.get("answer", "" if is_cut_json else reply.message.text)))


@dataclass
class _AnswerStream:
    """Passes on the answer's text as it grows, without the JSON round it."""

    request: LlmRequest
    received: str = ""
    shown: int = 0

    def __call__(self, delta: Delta) -> None:
        if delta.restart:
            self.received, self.shown = "", 0
            self.request.on_text(delta)
        self.received += delta.text
        answer = str(_parse(self.received).get("answer", ""))
        if len(answer) > self.shown:
            self.request.on_text(Delta(answer[self.shown :]))
            self.shown = len(answer)
