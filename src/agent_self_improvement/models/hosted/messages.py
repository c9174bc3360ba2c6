"""Turns our messages into pydantic-ai's, and its reply into ours."""

from collections.abc import Iterator, Sequence

from pydantic import JsonValue, TypeAdapter
from pydantic_ai import messages as ai
from pydantic_core import from_json

from agent_self_improvement.contracts.llm import Message, ToolCall
from agent_self_improvement.models.hosted.image_parts import content_of
from agent_self_improvement.text.formatting import stored_size, well_formed

_PARTS = TypeAdapter(list[ai.ModelResponsePart])


def to_provider(messages: Sequence[Message], provider: str) -> list[ai.ModelMessage]:
    converted: list[ai.ModelMessage] = []
    asked: list[ai.ModelRequestPart] = []
    for message in messages:
        if message.role == "assistant":
            converted += [ai.ModelRequest(asked)] if asked else []
            converted.append(_assistant_turn(message, provider))
            asked = []
        elif message.answers:
            asked.append(ai.ToolReturnPart(message.answers.name, content_of(message), message.answers.id))
        elif message.role == "system":
            asked.append(ai.SystemPromptPart(message.text))
        else:
            asked.append(ai.UserPromptPart(content_of(message)))
    return [*converted, ai.ModelRequest(asked)]


def with_results_answered(messages: Sequence[Message]) -> Iterator[Message]:
    """For a server that takes no user's message straight after a tool's. Other models would only learn to say OK."""
    for position, message in enumerate(messages):
        if message.role == "user" and position and messages[position - 1].role == "tool":
            yield Message(role="assistant", text="OK")
        yield message


def _assistant_turn(message: Message, provider: str) -> ai.ModelResponse:
    if isinstance(message.opaque, list):
        return ai.ModelResponse(_PARTS.validate_python(message.opaque), provider_name=provider)
    calls = [ai.ToolCallPart(call.name, call.arguments, call.id) for call in message.calls]
    return ai.ModelResponse([ai.TextPart(message.text), *calls] if message.text else calls)


def from_provider(response: ai.ModelResponse) -> Message:
    calls = tuple(_call(part) for part in response.tool_calls)
    # Only a turn with tool calls is ever sent back to the provider.
    opaque: JsonValue = _PARTS.dump_python(list(response.parts), mode="json", exclude_none=True) if calls else None
    return Message(role="assistant", text=well_formed(response.text or ""), calls=calls, opaque=opaque)


def _call(part: ai.ToolCallPart) -> ToolCall:
    try:
        arguments = from_json(part.args) if part.args and isinstance(part.args, str) else part.args or {}
        stored_size(arguments)
        return ToolCall(id=part.tool_call_id, name=part.tool_name, arguments=arguments)
    except ValueError:
        return ToolCall(id=part.tool_call_id, name=part.tool_name, unreadable=str(part.args))
