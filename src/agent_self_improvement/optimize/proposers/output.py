"""Proposes telling the model the form that the expected answers share: a set of labels, or a shape of JSON."""

from collections.abc import Sequence

from pydantic import JsonValue

from agent_self_improvement.context.answers import known_values, labels_of
from agent_self_improvement.contracts.artifacts import EXAMPLES, FORMAT, ChangeSet, ExampleSet, ReplyFormat
from agent_self_improvement.contracts.improvement import Draft, Workbench
from agent_self_improvement.contracts.llm import JsonSchema
from agent_self_improvement.text.formatting import counted

FEWEST_OBJECTS, MOST_FIELDS, DEEPEST = 5, 50, 5
_TYPES = {dict: "object", list: "array", str: "string", bool: "boolean", int: "number", float: "number"}


class OutputProposer:
    treats = ("format", "missing knowledge")

    async def propose(self, workbench: Workbench) -> list[Draft]:
        cases = [case for case in workbench.showable_cases if case.is_the_operators and case.expected is not None]
        answers: list[JsonValue] = [case.expected_json for case in cases]
        if len(answers) >= FEWEST_OBJECTS and {type(answer) for answer in answers} in ({dict}, {list}):
            return [_draft(ReplyFormat(shape=shape_of(answers)), "the JSON shape of the expected answers")]
        recipe, labels = workbench.blueprint.get(EXAMPLES, ExampleSet), labels_of(cases)
        lacks_some = any(case.expected_text not in labels for case in workbench.showable_cases)
        if labels and not lacks_some and not (recipe and recipe.ranking == "labels"):
            return [
                _draft(
                    ReplyFormat(labels=tuple(labels)), f"the {counted(len(labels), 'label')} of the expected answers"
                )
            ]
        return []


def shape_of(values: Sequence[JsonValue], depth: int = 0) -> JsonSchema:
    """A JSON schema that each of the values fits."""
    present = [value for value in values if value is not None]
    kinds = sorted({_TYPES[type(value)] for value in present})
    if not present or depth > DEEPEST or (len(kinds) > 1 and {"object", "array"}.intersection(kinds)):
        return {}
    nulls = [None] * (len(present) < len(values))
    kinds += ["null"] * len(nulls)
    shape: JsonSchema = {"type": kinds[0] if len(kinds) == 1 else kinds}
    if objects := [value for value in present if isinstance(value, dict)]:
        return shape | _fields(objects, depth)
    if lists := [value for value in present if isinstance(value, list)]:
        return shape | {"items": shape_of([item for each in lists for item in each], depth + 1)}
    return shape | ({"enum": [*known, *nulls]} if (known := known_values(present)) else {})


def _fields(objects: Sequence[dict[str, JsonValue]], depth: int) -> JsonSchema:
    names = list(dict.fromkeys(name for each in objects for name in each))
    if len(names) > MOST_FIELDS:
        return {}  # Its keys are data, and not fields.
    return {
        "properties": {name: shape_of([each[name] for each in objects if name in each], depth + 1) for name in names},
        "required": [name for name in names if all(name in each for each in objects)],
    }


def _draft(form: ReplyFormat, what: str) -> Draft:
    return Draft(
        change=ChangeSet(changes={FORMAT: form}),
        rationale=f"Tell the model {what}, and repair the spelling of its reply.",
        expected_benefit="A right answer is no longer lost to its form.",
    )
