"""Tells whether two tool calls have the same arguments, however those are written."""

from pydantic import JsonValue

from agent_self_improvement.contracts.llm import ToolSpec
from agent_self_improvement.contracts.tools import Arguments
from agent_self_improvement.text.formatting import as_text
from agent_self_improvement.text.words import folded


def comparable(arguments: Arguments, spec: ToolSpec | None) -> dict[str, object]:
    """Arguments in a form that is equal for equal calls: defaults filled in, and values loosened."""
    fields = spec.parameters.get("properties", {}) if spec else {}
    defaults = {name: field["default"] for name, field in fields.items() if "default" in field}
    return {name: loosen(value) for name, value in {**defaults, **arguments}.items() if value is not None}


def loosen(value: JsonValue) -> object:
    """Forgets letter case, outer space, how a letter is encoded, and whether 5 was written as 5, 5.0 or "5"."""
    if isinstance(value, dict):
        return {name: loosen(item) for name, item in value.items()}
    if isinstance(value, list):
        return [loosen(item) for item in value]
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return None if value is None else folded(as_text(value)).strip()
