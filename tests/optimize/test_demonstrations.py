"""A passing run that called tools becomes an example: its input, calls, shortened results and replies."""

import re

import pytest

from agent_self_improvement import Agent
from agent_self_improvement.testing import ScriptedModel, call
from tests.helpers import desk

pytestmark = pytest.mark.slow

TOOLS = '''
from agent_self_improvement import tool

@tool(read_only=True)
def find(order: str) -> dict:
    """Finds an order."""
    if not order.isdecimal():
        raise ValueError("Give the digits alone.")
    return {"customer_name": "Zelda Okafor", "email": "zelda@example.org", "depot": "Zanzibar", "log": "sent. " * 99}

def refund(order: str) -> str:
    """Pays the money back."""
    raise SystemExit("A real refund")
'''


def clerk(request):
    """It knows the procedure for every third order, and otherwise only if an example shows it."""
    at = max(n for n, turn in enumerate(request.messages) if turn.role == "user")
    if not (order := re.search(r"\d+", request.messages[at].text)):
        return "Which order?"
    steps = [call("find", order=order[0]), call("refund", order=order[0]), "done"]
    if request.messages[at].text.startswith("Look up"):
        steps = [steps[0], "Found."]
    elif not any(it.name == "refund" for turn in request.messages[:at] for it in turn.calls):
        steps = ["No."] if int(order[0]) % 3 else [call("find", order=f"#{order[0]}"), *steps]
    return steps[sum(turn.role == "tool" for turn in request.messages[at:])]


@pytest.fixture
def refunding(make_agent, write_code):
    def make(cases, source=TOOLS, script=clerk):
        write_code("shop.py", source)
        settings = {"tools": ["shop:find", "shop:refund"], "proposers": ["workings"]}
        return make_agent("Handle refunds.", script=script, cases=cases, **settings)

    return make


def shown(agent, text):
    run = agent.run(text).trajectory
    return run.prompt(run.model_calls[0])[1:-1]


def test_a_run_is_shown_without_failed_calls_or_personal_details_once_a_person_has_read_it(refunding, tmp_path):
    agent = refunding([{"input": f"Refund order {n}", "expected": "done"} for n in range(40)])
    outcome = agent.improve()
    assert (outcome.verdict, desk.gate(outcome, "safety").code) == ("review", "untrusted_text")
    desk.approve(agent, outcome)
    assert agent.eval().score == 1
    assert not desk.inputs(agent, "heldout") & {case.input for case in agent.versions.get().examples}

    turns = shown(agent, "Refund my order")
    asked, find, found, refund, refunded, reply = turns[:6]
    assert [it.arguments for it in (*find.calls, *refund.calls)] == [{"order": asked.text.split()[-1]}] * 2
    assert (len(found.text), found.answers, refunded.text, reply.text) == (200, find.calls[0], "ok", "done")
    assert len({it.id for turn in turns for it in turn.calls}) == 6
    assert "Zanzibar" in found.text and not re.search("(?i)zelda|okafor", str(agent.versions.get().artifacts))

    agent.exports.version(tmp_path / "out")
    (tmp_path / "out/shop.py").write_text(TOOLS)
    loaded = Agent.load(tmp_path / "out", clients={"test:agent": ScriptedModel(clerk)})
    assert loaded.run("Refund my order").usage == agent.run("Refund my order").usage


def test_erasing_a_user_takes_their_record_out_of_the_results_and_leaves_the_rest(refunding):
    source = TOOLS.replace('"Zanzibar"', '"Zanzibar" if order == "999" or int(order) < 40 else "Oslo"')
    agent = refunding([{"input": f"Refund order {n}", "expected": "done"} for n in range(40)], source)
    desk.approve(agent, agent.improve())
    for user, order in (("ann", 999), ("bob", 500)):
        assert agent.run(f"Look up {order}", user=user).output == "Found."
    agent.erasure.erase("ann")
    assert "Zanzibar" not in str(agent.versions.get().artifacts)
    assert '"customer_name":' in shown(agent, "Refund my order")[2].text


def test_a_failed_call_stays_if_the_reply_rests_on_it(refunding):
    def looks_first(request):
        if request.messages[-1].role == "tool":
            return "There is no such order."
        knows = len(request.messages) > 2 or int(request.messages[-1].text.split()[-1]) % 3 == 0
        return call("find", order="lost") if knows else "No."

    cases = [{"input": f"Refund order {n}", "expected": "There is no such order."} for n in range(40)]
    agent = refunding(cases, script=looks_first)
    desk.approve(agent, agent.improve())
    assert "Give the digits alone." in shown(agent, "Refund order 77")[2].text


def test_a_conversation_is_shown_whole_but_never_to_itself(refunding):
    cases = [{"input": "I want a refund", "follow_ups": [f"It is {n}"], "expected": "done"} for n in range(40)]
    requests = []
    agent = refunding(cases, script=lambda request: requests.append(request) or clerk(request))
    desk.approve(agent, agent.improve())
    said = [turn.text for turn in shown(agent, "I want a refund")[:8] if turn.text and turn.role != "tool"]
    assert said == ["I want a refund", "Which order?", said[2], "done"] and said[2].startswith("It is")
    assert agent.eval(agent.versions.get().examples).score == 1
    orders = [[turn.text for turn in it.messages if turn.text.startswith("It is")] for it in requests]
    assert max(map(len, orders)) == 4 and all(len(each) == len({*each}) for each in orders)


def test_a_run_that_holds_a_secret_is_not_shown(refunding):
    cases = [{"input": f"Refund order {n}", "expected": "done"} for n in range(15)]
    outcome = refunding(cases, TOOLS.replace("Zanzibar", "sk-proj-" + "a1B2c3D4" * 6)).improve()
    assert (outcome.verdict, len(outcome.candidates)) == ("none", 1)
