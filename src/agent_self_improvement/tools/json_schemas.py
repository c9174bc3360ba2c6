"""Checks a tool call against a JSON schema that came with the tool."""

from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING, Any, cast

from agent_self_improvement.contracts.tools import Arguments, ToolRefusal
from agent_self_improvement.text.formatting import shorten

if TYPE_CHECKING:
    from jsonschema import ValidationError

MOST_FAULTS = 5
_MAY_ALLOW_MORE = {"patternProperties", "unevaluatedProperties", "allOf", "anyOf", "oneOf", "if", "$ref"}
_MAY_ALLOW_MORE |= {"dependentSchemas", "dependencies"}


def require_valid(schema: dict[str, Any], arguments: Arguments) -> None:
    if faults := _faults(schema, arguments):
        raise ToolRefusal(f"The call did not run, as its arguments are wrong. {'; '.join(faults)}.")


def _faults(schema: dict[str, Any], arguments: Arguments) -> list[str]:
    from jsonschema import Draft202012Validator
    from jsonschema.validators import validator_for
    from referencing import Registry

    if "properties" in schema and not _MAY_ALLOW_MORE & schema.keys():
        # Most servers drop a misspelt argument without a word, and run with the default.
        schema = {"additionalProperties": False, **schema}
    faults: list[str] = []
    with suppress(Exception):  # A remote `$ref` or a broken schema leaves the rest for the server to judge.
        # An empty registry, as the default one fetches what it lacks.
        validator = validator_for(schema, Draft202012Validator)(schema, registry=Registry())
        for error in islice(validator.iter_errors(dict(arguments)), MOST_FAULTS):
            faults.append(_fault(error))
    return faults


def _fault(error: "ValidationError") -> str:
    messages = [each.message for each in error.context or [error]]  # For a union, what each member wanted.
    value = repr(error.instance)
    text = ", or ".join(message.replace(value, shorten(value, 60)) for message in dict.fromkeys(messages))
    if error.validator == "additionalProperties":
        text += f". Allowed: {', '.join(cast(Any, error.schema).get('properties', ())) or 'none'}"
    where = ".".join(map(str, error.absolute_path))
    return shorten(f"{where}: {text}" if where else text, 500)
