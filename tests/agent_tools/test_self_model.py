import json

import pytest

from agent_self_improvement.agent_tools.self_model import RESOURCES
from agent_self_improvement.testing import call
from tests.helpers import desk
from tests.helpers.flows import outcomes, results

TOOLS = ["whoami", "workflow_inspect", "platform_api"]
EVERYTHING = [call("whoami"), call("workflow_inspect"), *(call("platform_api", resource=each) for each in RESOURCES)]


@pytest.fixture
def curious(office):
    """An agent that makes the calls in `wanted` when it is told to look."""
    wanted = []

    def reply(request):
        asked = request.messages[-1]
        return wanted if asked.text == "Look" else asked.text if asked.role == "tool" else "Noted"

    def make(**settings):
        agent, _ = office(reply, None, TOOLS, **settings)

        def look(*calls, **options):
            wanted[:] = calls
            return agent.run("Look", **options)

        return agent, look

    return make


def test_it_knows_its_config_structure_capabilities_history_and_budget(curious):
    agent, look = curious(breakers={"calls_a_run": 10}, permissions={"approve": ["send"]})
    earlier = agent.run("Hello")
    agent.feedback(earlier.id, rating=0, correction="Say hi")
    asks = call("platform_api", resource="run", id=earlier.id), call("platform_api", resource="step_types")
    me, structure, run, types = map(json.loads, results(look(*EVERYTHING[:2], *asks)))
    assert (me["version"], me["model"], me["steps"], me["earlier_runs"]) == (
        1,
        "test:agent",
        ["agent"],
        {"completed": 1},
    )
    assert (me["budget_left"]["model_calls"], "whoami" in me["tools"]) == (9, True)
    assert ("protected: true" in structure["workflow"], structure["each_call_needs_approval"]) == (True, ["send"])
    assert "http_request" in set(structure["can_ask_for"]) - set(structure["tools"])
    assert (run["input"], run["feedback"]) == ("Hello", [{"rating": 0, "correction": "Say hi"}])
    assert types["loop"]["keys"] == ["max", "until", "output"]


def test_it_never_sees_secrets_held_out_cases_or_another_users_data(curious, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", key := "our-real-key-0123456789")
    agent, look = curious(cases=desk.cases(10), base_url="http://model.invalid/hunter2/v1")
    heldout = agent.cases.list("heldout")[0].input
    hidden = [
        agent.run("My diagnosis", user="bob"),
        agent.run("The operator's note"),
        agent.run(heldout.upper(), user="ann", session="s"),
        agent.run("A follow-up", user="ann", session="s"),
    ]
    mine = agent.run(f"My key is {key}", user="ann")
    agent.feedback(mine.id, correction="Bob's remark", user="bob")
    run = look(*EVERYTHING, *(call("platform_api", resource="run", id=each.id) for each in hidden), user="ann")
    seen = "".join(results(run))
    assert ("My key is [redacted]" in seen, outcomes(run)[-4:]) == (True, ["denied"] * 4)
    assert [text for text in (key, "hunter2", "Bob's remark", *(each.input for each in hidden)) if text in seen] == []


def test_sessions_with_no_user_do_not_see_each_other(curious):
    agent, look = curious()
    agent.run("Someone's question", session="theirs")
    assert look(call("platform_api", resource="history"), session="mine").output == "[]"


def test_an_evaluation_has_no_history(curious):
    agent, look = curious()
    look(call("platform_api", resource="history"))
    assert agent.eval([{"input": "Look", "expected": "[]"}]).score == 1
