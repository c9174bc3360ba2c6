"""Fits JSON schemas to what providers accept."""

from typing import Any

from agent_self_improvement.contracts.llm import JsonSchema

UNIONS = ("oneOf", "anyOf")
COMBINATORS = (*UNIONS, "allOf")
REFUSED_AT_THE_TOP = (*COMBINATORS, "not", "enum")


def can_be_strict(schema: object) -> bool:
    """Whether it gives each value a type and each object its fields. Strict modes refuse or empty any other."""
    if not isinstance(schema, dict) or not schema.keys() & {"type", "$ref", "enum", "const", *COMBINATORS}:
        return False
    kinds = schema.get("type", ())
    if "object" in kinds and ("properties" not in schema or schema.get("additionalProperties", False) is not False):
        return False
    inner = [each for key in ("properties", "$defs", "definitions") for each in schema.get(key, {}).values()]
    inner += [each for key in COMBINATORS for each in schema.get(key, ())]
    if "array" in kinds:
        inner.append(schema.get("items"))
    return all(map(can_be_strict, inner))


def as_plain_object(schema: JsonSchema) -> JsonSchema:
    """A tool's schema with no union at its top, for which Anthropic and OpenAI refuse the whole request.

    The branches' fields become one object's. The tool itself still checks its arguments against the original.
    """
    return _merged(schema, schema, ()) if schema.keys() & REFUSED_AT_THE_TOP else schema


def _merged(schema: Any, root: JsonSchema, followed: tuple[str, ...]) -> JsonSchema:
    if not isinstance(schema, dict):
        schema = {}
    if (reference := schema.get("$ref")) and reference not in followed:
        return _merged(_target(reference, root), root, (*followed, reference))
    properties, required = dict(schema.get("properties", {})), list(schema.get("required", ()))
    notes = [schema.get("description")]
    for key in COMBINATORS:
        branches = [_merged(branch, root, followed) for branch in schema.get(key, ())]
        for name in dict.fromkeys(name for branch in branches for name in branch["properties"]):
            forms = [branch["properties"][name] for branch in branches if name in branch["properties"]]
            distinct = [form for position, form in enumerate(forms) if form not in forms[:position]]
            properties.setdefault(name, distinct[0] if len(distinct) == 1 else {"anyOf": distinct})
        needs = [branch["required"] for branch in branches]
        required += [name for each in needs for name in each if key == "allOf" or all(name in it for it in needs)]
        if key in UNIONS and all(needs) and len(options := dict.fromkeys(map(" and ".join, needs))) > 1:
            notes.append(f"Give {', or '.join(options)}.")
    plain = {key: value for key, value in schema.items() if key not in (*REFUSED_AT_THE_TOP, "discriminator")}
    if any(notes):
        plain["description"] = " ".join(filter(None, notes))
    return plain | {"type": "object", "properties": properties, "required": [*dict.fromkeys(required)]}


def _target(reference: str, root: JsonSchema) -> Any:
    found: Any = root if reference.startswith("#") else None
    for key in reference.split("/")[1:]:
        found = found.get(key) if isinstance(found, dict) else None
    return found
