"""Runs: the model/tool loop, conversations and the workflow interpreter."""

import asyncio

import pytest

from agent_self_improvement import Agent
from agent_self_improvement.contracts.errors import AgentFailure, InfrastructureError, InputError
from agent_self_improvement.testing import ScriptedModel, call
from tests.helpers import desk
from tests.helpers.desk import Notes, adopt

SHOP = """
import os, pathlib, time
from agent_self_improvement import RunContext, tool

LOG = pathlib.Path(__file__).with_name("refunds.log")

def refund(order: int, context: RunContext, fast: bool = False):
    with LOG.open("a") as log:
        log.write(f"{order} for {context.user}\\n")
    return "refunded"

@tool(stand_in={"sent": True})
def email():
    LOG.write_text("emailed")

@tool(read_only=True)
def look_up(order: int):
    return {"status": {7: "delivered"}[order]}

@tool(read_only=True)
def hang():
    time.sleep(30)

@tool(read_only=True)
def leak():
    return os.environ["OPENAI_API_KEY"]
"""


@pytest.fixture
def shop(make_agent, write_code):
    write_code("shop.py", SHOP)

    def make(script, **settings):
        model = ScriptedModel(script)
        tools = [f"shop:{name}" for name in ("refund", "email", "look_up", "hang", "leak")]
        return make_agent(tools=tools, clients={"test:agent": model}, **settings), model

    return make


def refunds(agent):
    log = agent.folder / "refunds.log"
    return log.read_text() if log.exists() else ""


def outcomes(run):
    return [event.outcome for event in run.events if event.type == "tool_returned"]


def steps(run):
    return [event.step for event in run.events if event.type == "step_started"]


def test_a_run_is_stored_as_an_ordered_log_and_its_id_is_the_trace_id(shop):
    agent, model = shop([[call("look_up", order=7), call("refund", order=7)], "Done"])
    run = agent.run("Refund 7", user="ann")
    assert (run.status, run.output, run.version, run.usage.calls) == ("completed", "Done", 1, 2)
    assert refunds(agent) == "7 for ann\n"
    assert agent.runs.get(run.id) == run
    assert [event.type for event in run.events] == [
        *("step_started", "prompt_built", "model_requested", "model_replied"),
        *("tool_called", "tool_started", "tool_returned") * 2,
        *("model_requested", "model_replied", "step_finished"),
    ]
    assert {request.trace_id for request in model.requests} == {run.id}


def test_a_wrong_call_never_runs_and_the_model_is_told_why(shop):
    agent, model = shop([call("refund", order="seven"), call("look_up", order=8), call("wire_money"), "Sorry"])
    run = agent.run("Refund")
    told = [request.messages[-1].text for request in model.requests[1:]]
    assert (outcomes(run), refunds(agent)) == (["refused", "refused", "denied"], "")
    assert ["order" in told[0], "KeyError" in told[1], "Your tools: email" in told[2]] == [True] * 3
    assert agent.audit.list()[-1].action == "tool.denied"


def test_a_tool_taken_out_of_the_settings_is_denied_in_every_version(shop):
    agent, model = shop([call("refund", order=7), "Done"])
    settings = agent.folder / "asi.toml"
    settings.write_text(settings.read_text().replace('"shop:refund", ', ""))
    assert outcomes(Agent.open(agent.folder, clients={"test:agent": model}).run("Refund")) == ["denied"]
    assert "refund" not in [tool.name for tool in model.requests[0].tools]
    assert refunds(agent) == ""


def test_in_an_evaluation_only_read_only_tools_run_and_that_is_said_first(shop):
    calls = [call("refund", order=7), call("refund", order=8), call("email"), call("look_up", order=7)]
    agent, model = shop([calls, "Done"])
    recorded = [{"name": "refund", "arguments": {"order": 7, "fast": False}, "result": "refund 7 issued"}]
    notes = Notes(model)
    assert agent.eval([{"input": "Refund", "expected": "Done", "tool_results": recorded}], progress=notes).score == 1
    results = [turn.text for turn in model.requests[1].messages[-4:]]
    assert results[0] == "refund 7 issued"
    assert results[1] == "ok"
    assert results[2:] == ['{"sent": true}', '{"status":"delivered"}']
    assert (refunds(agent), agent.runs.list()) == ("", [])
    assert notes.calls_before("really run (read-only): hang, leak, look_up") == 0


def test_a_case_that_expects_a_misspelt_tool_is_refused_and_not_scored_zero(shop):
    agent, _ = shop([call("email"), "Done"], scorer="calls")
    with pytest.raises(InputError, match="Did you mean 'email'"):
        agent.eval([{"input": "Write", "expected_calls": [{"name": "emial"}]}])
    assert agent.eval([{"input": "Write", "expected_calls": [{"name": "email"}]}]).score == 1


def test_an_endless_loop_is_stopped_and_counts_against_the_version(shop):
    agent, model = shop(lambda request: call("look_up", order=7), limits={"max_model_calls_a_step": 3})
    assert "still calling tools after 3" in agent.run("Loop").error
    assert len(model.requests) == 3
    card = agent.eval(desk.cases(1))
    assert (card.score, card.errors) == (0, 0)


