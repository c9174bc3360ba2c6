"""What every tool and every type of step must do."""

import asyncio
import json
from collections.abc import Callable, Sequence

import pytest
from pydantic import JsonValue

from agent_self_improvement.contracts.artifacts import Step
from agent_self_improvement.contracts.components.workflow import Branch, Jump, Node, Values, templates_in
from agent_self_improvement.contracts.ids import RunId
from agent_self_improvement.contracts.tools import Arguments, RunContext, Tool, ToolRefusal

ANSWER = "An answer."


class ToolContract:
    """Needs `tool`, and `arguments` that it accepts."""

    def test_describes_its_arguments_as_a_json_object(self, tool: Tool, arguments: Arguments) -> None:
        schema = json.loads(json.dumps(tool.spec.parameters))
        assert schema["type"] == "object"
        assert set(schema.get("required", ())) <= set(arguments) <= set(schema["properties"])

    def test_answers_a_right_call_with_text(self, tool: Tool, arguments: Arguments) -> None:
        tool.validate(arguments)
        assert isinstance(asyncio.run(tool.call(arguments, RunContext(RunId.random(), None, None, {}, False))), str)

    def test_refuses_an_unknown_argument_by_name(self, tool: Tool, arguments: Arguments) -> None:
        with pytest.raises(ToolRefusal, match="no_such_argument"):
            tool.validate({**arguments, "no_such_argument": 1})


class _RecordingContext:
    """Fills no template, and answers every action with the same text."""

    def __init__(self, body: Sequence[Step]) -> None:
        self.values: Values = {"input": "Hi", "previous": "Hi", "error": "", "steps": {}}
        self.body = body
        self.used: list[str] = []

    def render(self, template: str) -> str:
        self.used.append(template)
        return template

    def evaluate(self, value: JsonValue, values: Values | None = None) -> JsonValue:
        self.used += templates_in(value)
        return value

    def pin(self, choose: Callable[[], list[JsonValue]]) -> list[JsonValue]:
        return choose()

    async def call(self, tool: str, arguments: Values) -> str:
        self.used.append(tool)
        return ANSWER

    async def run_workflow(self, name: str, text: str) -> JsonValue:
        self.used.append(name)
        return ANSWER

    async def walk(self, branch: Branch) -> Values:
        return {**self.values, "previous": ANSWER}

    async def fan_out(self, branches: Sequence[Branch], width: int) -> list[JsonValue]:
        assert len({(branch.label, branch.steps[0].name) for branch in branches}) == len(branches)
        return [ANSWER] * len(branches)

    async def _answer(self, *arguments: object, **options: object) -> str:
        return ANSWER

    converse = complete = execute = ask = _answer


class NodeContract:
    """Needs `node`, an instance of the type."""

    def test_gives_json_and_its_outline_holds_all_that_it_uses(self, node: Node) -> None:
        outline = node.outline()
        context = _RecordingContext([Step(name="one"), Step(name="two")] if outline.body else [])
        result = asyncio.run(node.run(context))
        assert set(context.used) <= {*outline.templates, *outline.tools, *outline.workflows}
        assert result.to in outline.jumps if isinstance(result, Jump) else not outline.jumps
        output = result.output if isinstance(result, Jump) else result
        assert json.loads(json.dumps(output)) == output

    def test_describes_itself_and_leaves_the_common_keys_alone(self, node: Node) -> None:
        assert type(node).__doc__
        assert not type(node).model_fields.keys() & Step.model_fields.keys()

    def test_refuses_an_unknown_key_by_name(self, node: Node) -> None:
        with pytest.raises(ValueError, match="no_such_key"):
            node.model_validate({**node.model_dump(), "no_such_key": 1})
