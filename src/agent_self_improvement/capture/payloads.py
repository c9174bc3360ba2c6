"""Reads logged requests and responses: OpenAI's, Anthropic's, Gemini's and LangChain's, or a function's own values.

What is not understood gives no messages, so it can never be stored as if someone had said it.
"""

from collections.abc import Iterator
from typing import Any

from agent_self_improvement.capture.messages import Fields, decoded, fields_of, first, listed, text_of

INPUT_NAMES = ("messages", "contents", "input", "question", "query", "prompt", "user_input", "user_message", "message")
OUTPUT_NAMES = ("messages", "output", "answer", "response", "reply", "result", "completion", "final_output", "message")
LANGCHAIN_ROLES = {"human": "user", "ai": "assistant", "system": "system", "tool": "tool", "function": "tool"}


def model_attributes(request: object, response: object) -> dict[str, Any]:
    """The attributes that a span of this call would have, by the GenAI conventions."""
    asked, replied = fields_of(request), fields_of(response)
    usage = fields_of(first(replied, "usage", "usage_metadata", "usageMetadata"))
    said, turns = _output_turns(response), _input_turns(request)
    reason = first(replied, "stop_reason") or fields_of(replied.get("incomplete_details")).get("reason")
    tools = [each for tool in listed(asked.get("tools")) for each in listed(tool.get("functionDeclarations")) or [tool]]
    # Langfuse's LangChain handler lists the tools' definitions among the messages.
    definitions = [turn for turn in turns if fields_of(turn.get("content")).get("type") == "function"]
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": asked.get("model") or replied.get("model"),
        "gen_ai.input.messages": [turn for turn in turns if turn not in definitions],
        "gen_ai.output.messages": [turn for turn in said if turn["role"] == "assistant"],
        "gen_ai.tool.definitions": tools or [turn["content"] for turn in definitions],
        "gen_ai.response.finish_reasons": reason,
        "gen_ai.usage.input_tokens": first(usage, "prompt_tokens", "input_tokens", "promptTokenCount"),
        "gen_ai.usage.output_tokens": first(usage, "completion_tokens", "output_tokens", "candidatesTokenCount"),
    }


def read_input(value: object) -> list[Fields]:
    """The messages in a request, or in whatever an application's top function was given."""
    if turns := _input_turns(value):
        return turns
    fields = fields_of(value)
    if fields.keys() >= {"args", "kwargs"}:  # A decorator logs a function's arguments.
        given = fields["args"] if isinstance(fields["args"], list) else []
        return read_input(fields["kwargs"]) or (read_input(given[0]) if given else [])
    inner = _payload(fields, INPUT_NAMES)
    return [] if inner is None else read_input(inner)


def read_output(value: object) -> list[Fields]:
    """The messages in a response, or in whatever an application's top function returned."""
    if turns := _output_turns(value):
        return turns
    inner = _payload(fields_of(value), OUTPUT_NAMES)
    return [] if inner is None else read_output(inner)


def _payload(fields: Fields, names: tuple[str, ...]) -> object:
    return first(fields, *names, "text", "content")


def _input_turns(request: object) -> list[Fields]:
    fields = fields_of(request)
    turns = _turns(request, "user") or _turns(first(fields, "messages", "contents", "input", "prompt"), "user")
    system = first(fields, "system", "instructions", "systemInstruction", "system_instruction")
    if not (turns and system):
        return turns
    return [{"role": "system", "content": system, "parts": fields_of(system).get("parts")}, *turns]


def _output_turns(response: object) -> list[Fields]:
    fields = fields_of(response)
    options = first(fields, "choices", "candidates", "generations")
    while isinstance(options, list) and options:  # The first of several, at any depth.
        options = options[0]
    if option := fields_of(options):
        reason = first(option, "finish_reason", "finishReason")
        reason = reason or fields_of(option.get("generation_info")).get("finish_reason")
        said = _turns(first(option, "message", "content", "text") or "", "assistant")
        return [{**turn, "finish_reason": reason} for turn in said or [{"role": "assistant"}]]
    return _turns(response, "assistant") or _turns(first(fields, "output", "messages"), "assistant")


def _turns(value: object, role: str) -> list[Fields]:
    """Text is one message in this role. Text that holds an object or a list is read as that."""
    if isinstance(value, str):
        if not isinstance(inner := decoded(value), dict | list):
            return [{"role": role, "content": inner if isinstance(inner, str) else value}] if value else []
        value = inner
    if isinstance(value, list) and len(value) == 1 and isinstance(value[0], list) and _turns(value[0], role):
        value = value[0]  # A batch of one.
    return _joined([turn for item in (value if isinstance(value, list) else [value]) for turn in _turn(item)])


def _joined(turns: list[Fields]) -> list[Fields]:
    """The Responses API lists each call of one reply as an item of its own."""
    joined: list[Fields] = []
    for turn in turns:
        if joined and turn.get("is_an_item") and joined[-1]["role"] == "assistant":
            joined[-1] = {**joined[-1], "tool_calls": [*listed(joined[-1].get("tool_calls")), *turn["tool_calls"]]}
        else:
            joined.append(turn)
    return joined


def _turn(item: Any) -> Iterator[Fields]:
    match item:
        case {"lc": _, "id": [*_, str(name)], "kwargs": dict(fields)}:
            yield from _turn({**fields, "type": name})
        case {"type": "function_call", "name": name}:
            call = {"id": item.get("call_id"), "name": name, "arguments": item.get("arguments")}
            yield {"role": "assistant", "tool_calls": [call], "is_an_item": True}
        case {"type": "function_call_output"}:
            yield {"role": "tool", "tool_call_id": item.get("call_id"), "content": item.get("output")}
        case {"role": str(role), "parts": list(parts)}:
            yield {"role": "assistant" if role == "model" else role, "parts": [*map(_part, listed(parts))]}
        case {"role": str()}:
            yield {**item, "tool_calls": item.get("tool_calls") or _extra_calls(item)}
        case {"type": str(kind)} if role := LANGCHAIN_ROLES.get(kind.lower().partition("message")[0], ""):
            fields = {**fields_of(item.get("data")), **item}
            if "content" in fields:
                yield from _turn({**fields, "role": role})
        case [("user" | "human" | "assistant" | "ai" | "system") as role, str(text)]:
            yield {"role": LANGCHAIN_ROLES.get(role, role), "content": text}


def _extra_calls(message: Fields) -> list[Fields]:
    old = fields_of(message.get("function_call"))
    return [old] if old else listed(fields_of(message.get("additional_kwargs")).get("tool_calls"))


def _part(part: Fields) -> Fields:
    """Gemini names a part's kind by its one key."""
    if call := fields_of(first(part, "functionCall", "function_call")):
        return {**call, "type": "tool_call"}
    if result := fields_of(first(part, "functionResponse", "function_response")):
        return {**result, "type": "tool_call_response"}
    if "type" in part:
        return part
    return {"type": "thinking" if part.get("thought") else "text" if "text" in part else "file", **part}


def error_in(response: object) -> str | None:
    error = fields_of(response).get("error")
    return text_of(fields_of(error).get("message") or (error if isinstance(error, str) else "")) if error else None
