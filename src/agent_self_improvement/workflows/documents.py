"""Converts steps and workflows to and from the plain mappings that people and models write."""

from pydantic import JsonValue, ValidationError

from agent_self_improvement.contracts.artifacts import Step, Workflow
from agent_self_improvement.contracts.errors import InputError, InvalidStep
from agent_self_improvement.contracts.records import explain


def flatten(step: Step) -> dict[str, JsonValue]:
    """A step as people and models write it, with its type's keys beside the common ones."""
    common = step.model_dump(mode="json", exclude={"name", "type", "config", "steps"}, exclude_defaults=True)
    body: dict[str, JsonValue] = {"steps": [flatten(inner) for inner in step.steps]} if step.steps else {}
    return {"name": step.name, "type": step.type, **step.config, **common, **body}


def unflatten(fields: JsonValue, number: int = 1) -> Step:
    if not isinstance(fields, dict):
        raise InvalidStep(f"number {number}", "it must be a mapping with at least a `name`.")
    name, body = str(fields.get("name", f"number {number}")), fields.get("steps") or []
    if not isinstance(body, list):
        raise InvalidStep(name, "`steps` must be a list of steps.")
    common = Step.model_fields.keys() - {"config"}
    config = {key: value for key, value in fields.items() if key not in common}
    steps = [unflatten(inner, position) for position, inner in enumerate(body, 1)]
    try:
        return Step.model_validate(
            {key: fields[key] for key in common & fields.keys()} | {"config": config, "steps": steps}
        )
    except ValidationError as error:
        raise InvalidStep(name, f"{explain(error)}.") from None


def workflow_from(document: JsonValue) -> Workflow:
    fields = document if isinstance(document, dict) else {}
    steps = fields.get("steps")
    if not steps or not isinstance(steps, list):
        raise InputError("A workflow has `steps`, with a list of steps under it.")
    for key in fields.keys() - {"description", "steps"}:
        raise InputError(f"Remove the key {key!r}. At its top, a workflow has only `steps` and `description`.")
    return Workflow(
        description=str(fields.get("description") or "").strip(),
        steps=tuple(unflatten(step, number) for number, step in enumerate(steps, 1)),
    )
