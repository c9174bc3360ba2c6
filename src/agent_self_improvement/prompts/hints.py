"""Words what was learned from the cases as advice that the model is free to ignore."""

import json
from collections.abc import Sequence

from agent_self_improvement.contracts.artifacts import ReplyFormat
from agent_self_improvement.contracts.cases import Case
from agent_self_improvement.contracts.components.context import CallHint
from agent_self_improvement.contracts.llm import JsonSchema, ToolCall, ToolSpec
from agent_self_improvement.text.formatting import as_text
from agent_self_improvement.text.personal import without_personal_details

LABELS = "Earlier answers were one of these labels alone, though another may be right: {labels}"
SHAPE = "Earlier answers were JSON alone, of this form, though other fields or values may be right: {sketch}"
CALLS = "Guess, which may be wrong: {calls}"
VALUES = "Earlier values of {name}, though another may be right: {values}"


def format_hint(form: ReplyFormat) -> str:
    """The same for every input, so that a prefix cache holds it."""
    text = (
        SHAPE.format(sketch=_sketch(form.shape))
        if form.shape is not None
        else LABELS.format(labels=", ".join(form.labels))
    )
    return without_personal_details(text)  # An imported or older version may have learned some.


def with_call_hint(message: str, hint: CallHint, tools: Sequence[ToolSpec]) -> str:
    """It follows the input, where it leaves the prompt's prefix alone and a small model still heeds it."""
    fields = {tool.name: tool.parameters.get("properties", {}) for tool in tools}
    # In the schema's order: a grammar cannot go back for an argument that the model has passed.
    calls = [
        {"tool": call.name, "arguments": {it: call.arguments[it] for it in fields[call.name] if it in call.arguments}}
        for call in hint.calls
        if call.name in fields
    ]
    if not calls:
        return message
    values = (VALUES.format(name=name, values=as_text([*seen])) for name, seen in hint.values.items())
    return "\n".join(
        [message, "", *values, CALLS.format(calls=" ".join(json.dumps(it, ensure_ascii=False) for it in calls))]
    )


def hint_of(example: Case) -> CallHint:
    """An example is shown with a hint too, which is how a small model learns what one is for."""

    def copied(call: ToolCall) -> ToolCall:
        kept = {name: it for name, it in call.arguments.items() if as_text(it).lower() in example.input.lower()}
        return ToolCall(name=call.name, arguments=kept)

    return CallHint(tuple(map(copied, example.expected_calls or ())), {})


def _sketch(shape: JsonSchema) -> str:
    if "properties" in shape:
        optional = dict.fromkeys(shape["properties"].keys() - shape.get("required", ()), " (optional)")
        fields = (
            f"{json.dumps(name, ensure_ascii=False)}{optional.get(name, '')}: {_sketch(field)}"
            for name, field in shape["properties"].items()
        )
        return f"{{{', '.join(fields)}}}"
    if "items" in shape:
        return f"[{_sketch(shape['items'])}, ...]"
    if "enum" in shape:
        return " | ".join([*(json.dumps(value, ensure_ascii=False) for value in shape["enum"]), "..."])
    kinds = shape.get("type", "anything")
    return kinds if isinstance(kinds, str) else " | ".join(kinds)
