"""The tool descriptions that a user's function declares. A name is `TOOL`, or `TOOL/ARGUMENT`."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from agent_self_improvement.contracts.errors import InputError

ToolDefinition = Mapping[str, Any]
DeclaredTools = Sequence[ToolDefinition] | Mapping[str, str]

_FORMS = (
    '@improvable takes `tools` as a list of JSON tool definitions, each with a "name", or as descriptions by name, '
    'as in {"refund": TEXT, "refund/order": TEXT}.'
)


def descriptions_in(tools: DeclaredTools) -> dict[str, str]:
    if isinstance(tools, Mapping):
        found = list(tools.items())
    elif isinstance(tools, Sequence):
        found = [(name, part.get("description") or "") for name, part in _described_parts(tools)]
    else:
        raise InputError(_FORMS)
    for name, text in found:
        if not (isinstance(name, str) and isinstance(text, str) and all(name.split("/"))):
            raise InputError(f"{_FORMS} {name!r} is not that.")
    if twice := [name for position, (name, _) in enumerate(found) if name in dict(found[:position])]:
        raise InputError(f"@improvable was given two tools named {twice[0]!r}. Rename one.")
    return dict(found)


def redescribed(tools: Sequence[ToolDefinition], descriptions: Mapping[str, str]) -> list[Any]:
    # Unlike a deep copy, JSON separates a schema that two tools share.
    copies: list[Any] = json.loads(json.dumps(tools))
    for name, part in _described_parts(copies):
        if text := descriptions.get(name):
            part["description"] = text
    return copies


def _described_parts(tools: Sequence[Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    """OpenAI's two forms of a definition, Anthropic's and Gemini's."""
    for definition in tools:
        tool = definition.get("function", definition) if isinstance(definition, dict) else None
        if not (isinstance(tool, dict) and ("name" in tool or "type" in tool)):
            raise InputError(_FORMS)
        schema = tool.get("parameters") or tool.get("input_schema")
        if schema is None and (tool.get("type", "function") != "function" and "description" not in tool):
            continue  # One that the provider runs, such as a web search, takes no description.
        yield tool.get("name", ""), tool
        for name, argument in (schema.get("properties", {}) if isinstance(schema, dict) else {}).items():
            if isinstance(argument, dict):
                yield f"{tool.get('name', '')}/{name}", argument
