"""SmolLM3's own tool calling: JSON between `<tool_call>` tags.

Its chat template lists the tools, but renders only the text of a turn. So earlier calls are written into the text here.
"""

import json
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from pathlib import Path

from agent_self_improvement.contracts.llm import (
    Delta,
    JsonSchema,
    LlmReply,
    LlmRequest,
    Message,
    ToolCall,
    ToolSpec,
    ends_an_example,
    object_schema,
)
from agent_self_improvement.models.decorators.tagged_calls import CLOSE, OPEN, TextBeforeCalls, calls_in

TEMPLATE_VARIABLE = "xml_tools"
HIDES_THE_TOOLS = "/system_override"
"""In a system prompt, this makes the template leave out all that it would add."""
HEADER_BYTES = 16 * 2**20


def is_supported(model: Path) -> bool:
    """Looks for the variable in the file's header, where the template is. Parsing the header would take seconds."""
    with model.open("rb") as file:
        return TEMPLATE_VARIABLE.encode() in file.read(HEADER_BYTES)


def template_arguments(tools: Sequence[ToolSpec]) -> dict[str, list[str]]:
    """Each tool as Python prints it, which is what the template gives under Transformers."""
    listed = [{"name": it.name, "description": it.description, "parameters": _brief(it.parameters)} for it in tools]
    return {TEMPLATE_VARIABLE: [*map(str, listed)]} if tools else {}


async def complete(request: LlmRequest, generate: Callable[[LlmRequest], Awaitable[LlmReply]]) -> LlmReply:
    turns, choice = request.messages, request.controls.tool_choice
    messages = tuple(_as_text(it) for at, it in enumerate(turns) if not ends_an_example(it, turns[at + 1 :]))
    if choice == "none":
        return await generate(replace(request, messages=messages, tools=()))
    schema, stream = _reply_schema(request), TextBeforeCalls(request.on_text)

    def on_text(delta: Delta) -> None:
        stream.is_held = schema is not None or (stream.received + delta.text).startswith("{")  # It may be a call.
        stream(delta)

    reply = await generate(replace(request, messages=messages, output_schema=schema, choices=(), on_text=on_text))
    text = reply.message.text
    if choice == "required" or _is_a_call(text, request.tools):
        text = OPEN + text
    if not (message := calls_in(text, request)):
        stream.show(text)
        return reply
    if schema is None and reply.finish == "stop" and any(call.unreadable for call in message.calls):
        # Most often a quote is wrong. Told so, the model gives up, but under a grammar it cannot go wrong.
        required = request.controls.model_copy(update={"tool_choice": "required"})
        again = await complete(replace(request, controls=required), generate)
        usage = (reply.usage + again.usage).model_copy(update={"calls": reply.usage.calls})
        return again.model_copy(
            update={"usage": usage, "message": again.message.model_copy(update={"text": message.text})}
        )
    return reply.model_copy(update={"message": message})


def _brief(parameters: JsonSchema) -> JsonSchema:
    """An optional argument is shown without its null, which would be over half of its tokens."""
    fields = {}
    for name, field in parameters.get("properties", {}).items():
        match field:
            case {"anyOf": [kind, {"type": "null"}], "default": None, **rest}:
                fields[name] = kind | rest
            case _:
                fields[name] = field
    return {key: it for key, it in parameters.items() if (key, it) != ("additionalProperties", False)} | {
        "properties": fields
    }


def _as_text(message: Message) -> Message:
    if message.role == "system":
        return Message(role="system", text=message.text.replace(HIDES_THE_TOOLS, ""))
    if message.role == "tool":  # The template would show a bare result as something that the user said.
        return Message(role="user", text=f"<tool_response>\n{message.text}\n</tool_response>")
    parts = message.text, *(f"{OPEN}\n{_written(call)}\n{CLOSE}" for call in message.calls)
    return Message(role=message.role, text="\n".join(filter(None, parts)))


def _written(call: ToolCall) -> str:
    """An unreadable call stays as it was written. Shown with no arguments, it would be sent again with none."""
    return call.unreadable or json.dumps({"name": call.name, "arguments": call.arguments}, ensure_ascii=False)


def _reply_schema(request: LlmRequest) -> JsonSchema | None:
    """Only a grammar can force a call or shape an answer. Under one, a call comes as JSON with no tags."""
    is_required = request.controls.tool_choice == "required"
    if not (is_required or request.output_schema):
        return None
    definitions: JsonSchema = {}

    def hoisted(schema: JsonSchema) -> JsonSchema:
        definitions.update(schema.get("$defs", {}))
        return {key: value for key, value in schema.items() if key != "$defs"}

    forms = [object_schema(name={"const": tool.name}, arguments=hoisted(tool.parameters)) for tool in request.tools]
    if request.output_schema and not is_required:
        forms.append(hoisted(request.output_schema))
    return {"anyOf": forms, "$defs": definitions}


def _is_a_call(text: str, tools: Sequence[ToolSpec]) -> bool:
    """The model often leaves out the tags, and may copy Python's quotes from the list of tools."""
    return any(text.replace("'", '"').startswith(f'{{"name": "{tool.name}", "arguments":') for tool in tools)
