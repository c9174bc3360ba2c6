"""An environment answers tool calls from a state of its own, for the built-in agent, workflows and functions."""

import threading
import time

import pytest

from agent_self_improvement import Agent
from agent_self_improvement.contracts import AsiError, InputError
from agent_self_improvement.testing import ScriptedModel, call
from tests.helpers import desk, shop
from tests.helpers.shop import cancels, conversation

ONE_TURN = {"input": "Cancel 7", "expected_calls": cancels(7)}


def only(card):
    (result,) = card.results
    return result.evaluation


def test_each_rollout_has_a_fresh_environment_which_is_closed(make_shop):
    agent = make_shop()
    card = agent.eval([ONE_TURN | {"input": f"{word} 7"} for word in ("Cancel", "Drop", "Stop")])
    assert card.score == 1
    assert sorted(shop.lives(agent)) == ["closed"] * 6 + ["made"] * 6  # Each has one more, for the expected calls.
    assert [tool.name for tool in agent.clerk.requests[0].tools] == ["cancel", "status"]


def test_the_reason_is_a_diff_of_the_states(make_shop):
    reason = only(make_shop().eval([ONE_TURN | {"input": "Cancel 8"}])).reason
    assert 'orders.7 is "open", and should be "cancelled"' in reason
    assert 'orders.8 is "cancelled", and should be "open"' in reason


def test_it_stands_in_for_real_tools_and_the_others_are_still_held_back(make_shop):
    code = "def cancel(order: str): note('real')\ndef email(text: str): note('real')\n"
    script = [[call("cancel", order="7"), call("email", text="Hi")], "Done"]
    agent = make_shop(script, code=code, tools=["shop:cancel", "shop:email"])
    evaluation = only(agent.eval([ONE_TURN]))
    assert (evaluation.score, [use.outcome for use in evaluation.trajectory.tool_uses]) == (1, ["recorded", "not_run"])
    assert "real" not in shop.lives(agent)


def test_a_wrong_call_goes_back_to_the_model(make_shop):
    card = make_shop().eval([{"input": "Cancel 7", "variables": {"orders": {"7": "sent"}}, "must_say": "not open"}])
    assert card.score == 1


def test_an_async_environment_with_sqlite_and_a_tool_named_close(make_shop):
    code = """
import sqlite3
from agent_self_improvement import tool
class Desk:
    def __init__(self):
        self.db = sqlite3.connect(":memory:")
    async def __aenter__(self):
        self.db.execute("create table closed (ticket)")
    async def __aexit__(self, *error):
        self.db.close()
        note("left")
    @tool
    async def close(self, ticket: int):
        self.db.execute("insert into closed values (?)", [ticket])
    def state(self):
        return self.db.execute("select * from closed").fetchall()
"""
    agent = make_shop([call("close", ticket=3), "Closed"] * 2, code=code, environment="shop:Desk")
    cases = [[{"input": "Close 3", "expected_calls": [{"name": "close", "arguments": {"ticket": n}}]}] for n in (3, 4)]
    assert [agent.eval(each).score for each in cases] == [1, 0]
    assert shop.lives(agent) == ["left"] * 4


def test_tools_may_come_with_their_own_schemas(make_shop):
    code = """
class Api(Shop):
    tools = [{"type": "function", "function": {"name": "cancel", "description": "Stop it.", "parameters":
        {"type": "object", "properties": {"order": {"type": "string"}}, "required": ["order"]}}}]
    def call(self, name, arguments):
        return getattr(self, name)(**arguments)
"""
    agent = make_shop([call("cancel"), call("cancel", order="7"), "Done"], code=code, environment="shop:Api")
    evaluation = only(agent.eval([ONE_TURN]))
    assert (evaluation.score, [use.failed for use in evaluation.trajectory.tool_uses]) == (1, [True, False])
    assert [tool.description for tool in agent.clerk.requests[0].tools] == ["Stop it."]


def test_a_tool_can_end_the_conversation(make_shop):
    code = "class Curt(Shop):\n    done = property(lambda self: self.orders['7'] != 'open')\n"
    card = make_shop(code=code, environment="shop:Curt").eval([conversation(follow_ups=["It is 7", "And 8"])])
    assert card.score == 1


