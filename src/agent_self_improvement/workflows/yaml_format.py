"""Workflows as YAML. A step's keys that the interpreter does not use configure its type.

Only what JSON would write as a number, true, false or null is one. So `no`, `007`, `1.10` and dates stay as typed.
"""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress

import yaml
from pydantic import JsonValue

from agent_self_improvement.contracts.artifacts import Workflow
from agent_self_improvement.contracts.components.workflow import MAX_CHARACTERS
from agent_self_improvement.contracts.errors import InputError, InvalidStep
from agent_self_improvement.workflows.documents import flatten, workflow_from

MAX_DEPTH = 30

_NUMBER = re.compile(r"-?(0|[1-9]\d{0,400})(\.\d+)?(e[-+]\d+)?", re.ASCII)
_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}


class YamlFormat:
    def parse(self, text: str) -> Workflow:
        root = _compose(text)
        try:
            return workflow_from(_value(root) if root else None)
        except InvalidStep as error:
            raise self.locate(error, text) from None

    def write(self, workflow: Workflow) -> str:
        heading = {"description": workflow.description} if workflow.description else {}
        document = {**heading, "steps": [flatten(step) for step in workflow.steps]}
        return yaml.dump(document, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=120)

    def locate(self, error: InvalidStep, text: str) -> InputError:
        lines = dict(_step_lines(_compose(text)))
        return InvalidStep(error.step, error.fault, f" (line {lines[error.step]})") if error.step in lines else error


def reworded_yaml(text: str, change: Callable[[str], str]) -> str:
    """Changes each value as it reads, however it is folded or escaped. Comments and the other values stay as typed."""
    pieces, done = [], 0
    with suppress(yaml.YAMLError):
        for token in yaml.scan(text, yaml.BaseLoader):
            if isinstance(token, yaml.ScalarToken) and (new := change(token.value)) != token.value:
                start = token.start_mark.index
                pieces += [text[done:start], json.dumps(new, ensure_ascii=False)]
                done = start + len(text[start : token.end_mark.index].rstrip())
    return "".join([*pieces, text[done:]])


def _compose(text: str) -> yaml.Node | None:
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"A workflow may have {MAX_CHARACTERS:,} characters at most. Shorten it.")
    try:
        _refuse_runaways(text)
        root: yaml.Node | None = yaml.compose(text, yaml.BaseLoader)
    except (yaml.YAMLError, ValueError) as error:
        cause = " ".join(str(error).split())
        if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
            cause = f"{error.problem}, at line {error.problem_mark.line + 1}"
        raise InputError(f"It is not valid YAML: {cause}. Indent with spaces, and quote each template.") from None
    return root


def _refuse_runaways(text: str) -> None:
    """Aliases and deep nesting let a short file stand for a huge one."""
    depth = 0
    for event in yaml.parse(text, yaml.BaseLoader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        is_special = isinstance(event, yaml.AliasEvent) or bool(vars(event).get("tag"))
        if event.start_mark and (depth > MAX_DEPTH or is_special):
            raise InputError(
                f"Line {event.start_mark.line + 1}: aliases, tags, and nesting over {MAX_DEPTH} deep are not allowed. "
                "Write the steps out."
            )


def _value(node: yaml.Node) -> JsonValue:
    if isinstance(node, yaml.ScalarNode):
        return node.value if node.style else _scalar(node.value)
    if isinstance(node, yaml.SequenceNode):
        return [_value(item) for item in node.value]
    mapping: dict[str, JsonValue] = {}
    for key, value in node.value:
        line = key.start_mark.line + 1
        if not isinstance(key, yaml.ScalarNode):
            raise InputError(f"Line {line}: a template that starts with {{{{ needs quotes round it.")
        if key.value in mapping:
            raise InputError(f"Line {line}: the key {key.value!r} is given twice. Remove one, or start a step with -.")
        mapping[key.value] = _value(value)
    return mapping


def _scalar(text: str) -> JsonValue:
    if _NUMBER.fullmatch(text) and json.dumps(number := json.loads(text)) == text:
        return number  # type: ignore[no-any-return]
    return _WORDS.get(text.lower(), text)


def _step_lines(owner: yaml.Node | None) -> Iterator[tuple[str, int]]:
    """A step with no name goes by its place in its list, as `workflow_from` calls it."""
    steps = _field(owner, "steps")
    for number, step in enumerate(steps.value if isinstance(steps, yaml.SequenceNode) else (), 1):
        name = _field(step, "name")
        yield name.value if isinstance(name, yaml.ScalarNode) else f"number {number}", step.start_mark.line + 1
        yield from _step_lines(step)


def _field(node: yaml.Node | None, name: str) -> yaml.Node | None:
    pairs = node.value if isinstance(node, yaml.MappingNode) else ()
    return next((value for key, value in pairs if key.value == name), None)


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        style = "|" if "\n" in text else None
        if _scalar(text) != text or not text.replace("\n", "").isprintable():
            style = '"'
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)

    def represent_fraction(self, number: float) -> yaml.ScalarNode:
        text = json.dumps(number)  # YAML 1.1 takes 1e-05 for text, and would spell out its tag.
        return self.represent_scalar(f"tag:yaml.org,2002:{'float' if '.' in text else 'str'}", text)


_Dumper.add_representer(float, _Dumper.represent_fraction)
_Dumper.add_representer(str, _Dumper.represent_text)
