import datetime
from typing import Literal

import pytest
from pydantic import BaseModel

from agent_self_improvement import RunContext, tool
from agent_self_improvement.contracts.errors import InfrastructureError, InputError
from agent_self_improvement.contracts.ids import RunId
from agent_self_improvement.contracts.tools import ToolRefusal
from agent_self_improvement.testing.suites import ToolContract
from agent_self_improvement.tools.function_tool import FunctionTool

CONTEXT = RunContext(RunId.random(), "ann", None, {"shop": "north"}, False)


class Address(BaseModel):
    city: str


@tool(read_only=True)
async def ship(
    to: Address, on: datetime.date, context: "RunContext", speed: Literal["slow", "fast"] = "slow", json=None
):
    """Books a shipment.

    Args:
        on: The day of collection.
    """
    return {"to": to.city, "year": on.year, "speed": speed, "for": context.user, **context.variables}


class TestFunctionTool(ToolContract):
    @pytest.fixture
    def tool(self):
        return FunctionTool("ship", ship)

    @pytest.fixture
    def arguments(self):
        return {"to": {"city": "Oslo"}, "on": "2030-01-02"}

    def test_the_schema_comes_from_annotations_and_docstring(self, tool):
        fields = tool.spec.parameters["properties"]
        assert (tool.spec.description, tool.traits.read_only) == ("Books a shipment.", True)
        assert list(fields) == ["to", "on", "speed", "json"]
        assert fields["on"]["description"] == "The day of collection."
        assert fields["speed"] == {"type": "string", "enum": ["slow", "fast"], "default": "slow"}

    async def test_the_function_gets_typed_values_and_the_context(self, tool, arguments):
        assert (
            await tool.call(arguments, CONTEXT) == '{"to":"Oslo","year":2030,"speed":"slow","for":"ann","shop":"north"}'
        )

    @pytest.mark.parametrize("wrong", [{"context": {"user": "bob"}}, {"speed": "warp"}, {"on": "soon"}])
    def test_wrong_arguments_are_named(self, tool, arguments, wrong):
        with pytest.raises(ToolRefusal, match=next(iter(wrong))):
            tool.validate(arguments | wrong)


@pytest.mark.parametrize(
    ("raised", "becomes"),
    [
        (KeyError("7"), ToolRefusal),
        (ValueError("no"), ToolRefusal),
        (ConnectionError(), InfrastructureError),
        (SystemExit(), InfrastructureError),
    ],
)
async def test_a_wrong_call_and_an_outage_are_told_apart(raised, becomes):
    def fails():
        raise raised

    with pytest.raises(becomes):
        await FunctionTool("fails", fails).call({}, CONTEXT)


def test_a_plain_function_has_side_effects():
    assert not FunctionTool("plain", lambda: None).traits.read_only


def test_a_function_that_cannot_be_described_is_refused():
    def takes_a_class(thing: ToolContract):
        return thing

    for function in (takes_a_class, lambda *anything: anything):
        with pytest.raises(InputError, match="cannot be a tool"):
            FunctionTool("odd", function)


async def test_a_slip_of_form_that_can_mean_only_one_thing_is_mended():
    def plan(verb: Literal["GET", "PUT"], after: list[str] | None, also: list[int], params: dict[str, int]):
        return verb, after, also, params

    slips = {"verb": "get", "after": "one", "also": "[1, 2]", "params": '{"a": 1}'}
    tool, context = FunctionTool("plan", plan), RunContext(RunId.random(), None, None, {}, False)
    assert await tool.call(slips, context) == '["GET",["one"],[1,2],{"a":1}]'
    with pytest.raises(ToolRefusal, match="verb: Input should be 'GET' or 'PUT'"):
        tool.validate(slips | {"verb": "fetch"})