def test_editing_its_code_makes_stored_scores_stale(make_shop):
    agent = make_shop()
    agent.eval([ONE_TURN])
    agent.eval([ONE_TURN], resume=True)
    assert shop.lives(agent).count("made") == 2
    (agent.folder / "shop.py").write_text(shop.SOURCE + "# Edited")
    Agent.open(agent.folder, clients={"test:agent": agent.clerk, "test:user": agent.customer}).eval(
        [ONE_TURN], resume=True
    )
    assert shop.lives(agent).count("made") == 4


def test_a_live_session_keeps_its_own_instance(make_shop):
    agent = make_shop()
    agent.run("Cancel 7", session="a")
    assert [agent.run("Is 7 open?", session=name).output for name in "ab"] == ["Order 7: cancelled", "Order 7: open"]


def test_it_serves_a_workflows_tool_steps(make_shop):
    agent = make_shop()
    step = "{name: stop, type: tool, tool: cancel, arguments: {order: '{{ input }}'}}"
    desk.adopt(agent, workflow=f"steps:\n  - {step}\n  - name: agent\n    protected: true\n    prompt: Say bye\n")
    case = {"input": "7", "follow_ups": ["8"], "expected_calls": cancels(7) + cancels(8)}
    assert agent.eval([case]).score == 1


FUNCTIONS = """
from concurrent.futures import ThreadPoolExecutor
from agent_self_improvement import current_environment, improvable, pinned_prompt, tool

@tool
def cancel(order):
    note("real")

@tool(read_only=True)
def status(order):
    return "real"

def turn(text, stop=cancel, look=status):
    if not text[-1].isdigit():
        return "Which order?"
    try:
        stop(text[-1])
    except Exception as error:
        return str(error)
    return f"{look(text[-1])} after {len(pinned_prompt().messages)} messages"

@improvable("Help.")
def marked(text):
    return turn(text)

@improvable("Help.")
async def on_the_loop(text):
    return turn(text)

@improvable("Help.")
def in_a_pool(text):
    with ThreadPoolExecutor() as pool:
        return turn(text, lambda order: pool.submit(cancel, order).result())

@improvable("Help.")
def by_object(text):
    return turn(text, current_environment().cancel, current_environment().status)

class Broken(Shop):
    def cancel(self, order: str):
        raise OSError("disk full")
"""


@pytest.mark.parametrize("entry", ["marked", "on_the_loop", "in_a_pool", "by_object"])
def test_it_serves_a_wrapped_function(make_shop, entry):
    agent = make_shop(code=FUNCTIONS, entry=f"shop:{entry}")
    card = agent.eval([conversation(n, call_order=["cancel", "status"]) for n in range(3)])
    assert [(it.evaluation.score, it.evaluation.output) for it in card.results] == [
        (1, "cancelled after 3 messages")
    ] * 3
    assert "real" not in shop.lives(agent)


def test_an_environments_failure_is_no_score_even_if_the_function_catches_it(make_shop):
    evaluation = only(make_shop(code=FUNCTIONS, entry="shop:marked", environment="shop:Broken").eval([conversation()]))
    assert evaluation.score is None and "disk full" in evaluation.error


def test_a_call_that_a_span_reports_too_is_logged_once(make_shop, serve):
    from openinference.instrumentation.openai import OpenAIInstrumentor
    from opentelemetry.trace import NoOpTracerProvider

    code = f"""
import json, openai
@improvable("Help.")
def with_a_model(text):
    client = openai.OpenAI(base_url={serve(ScriptedModel(shop.clerk)).url + "/v1"!r}, api_key="none")
    messages = [{{"role": "user", "content": text}}]
    reply = client.chat.completions.create(model="m", messages=messages).choices[0].message
    return cancel(**json.loads(reply.tool_calls[0].function.arguments))
"""
    agent = make_shop(code=FUNCTIONS + code, entry="shop:with_a_model")
    OpenAIInstrumentor().instrument(tracer_provider=NoOpTracerProvider())
    try:
        trajectory = only(agent.eval([ONE_TURN])).trajectory
    finally:
        OpenAIInstrumentor().uninstrument()
    assert [(use.call.name, use.result, bool(use.call.id)) for use in trajectory.tool_uses] == [
        ("cancel", "cancelled", True)
    ]


