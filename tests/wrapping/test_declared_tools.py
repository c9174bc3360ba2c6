"""Tool descriptions that a function declares."""

import pytest

from agent_self_improvement import AsiError, improvable, pinned_description, pinned_prompt, pinned_tools

ORDER = {"type": "object", "properties": {"order": {"type": "string"}}}


def test_a_prompt_may_be_named_tools():
    assert improvable("Help.", tools="Pick a tool.")(lambda text: pinned_prompt("tools").text)("Hi") == "Pick a tool."


def test_descriptions_are_read_by_name():
    read = improvable(tools={"refund": "Refunds.", "refund/order": "Its number."})(lambda it: pinned_description(it))
    assert read("refund/order") == "Its number."
    with pytest.raises(AsiError, match="Did you mean 'refund'"):
        read("refunds")


def test_definitions_come_back_as_they_were_declared():
    tools = [
        {"type": "function", "function": {"name": "track", "parameters": ORDER, "strict": True}},
        {"name": "refund", "description": "Refunds.", "input_schema": ORDER},
        {"type": "web_search"},
    ]
    assert improvable(tools=tools)(lambda text: pinned_tools())("Hi") == tools


@pytest.mark.parametrize("tools", [3, [len], [{}], {"refund": 1}, {"refund/": "x"}, [{"name": "a"}, {"name": "a"}]])
def test_anything_else_is_refused(tools):
    with pytest.raises(AsiError) as refusal:
        improvable(tools=tools)
    assert refusal.value.code == "invalid_input"