def test_a_tool_that_hangs_is_an_outage_that_a_live_run_survives(shop):
    agent, _ = shop(lambda r: "Sorry" if r.messages[-1].role == "tool" else call("hang"), limits={"tool_seconds": 0.05})
    run = agent.run("Hang")
    assert (run.output, outcomes(run)) == ("Sorry", ["outage"])
    assert agent.eval(desk.cases(1)).errors == 1


def test_a_key_that_a_tool_or_a_user_repeats_is_not_stored(shop, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", key := "our-real-key-0123456789")
    agent, _ = shop([call("leak"), f"It is {key}"])
    assert agent.runs.get(agent.run(f"Is it {key}?").id).output == "It is [redacted]"
    assert not any(key.encode() in file.read_bytes() for file in (agent.folder / ".asi").iterdir())


def test_a_session_remembers_its_own_turns_with_native_tool_messages(shop):
    agent, model = shop([call("look_up", order=7), "Delivered", "Hello Bob", "You are welcome"])
    agent.run("Where is 7?", user="ann", session="s")
    agent.run("Hi", user="bob", session="s")
    agent.run("Thanks", user="ann", session="s")
    assert [turn.role for turn in model.requests[2].messages] == ["system", "user"]
    _, asked, called, result, answered, _ = model.requests[3].messages
    assert (asked.text, result.answers, answered.text) == ("Where is 7?", called.calls[0], "Delivered")


def test_a_run_shows_what_the_budget_left_out(make_agent):
    agent = make_agent()
    adopt(agent, settings={"context_budget": 40})
    built = [agent.run(f"Message number {number}", session="s") for number in range(5)][-1].events[1]
    assert ([item.ref for item in built.included], [item.ref for item in built.left_out]) == (["4", "3"], ["2", "1"])


async def test_a_cancelled_run_is_stored_as_one(make_agent):
    class Silent:
        async def complete(self, request):
            await asyncio.Event().wait()

    agent = make_agent(clients={"test:agent": Silent()})
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(agent.arun("Hello"), 0.2)
    assert [run.status for run in agent.runs.list()] == ["cancelled"]


@pytest.mark.parametrize(
    "options",
    [
        {"text": " "},
        {"text": "a\udc80"},
        {"text": "Hi", "variables": {"a": object()}},
        {"text": "Hi", "user": "\udc80"},
    ],
)
def test_an_input_that_cannot_be_stored_is_refused(make_agent, options):
    with pytest.raises(InputError):
        make_agent().run(**options)


BRANCHING = """
steps:
  - {name: draft, retries: 1, on_failure: apologise}
  - {name: polish, prompt: "Polish {{ steps.draft }} for {{ input }}", tools: [], next: end}
  - {name: apologise, prompt: "Apologise for: {{ error }}"}
"""


class TestWorkflows:
    def test_steps_run_in_order_and_feed_each_other(self, shop):
        agent, model = shop(["rough", "smooth"])
        adopt(agent, workflow=BRANCHING)
        run = agent.run("Ann")
        assert (run.output, steps(run)) == ("smooth", ["draft", "polish"])
        assert (desk.asked(model.requests), model.requests[1].tools) == (["Ann", "Polish rough for Ann"], ())

    def test_a_failed_step_is_retried_and_then_branches(self, shop):
        agent, model = shop([AgentFailure("first"), InfrastructureError("second"), "Sorry"])
        adopt(agent, workflow=BRANCHING)
        run = agent.run("Ann")
        assert (run.output, steps(run)) == ("Sorry", ["draft", "draft", "apologise"])
        assert desk.asked(model.requests)[-1] == "Apologise for: second"

    def test_a_step_with_no_policy_stops_the_run(self, shop):
        agent, _ = shop(["rough", AgentFailure("broke")])
        adopt(agent, workflow=BRANCHING)
        run = agent.run("Ann")
        assert (run.status, run.error, steps(run)) == ("failed", "Step polish: broke", ["draft", "polish"])

    def test_a_step_that_had_side_effects_is_not_retried(self, shop):
        agent, _ = shop([call("refund", order=7), AgentFailure("broke"), "Sorry"])
        adopt(agent, workflow=BRANCHING)
        assert steps(agent.run("Ann")) == ["draft", "apologise"]
        assert refunds(agent).count("\n") == 1

    def test_in_an_evaluation_an_outage_takes_no_branch(self, shop):
        agent, _ = shop([InfrastructureError("down"), "Sorry"])
        adopt(agent, workflow=BRANCHING)
        assert agent.eval(desk.cases(1)).errors == 1

    def test_a_step_can_time_out(self, shop):
        agent, _ = shop([call("hang")])
        adopt(agent, workflow="steps: [{name: slow, timeout: 0.05}]")
        assert "'slow' took over 0.05 s" in agent.run("Ann").error
