"""What every tool and every type of step must do."""

import asyncio
import json
from collections.abc import Iterable

import pytest

from agent_self_improvement.contracts.ids import RunId
from agent_self_improvement.contracts.tools import Arguments, RunContext, Tool, ToolRefusal
from agent_self_improvement.contracts.workflow import NodeType, StepConfig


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
    def __init__(self) -> None:
        self.rendered: list[str] = []

    def render(self, template: str) -> str:
        self.rendered.append(template)
        return template

    async def converse(self, message: str | None = None, *, tools: Iterable[str] | None = None) -> str:
        return "An answer."


class NodeTypeContract:
    """Needs `node_type`, and a `config` that it accepts."""

    def test_gives_text_and_declares_each_template_that_it_fills(self, node_type: NodeType, config: StepConfig) -> None:
        context = _RecordingContext()
        assert isinstance(asyncio.run(node_type.run(config, context)), str)
        assert set(context.rendered) <= set(node_type.templates(config))

    def test_refuses_an_unknown_key_by_name(self, node_type: NodeType, config: StepConfig) -> None:
        with pytest.raises(ValueError, match="no_such_key"):
            node_type.templates({**config, "no_such_key": 1})
