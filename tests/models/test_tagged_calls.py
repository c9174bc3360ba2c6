"""A server with no parser for its model's tool calls passes them on as text."""

import pytest

from tests.helpers.hosted import COMPATIBLE, OLLAMA

CALL = '<tool_call>\n{"name": "weather", "arguments": {"city": "Oslo"}}\n</tool_call>'
TOOLS = ["weather_tools:weather"]


@pytest.mark.parametrize("name", [COMPATIBLE, OLLAMA])
def test_the_call_runs_and_the_user_never_sees_it(hosted, name):
    agent, server = hosted(name, [CALL, "It is cold."], tools=TOOLS)
    shown = []
    run = agent.run("Oslo?", on_text=shown.append)
    assert run.output == "".join(delta.text for delta in shown) == "It is cold."
    *_, asked, result = server.model.requests[1].messages
    assert (asked.text, [*map(str, asked.calls)], result.text) == ("", ["weather(city='Oslo')"], "cold")


def test_a_call_in_another_notation_goes_back_to_the_model(hosted):
    xml = "<tool_call><function=weather><parameter=city>Oslo</parameter></function></tool_call>"
    agent, server = hosted(COMPATIBLE, [xml, CALL, "It is cold."], tools=TOOLS)
    assert agent.run("Oslo?").output == "It is cold."
    *_, asked, result = server.model.requests[1].messages
    assert (asked.calls[0].name, result.role) == ("weather", "tool") and result.text != "cold"


@pytest.mark.parametrize(
    ("text", "answer", "tools"),
    [
        (f"Like this:\n```\n{CALL}\n```", None, TOOLS),
        ("It writes `<tool_call>` first.", None, TOOLS),
        (f"<think>{CALL}</think>No need.", "No need.", TOOLS),
        (CALL, None, []),
    ],
    ids=["a code block", "inline code", "reasoning", "no tools"],
)
def test_a_tag_that_is_only_spoken_of_calls_nothing(hosted, text, answer, tools):
    agent, _ = hosted(COMPATIBLE, [text], tools=tools)
    shown = []
    assert agent.run("How?", on_text=shown.append).output == "".join(it.text for it in shown) == (answer or text)
