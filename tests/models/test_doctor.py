"""`asi doctor` makes each kind of call that the agent needs, and names the setting to change."""

import pytest

from agent_self_improvement.doctor import findings as doctor
from agent_self_improvement.testing import call
from tests.helpers import refusals
from tests.helpers.hosted import COMPATIBLE, reply
from tests.helpers.servers import HttpError

CALL, CITY = call("check_local_time", city="Oslo"), '{"city": "Oslo"}'


def findings(agent):
    found = doctor.examine(agent.folder)
    return {each.name.removeprefix(COMPATIBLE): each for each in found if each.name.startswith(COMPATIBLE)}


def test_it_tries_text_the_agents_own_tools_and_a_schema(hosted):
    agent, server = hosted(COMPATIBLE, ["OK", CALL, CITY], tools=["weather_tools:weather"])
    assert {name: it.outcome for name, it in findings(agent).items()} == dict.fromkeys(
        ["", ": tools", ": schema"], "pass"
    )
    _, with_tools, with_schema = server.bodies
    assert "weather" in str(with_tools["tools"]) and with_schema["response_format"]["type"] == "json_schema"


def test_only_a_model_that_writes_or_judges_is_asked_for_a_schema(hosted):
    agent, _ = hosted(COMPATIBLE, ["OK", "OK", CITY], proposer_model=f"{COMPATIBLE}er")
    assert [*findings(agent)] == ["", "er", "er: schema"]


@pytest.mark.parametrize(
    ("script", "kind", "outcome", "advice"),
    [
        ([reply("", "length")], "", "fail", "max_output_tokens"),
        ([reply("")], "", "fail", "no answer"),
        ([reply("OK, and", "length"), CALL, CITY], "", "note", "max_output_tokens"),
        (["<think>Well</think>OK", CALL, CITY], "", "note", "reasons = true"),
        (["OK", "It is noon.", CITY], ": tools", "fail", "native_tools = false"),
        (
            ["OK", HttpError(400, {"error": "tools param requires --jinja"}), CITY],
            ": tools",
            "fail",
            "native_tools = false",
        ),
        (["OK", CALL, "Oslo"], ": schema", "note", "structured output"),
    ],
)
def test_it_says_what_to_change(hosted, script, kind, outcome, advice):
    agent, server = hosted(COMPATIBLE, script, tools=["weather_tools:weather"])
    found = findings(agent)[kind]
    assert (found.outcome, advice in found.detail, len(server.bodies)) == (outcome, True, len(script))


@pytest.mark.parametrize(("options", "outcome"), [({}, "note"), ({"takes_temperature": False}, "pass")])
def test_its_advice_on_a_refused_temperature_works(hosted, options, outcome):
    agent, _ = hosted(COMPATIBLE, ["OK", CITY], [refusals.openai_reasoning_model], models={COMPATIBLE: options})
    found = findings(agent)[""]
    assert (found.outcome, "takes_temperature = false" in found.detail) == (outcome, outcome == "note")
