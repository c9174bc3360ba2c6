"""Reads turns in OpenAI's chat format or LangChain's, as fine-tuning files and logs hold them."""

import json
from collections.abc import Sequence
from typing import Any

from agent_self_improvement.capture.messages import role_named
from agent_self_improvement.contracts.cases import Recording
from agent_self_improvement.contracts.images import Image, joined
from agent_self_improvement.contracts.llm import Message, ToolCall, ToolSpec
from agent_self_improvement.contracts.overrides import RequestOverrides
from agent_self_improvement.evals.formats.columns import IMAGES

LANGCHAIN_ROLES = ("system", "developer", "user", "human", "assistant", "ai", "tool")
"""Only these mark a turn that has no `role`. A `type` of "customer" is more likely a case's own data."""
SHAPE = 'each turn must look like {"role": "user" or "assistant", "content": "..."}'


def is_chat(value: Any) -> bool:
    return (
        isinstance(value, list)
        and bool(value)
        and all(isinstance(it, dict) and it.keys() & {"role", "from"} for it in map(_as_openais, value))
    )


def _as_openais(turn: Any) -> Any:
    """LangChain writes a turn as a pair, or with a `type`, and perhaps with its fields in `data` or `kwargs`."""
    match turn:
        case [str(role), str(text)] if role in LANGCHAIN_ROLES:
            return {"role": role, "content": text}
        case {"lc": _, "id": [*_, str(kind)], "kwargs": dict(fields)}:
            return fields | {"role": kind.removesuffix("Message")}
        case {"type": str(role), "data": {"content": _} as fields} if role in LANGCHAIN_ROLES:
            return {**fields, "role": role}
        case {"type": str(role), "content": _} if role in LANGCHAIN_ROLES:
            return {"role": role, **turn}
    return turn


def reply_fields(value: Any) -> dict[str, Any]:
    """What is expected, if the value is the assistant's turn or a chat that ends in one. Otherwise nothing."""
    match value:
        case [{"message": dict(turn)}, *_]:  # A completion's choices.
            value = turn
    turns = [_as_openais(turn) for turn in (value if isinstance(value, list) else [value])]
    if not is_chat(turns) or role_named(turns[-1].get("role")) != "assistant":
        return {}
    fields = case_fields([{"role": "user", "content": ""}, *turns])
    return {name: fields[name] for name in ("expected", "expected_calls", "recordings") if name in fields}


def read_turns(listed: Sequence[Any]) -> list[Message]:
    turns, calls = list[Message](), dict[str, ToolCall]()
    for turn in map(_as_openais, listed):
        role = role_named(turn.get("role", turn.get("from"))) if isinstance(turn, dict) else None
        if role is None:
            raise ValueError(SHAPE)
        made = [_call(each, len(calls) + n) for n, each in enumerate(_listed(turn.get("tool_calls")))]
        calls |= {call.id: call for call in made}
        answers = calls.get(str(turn.get("tool_call_id"))) if role == "tool" else None
        if role == "tool" and answers is None:
            raise ValueError("a tool's turn must have the tool_call_id of a call before it")
        text, images = joined(_parts(turn.get("content", turn.get("value")), may_lack=bool(made)))
        if (images := (*images, *read_images(turn.get(IMAGES, [])))) and role not in ("user", "tool"):
            raise ValueError("only a user's turn or a tool's may hold an image")
        fields = {"role": role, "text": text, "images": images, "calls": made, "answers": answers}
        turns.append(Message.model_validate(fields))
    return turns


def write_turns(turns: Sequence[Message]) -> list[dict[str, Any]]:
    written = []
    for turn in turns:
        fields: dict[str, Any] = {"role": turn.role, "content": turn.text}
        if turn.images:
            fields[IMAGES] = write_images(turn.images)
        if turn.calls:
            fields["tool_calls"] = [call.model_dump(include={"id", "name", "arguments"}) for call in turn.calls]
        if turn.answers:
            fields["tool_call_id"] = turn.answers.id
        written.append(fields)
    return written


def read_images(value: Any) -> tuple[Image, ...]:
    """Each has the file's words for it as its `url`, for `case_images` to read."""
    listed = value if isinstance(value, list) else [value]
    return tuple(Image.model_validate({"url": each} if isinstance(each, str) else each) for each in listed)


def write_images(images: Sequence[Image]) -> list[Any]:
    written = (image.model_dump(exclude_defaults=True) for image in images)
    return [fields["url"] if len(fields) == 1 else fields for fields in written]


def case_fields(listed: Sequence[Any]) -> dict[str, Any]:
    """The last user turn is the input, and whatever follows it is what the agent should do."""
    turns = read_turns(listed)
    system, turns = [it.text for it in turns if it.role == "system"], [it for it in turns if it.role != "system"]
    last = max((n for n, turn in enumerate(turns) if turn.role == "user"), default=None)
    if last is None:
        raise ValueError("it has no turn of the user's")
    fields: dict[str, Any] = {"input": turns[last].text, "images": turns[last].images, "history": turns[:last]}
    after = turns[last + 1 :]
    if calls := [ToolCall(name=call.name, arguments=call.arguments) for turn in after for call in turn.calls]:
        results = ((turn.answers, turn.text) for turn in after if turn.answers)
        recordings = [Recording(name=call.name, arguments=call.arguments, result=text) for call, text in results]
        fields |= {"expected_calls": calls, "recordings": recordings}
    if after and after[-1].role == "assistant" and not after[-1].calls:
        fields["expected"] = after[-1].text
    return fields | ({"brief": RequestOverrides(system="\n\n".join(system))} if "".join(system).strip() else {})


def read_tools(listed: Sequence[Any]) -> tuple[ToolSpec, ...]:
    functions = [each.get("function", each) if isinstance(each, dict) else None for each in listed]
    if not all(isinstance(each, dict) for each in functions):
        raise ValueError('each tool must look like {"type": "function", "function": {"name": ...}}')
    defaults = {"description": "", "parameters": {"type": "object", "properties": {}}}
    return tuple(
        ToolSpec.model_validate(defaults | {k: v for k, v in each.items() if k != "type" and v is not None})
        for each in functions
        if each
    )


def _listed(value: Any) -> list[Any]:
    if not isinstance(value, list | None):
        raise ValueError("tool_calls must be a list")
    return value or []


def _call(fields: Any, number: int) -> ToolCall:
    function = fields.get("function", fields) if isinstance(fields, dict) else None
    if not isinstance(function, dict):
        raise ValueError('each call must look like {"id": ..., "function": {"name": ..., "arguments": ...}}')
    arguments = function.get("arguments") or function.get("args") or {}
    arguments = json.loads(arguments) if isinstance(arguments, str) else arguments
    return ToolCall.model_validate(
        {"id": fields.get("id") or f"call_{number}", "name": function.get("name"), "arguments": arguments}
    )


def _parts(content: Any, *, may_lack: bool) -> list[str | Image]:
    if isinstance(content, list):
        return [*map(_part, content)]
    if isinstance(content, str) or (content is None and may_lack):
        return [content or ""]
    raise ValueError(SHAPE)


def _part(part: Any) -> str | Image:
    match part:
        case {"text": str(text)}:
            return text
        case {"image_url": {"url": str(url)} as fields} | ({"image_url": str(url)} as fields):
            return Image(url=url, detail=fields.get("detail") or "auto")
    raise ValueError("a turn may hold only text and image_url parts, and no audio or file")