@pytest.mark.parametrize(
    ("method", "cause", "calls"),
    [
        ("def __init__(self, case): raise KeyError('no database')", "no database", 0),
        ("def state(self): return {1, 2}", "set", 0),
        ("def state(self): return float('nan')", "JSON", 0),
        ("def cancel(self, order: str): __import__('time').sleep(3)", "limits.tool_seconds", 1),
        ("async def cancel(self, order: str): await __import__('asyncio').sleep(60)", "limits.tool_seconds", 1),
        ("def cancel(self, order: str): raise OSError('disk full')", "disk full", 1),
        ("def close(self): raise OSError('still busy')", "still busy", 2),
    ],
)
def test_a_broken_environment_is_an_error_with_its_cause(make_shop, method, cause, calls):
    agent = make_shop(code=f"class Bad(Shop):\n    {method}\n", environment="shop:Bad", limits={"tool_seconds": 0.4})
    card = agent.eval([ONE_TURN])
    assert (card.score, card.usage.calls) == (None, calls)
    assert cause in only(card).error


HANGS = "async def cancel({}order: str):\n        if order != '8': await __import__('asyncio').sleep(60)\n"


@pytest.mark.parametrize(
    "settings",
    [
        {"code": f"class Bad(Shop):\n    {HANGS.format('self, ')}", "environment": "shop:Bad"},
        {
            "code": f"from agent_self_improvement import tool\n@tool(read_only=True)\n{HANGS.format('')}",
            "environment": None,
            "tools": ["shop:cancel"],
            "scorer": "exact",
        },
    ],
    ids=["an environment's", "a real one"],
)
def test_a_tool_that_keeps_hanging_ends_the_evaluation(make_shop, settings):
    def script(request):
        last = request.messages[-1]
        return "Done" if last.role == "tool" else call("cancel", order=last.text.split()[1])

    def cases(*orders):
        return [
            {"input": f"Cancel {it} for {n}", "expected": "Done", "expected_calls": []} for n, it in enumerate(orders)
        ]

    agent = make_shop(script, limits={"tool_seconds": 0.3, "concurrency": 2}, **settings)
    assert agent.eval(cases(7, 7, 8)).errors == 2
    before = len(agent.clerk.requests)
    with pytest.raises(AsiError) as stop:
        agent.eval(cases(*[7] * 11))
    assert (stop.value.code, stop.value.facts["tool"]) == ("tool_hangs", "cancel")
    assert len(agent.clerk.requests) - before <= 6


def test_an_expected_call_that_fails_is_an_error(make_shop):
    evaluation = only(make_shop().eval([ONE_TURN | {"expected_calls": cancels(700)}]))
    assert evaluation.score is None and "700" in evaluation.error


@pytest.mark.parametrize("fields", [{"expected_calls": [{"name": "cancle"}]}, {"must_not_call": "cancle"}])
def test_a_case_that_names_no_tool_costs_nothing(make_shop, fields):
    agent = make_shop()
    with pytest.raises(InputError, match=r"Did you mean 'cancel'\? Choices: cancel, status\."):
        agent.eval([ONE_TURN | fields])
    assert not agent.clerk.requests


@pytest.mark.parametrize(
    ("code", "environment"),
    [
        ("", None),
        ("", "shop:note"),
        ("class Bad:\n    def state(self): ...", "shop:Bad"),
        ("class Bad:\n    def act(self): ...", "shop:Bad"),
        ("class Bad(Shop):\n    tools = [{'name': 'fly'}]", "shop:Bad"),
        ("class Bad(Shop):\n    def tools(self): ...", "shop:Bad"),
    ],
)
def test_a_class_that_cannot_serve_is_refused_at_once(make_shop, code, environment):
    with pytest.raises(InputError) as refusal:
        make_shop(code=code, environment=environment)
    assert refusal.value.code == "invalid_environment"


def test_no_thread_outlives_its_rollout(make_shop):
    agent = make_shop()
    agent.eval([ONE_TURN])
    before = {*threading.enumerate()}
    agent.eval([conversation(n) for n in range(20)])
    deadline = time.monotonic() + 5
    while len({*threading.enumerate()} - before) > 8 and time.monotonic() < deadline:
        time.sleep(0.01)
    assert len({*threading.enumerate()} - before) <= 8  # The loop's own pool may have grown.


def test_the_status_names_an_environment_that_cannot_be_loaded(make_shop):
    folder = make_shop().folder
    (folder / "asi.toml").write_text((folder / "asi.toml").read_text().replace("shop:Shop", "moved:Shop"))
    status = Agent.open(folder).status
    assert (status.version, "moved:Shop" in status.next_steps[0]) == (1, True)
