"""The form for a step's keys or a tool's arguments, read from their JSON Schema."""

from functools import cache
from typing import Any, Literal, get_args

from pydantic import JsonValue

from agent_self_improvement.contracts.components.workflow import Node
from agent_self_improvement.contracts.llm import JsonSchema
from agent_self_improvement.contracts.records import Record

Kind = Literal[
    "string", "integer", "number", "boolean", "json", "template", "python", "step", "tool", "workflow", "arguments"
]
"""A JSON type, or the `format` that narrows it. `json` is any value."""


class FormField(Record):
    key: str
    kind: Kind
    """Of the value, or of each item in a list or a mapping."""
    shape: Literal["one", "list", "mapping"]
    options: tuple[JsonValue, ...]
    """All that it may be, if that is fixed."""
    required: bool
    default: JsonValue
    description: str

    @property
    def blank(self) -> JsonValue:
        return [] if self.shape == "list" else {} if self.shape == "mapping" else ""


@cache
def form_of_step(kind: type[Node]) -> tuple[FormField, ...]:
    return form_of(kind.model_json_schema())


def form_of(schema: JsonSchema) -> tuple[FormField, ...]:
    return tuple(_field(key, schema) for key in schema.get("properties", {}))


def _field(key: str, root: JsonSchema) -> FormField:
    whole = _resolved(root["properties"][key], root)
    shape: Literal["one", "list", "mapping"] = "one"
    item = whole
    if whole.get("type") == "array" and "items" in whole:
        shape, item = "list", _resolved(whole["items"], root)
    elif whole.get("type") == "object" and not whole.keys() & {"properties", "format"}:
        shape, item = "mapping", _resolved(whole.get("additionalProperties"), root)
    return FormField(
        key=key,
        kind=next((it for it in (item.get("format"), item.get("type")) if it in get_args(Kind)), "json"),
        shape=shape,
        options=item.get("enum", ()),
        required=key in root.get("required", ()),
        default=whole.get("default"),
        description=whole.get("description", ""),
    )


def _resolved(schema: object, root: JsonSchema) -> dict[str, Any]:
    """Follows a reference, and takes a value that may be null for its other type."""
    if not isinstance(schema, dict):
        return {}
    kinds = [each for each in schema.get("anyOf", ()) if each != {"type": "null"}]
    found = {**kinds[0], **schema} if len(kinds) == 1 else schema
    return {**root.get("$defs", {}).get(found.get("$ref", "").rpartition("/")[2], {}), **found}
