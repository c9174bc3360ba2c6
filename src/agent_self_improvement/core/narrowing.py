"""Cuts the tools that a model is offered down to those, and to the arguments, that an input is likely to need."""

from collections.abc import Mapping, Sequence

from agent_self_improvement.contracts.context import Choice, ToolOffer
from agent_self_improvement.contracts.llm import JsonSchema, ToolSpec

_TYPES = {str: "string", int: "integer", float: "number"}


def narrowed(tools: Sequence[ToolSpec], offer: ToolOffer) -> tuple[ToolSpec, ...]:
    return tuple(_held(tool, offer.arguments.get(tool.name, {})) for tool in tools if tool.name not in offer.unlikely)


def _held(tool: ToolSpec, choices: Mapping[str, Choice]) -> ToolSpec:
    fields, required = dict(tool.parameters.get("properties", {})), [*tool.parameters.get("required", ())]
    for name in [name for name in fields if name in choices and not _has_its_own_values(fields[name])]:
        choice = choices[name]
        if choice.values:
            kept = {key: fields[name][key] for key in ("description",) if key in fields[name]}
            kind = "number" if float in map(type, choice.values) else _TYPES[type(choice.values[0])]
            fields[name] = {**kept, "type": kind, "enum": [*choice.values]}
            required += [name] * (choice.is_required and name not in required)
        elif name not in required:
            del fields[name]
    schema = {**tool.parameters, "properties": fields, "required": required}
    return tool.model_copy(update={"parameters": schema}) if choices else tool


def _has_its_own_values(field: JsonSchema) -> bool:
    return any(key in option for option in (field, *field.get("anyOf", ())) for key in ("enum", "const", "$ref"))
