"""Reads the messages and tool definitions in a span, in any of the shapes that instrumentations give them."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, Literal

from pydantic_core import from_json, to_jsonable_python

from agent_self_improvement.contracts.llm import Message, ToolCall, ToolSpec
from agent_self_improvement.text.formatting import well_formed
from agent_self_improvement.text.words import bare

Fields = Mapping[str, Any]
Role = Literal["system", "user", "assistant", "tool"]

_OTHER_NAMES: dict[Role, str] = {
    "user": "human customer client visitor prompter",
    "assistant": "gpt chatgpt bot ai agent model",
    "system": "developer",
    "tool": "function observation toolresult functionresponse",
}
_ROLES = {name: role for role, names in _OTHER_NAMES.items() for name in (role, *names.split())}
UNSPOKEN = ("reasoning", "thinking", "redacted_thinking")
CALLS, RESULTS = ("tool_call", "tool_use"), ("tool_call_response", "tool_result")


def role_named(name: object) -> Role | None:
    """Spans, logs and case files all go by this, so a chat reads the same wherever it comes from."""
    return _ROLES.get(bare(name)) if isinstance(name, str) else None


def read_messages(turns: Iterable[Fields]) -> tuple[Message, ...]:
    """Each result becomes a message of its own, which names the call that it answers."""
    messages: list[Message] = []
    calls: dict[str, ToolCall] = {}
    for turn in turns:
        for message in _messages_in(turn, calls):
            calls |= {call.id: call for call in message.calls if call.id}
            messages.append(message)
    return tuple(messages)


def read_tools(definitions: Iterable[Fields]) -> tuple[ToolSpec, ...]:
    return tuple(
        ToolSpec(
            name=text_of(first(tool, "name", "type")),
            description=text_of(tool.get("description")),
            parameters=dict(fields_of(first(tool, "parameters", "input_schema"))),
        )
        for tool in (fields_of(each.get("function")) or each for each in definitions)
    )


def read_call(name: object, arguments: object, call_id: object) -> ToolCall:
    is_readable = isinstance(decoded(arguments), Mapping) or not arguments
    return ToolCall(
        name=text_of(name),
        id=text_of(call_id),
        arguments=dict(fields_of(arguments)),
        unreadable=None if is_readable else text_of(arguments),
    )


def _messages_in(turn: Fields, earlier: Mapping[str, ToolCall]) -> Iterator[Message]:
    def result(holder: Fields, text: str) -> Message:
        call_id = text_of(first(holder, "tool_call_id", "tool_use_id", "id"))
        call = earlier.get(call_id) or ToolCall(name=text_of(holder.get("name")), id=call_id)
        return Message(role="tool", text=text, answers=call)

    role, parts = role_named(turn.get("role")) or "user", _parts(turn)
    results = [part for part in parts if part.get("type") in RESULTS]
    yield from (result(part, _result_text(first(part, "response", "result", "content"))) for part in results)
    text = "\n".join(_spoken(part) for part in parts if part.get("type") not in (*UNSPOKEN, *CALLS, *RESULTS))
    # OpenInference lists a call both among the parts and beside them.
    asked = listed(turn.get("tool_calls"), "tool_call") or [part for part in parts if part.get("type") in CALLS]
    calls = tuple(map(_call, asked))
    if text or calls or not results:
        yield result(turn, _result_text(text)) if role == "tool" else Message(role=role, text=text, calls=calls)


def _parts(turn: Fields) -> list[Fields]:
    if parts := listed(first(turn, "parts", "contents"), "message_content"):
        return parts
    content = turn.get("content")
    if isinstance(content, list | tuple) and all(isinstance(it, Mapping) and "type" in it for it in content):
        return list(content)
    return [] if content is None else [{"content": content}]


def _spoken(part: Fields) -> str:
    kind = part.get("type", "text")
    return text_of(first(part, "content", "text")) if str(kind).endswith("text") else f"({text_of(kind)})"


def _result_text(result: object) -> str:
    blocks = listed(result)
    return (
        "\n".join(map(_spoken, blocks))
        if blocks and all(it.get("type") == "text" for it in blocks)
        else text_of(result)
    )


def _call(asked: Fields) -> ToolCall:
    function = fields_of(asked.get("function")) or asked
    return read_call(function.get("name"), first(function, "arguments", "input", "args"), asked.get("id"))


def first(fields: Fields, *names: str) -> Any:
    return next((fields[name] for name in names if fields.get(name) is not None), None)


def text_of(value: object) -> str:
    if value is None or isinstance(value, str):
        return well_formed(value or "")
    return well_formed(json.dumps(value, ensure_ascii=False, default=str))


def decoded(value: object) -> Any:
    """An attribute cannot hold a structure in every SDK, so one may come as JSON, which a limit may have cut short."""
    with suppress(ValueError):
        return from_json(well_formed(value)) if isinstance(value, str) else to_jsonable_python(value, fallback=_plain)
    return None


def _plain(value: object) -> object:
    return dict(value) if isinstance(value, Mapping) else str(value)


def fields_of(value: object) -> Fields:
    return found if isinstance(found := decoded(value), dict) else {}


def listed(value: object, wrapper: str = "") -> list[Fields]:
    """The objects in a list, or in one that was flattened by index. `wrapper` is a key that each may be under."""
    items = decoded(value)
    if isinstance(items, dict):
        items = [items[key] for key in sorted(filter(str.isdecimal, items), key=int)]
    found = map(fields_of, items) if isinstance(items, list) else ()
    return [fields_of(item.get(wrapper)) or item for item in found if item]
