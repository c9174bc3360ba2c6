"""Reads a workflow file. A step's keys that the interpreter does not use configure its type."""

from typing import Any

import yaml
from pydantic import ValidationError

from agent_self_improvement.contracts.artifacts import Step, Workflow
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.contracts.records import explain

MAX_CHARACTERS = 200_000
MAX_DEPTH = 30


def parse(text: str) -> Workflow:
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"A workflow may have {MAX_CHARACTERS:,} characters at most. Shorten it.")
    try:
        _refuse_runaways(text)
        document = yaml.safe_load(text)
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"It is not valid YAML: {' '.join(str(error).split())}") from None
    steps = document.get("steps") if isinstance(document, dict) and len(document) == 1 else None
    if not steps or not isinstance(steps, list):
        raise InputError("A workflow has one key, `steps`, with a list of steps under it.")
    return Workflow(steps=tuple(_step(fields, number) for number, fields in enumerate(steps, 1)))


def _refuse_runaways(text: str) -> None:
    """Aliases and deep nesting let a short file stand for a huge one."""
    depth = 0
    for event in yaml.parse(text):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if event.start_mark and (depth > MAX_DEPTH or isinstance(event, yaml.AliasEvent)):
            raise InputError(
                f"Line {event.start_mark.line + 1}: aliases, and nesting over {MAX_DEPTH} deep, are not allowed. "
                "Write the steps out."
            )


def _step(fields: Any, number: int) -> Step:
    if not isinstance(fields, dict):
        raise InputError(f"Step {number} must be a mapping with at least a `name`.")
    own = Step.model_fields.keys() - {"config"}
    config = {key: value for key, value in fields.items() if key not in own}
    try:
        return Step.model_validate({key: fields[key] for key in own & fields.keys()} | {"config": config})
    except ValidationError as error:
        raise InputError(f"Step {fields.get('name', number)!r}: {explain(error)}.") from None
