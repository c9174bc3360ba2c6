"""A reply that broke off, was cut or is empty, through each provider's real SDK."""

import asyncio
import json
import time

import pytest

from agent_self_improvement import Agent
from agent_self_improvement.contracts.llm import ToolCall
from agent_self_improvement.testing import ScriptedModel
from tests.helpers import desk, wire
from tests.helpers.flows import resume
from tests.helpers.hosted import ANTHROPIC, COMPATIBLE, EVERY, GEMINI, OLLAMA, OPENAI, events, reply, rewritten
from tests.helpers.servers import HttpError, Verbatim

HALF = reply("Your refund is 12")
CASE = {"input": "My refund?", "expected": "Your refund is 120"}
WEATHER = ToolCall(id="call_1", name="weather", arguments={"city": "Os"})
EVENTS_AFTER_THE_TEXT = {GEMINI: 1, OPENAI: 2, ANTHROPIC: 3, OLLAMA: 3, COMPATIBLE: 3}
# 4,000 tokens cost a cent.
PRICE = {"usd_per_million_input": 0, "usd_per_million_output": 2.5, "max_output_tokens": 4000}


def whole(given):
    return wire.ChatCompletions().whole(given)


def malformed(request):
    return rewritten(events(GEMINI, reply(written=4000)), "STOP", "MALFORMED_FUNCTION_CALL")


def gauges(agent):
    return {reading.name: reading.count for reading in agent.breakers.list()}


BROKEN = [
    *((name, Verbatim(events(name, HALF)[:-after])) for name, after in EVENTS_AFTER_THE_TEXT.items()),
    *((COMPATIBLE, rewritten(events(COMPATIBLE, HALF), "stop", how)) for how in (None, "error", "abort", "preempted")),
    *((GEMINI, rewritten(events(GEMINI, HALF), "STOP", how)) for how in ("OTHER", "FINISH_REASON_UNSPECIFIED")),
    (ANTHROPIC, rewritten(events(ANTHROPIC, HALF), "end_turn", None)),
]


@pytest.mark.parametrize(("name", "broken"), BROKEN)
def test_a_stream_that_does_not_end_properly_is_retried_and_then_an_error(hosted, no_backoff, name, broken):
    agent, _ = hosted(name, [broken, broken, broken, "Whole"], limits={"attempts": 2})
    failed, retried = (agent.run("Hello", on_text=print) for _ in range(2))
    assert (failed.status, failed.output, failed.usage.calls, "broke off" in failed.error) == ("failed", "", 2, True)
    assert (retried.output, retried.usage.calls) == ("Whole", 2)


@pytest.mark.parametrize("how", ["error", "abort", "insufficient_system_resource"])
def test_a_broken_reply_is_no_score_and_is_not_cached(hosted, how):
    agent, _ = hosted(COMPATIBLE, [rewritten(whole(HALF), "stop", how), CASE["expected"]], limits={"attempts": 1})
    card = agent.eval([CASE])
    assert (card.errors, card.usage.calls, how in card.results[0].evaluation.error) == (1, 1, True)
    assert agent.eval([CASE]).score == 1


@pytest.mark.parametrize("how", ["eos", "eos_token", "STOP", None])
def test_other_ways_to_end_a_whole_reply_are_accepted(hosted, how):
    agent, _ = hosted(COMPATIBLE, [rewritten(whole(HALF), "stop", how)])
    assert agent.run("Hello").output == "Your refund is 12"


def test_a_finish_reason_counts_with_no_delta_beside_it(hosted):
    agent, _ = hosted(COMPATIBLE, [rewritten(events(COMPATIBLE, HALF), {}, None)])
    assert agent.run("Hello", on_text=print).output == "Your refund is 12"


def test_an_evaluation_scores_a_cut_reply_and_an_empty_one(hosted):
    replies = {"a": reply("billing, since the", "length"), "b": reply("", "length"), "c": reply(" \n")}
    agent, server = hosted(COMPATIBLE, lambda request: replies[request.messages[-1].text], scorer="contains")
    card = agent.eval([{"input": text, "expected": "billing"} for text in replies])
    assert {each.case.input: each.evaluation.score for each in card.results} == {"a": 1, "b": 0, "c": 0}
    assert (card.errors, len(server.bodies)) == (0, 3)


def test_a_run_with_no_answer_asks_again_when_it_is_resumed(hosted):
    agent, _ = hosted(COMPATIBLE, [reply("", "length"), "Here"])
    run = agent.run("Hello")
    assert "Raise max_output_tokens" in run.error
    resumed = resume(agent, run)
    assert (resumed.output, resumed.cut_short) == ("Here", False)


@pytest.mark.parametrize("name", EVERY)
def test_a_cut_tool_call_never_runs(hosted, name):
    cut = reply("Let me look.", "length", calls=[WEATHER])
    agent, _ = hosted(name, [cut, "Sorry"], tools=["weather_tools:weather"])
    run = agent.run("Weather?", on_text=print)
    assert (run.failure, run.cut_short, run.calls) == ("NoAnswer", True, ())
    assert resume(agent, run).calls == ()


def test_a_tool_call_that_used_the_whole_limit_is_cut_whatever_the_server_says(hosted):
    agent, _ = hosted(COMPATIBLE, [reply(calls=[WEATHER], written=2048)], tools=["weather_tools:weather"])
    run = agent.run("Weather?")
    assert (run.failure, run.calls) == ("NoAnswer", ())


def test_a_cut_emulated_call_is_not_passed_off_as_an_answer(hosted):
    cut, options = reply('{"tool": "weather", "arguments": {"city": "Os', "length"), {"native_tools": False}
    agent, _ = hosted(COMPATIBLE, [cut], tools=["weather_tools:weather"], models={COMPATIBLE: options})
    assert agent.run("Weather?").failure == "NoAnswer"


@pytest.mark.parametrize("cheap", [reply("Half", "length"), reply("", "length")])
def test_a_cheaper_models_cut_reply_gives_way_to_the_main_model(hosted, cheap):
    agent, _ = hosted(COMPATIBLE, lambda request: "Whole" if request.model == "small" else cheap)
    desk.adopt(agent, settings={"first_model": "openai-compatible:tiny"})
    run = agent.run("Hello")
    assert (run.output, run.cut_short) == ("Whole", False)


@pytest.mark.parametrize(("first", "second"), [("length", "stop"), ("stop", "length")])
def test_a_reply_that_stands_after_a_second_try_keeps_its_own_mark(make_agent, tmp_path, first, second):
    make_agent().exports.version(folder := tmp_path / "exported")
    manifest = json.loads((folder / "version.json").read_text())
    manifest["parts"]["format"] = {"kind": "reply_format", "labels": ["billing", "sales"]}
    (folder / "version.json").write_text(json.dumps(manifest))
    model = ScriptedModel([reply("Hard to say", first), reply("No idea", second)])
    run = Agent.load(folder, clients={"test:agent": model}).run("Hello")
    assert (run.output, run.cut_short, run.usage.calls) == ("Hard to say", first == "length", 2)


def test_a_step_that_is_tried_again_takes_back_what_it_streamed(hosted):
    half = rewritten(events(GEMINI, HALF), "STOP", "OTHER")
    agent, _ = hosted(GEMINI, [half, "Whole"], limits={"attempts": 1})
    desk.adopt(agent, workflow="steps: [{name: answer, retries: 1}]")
    deltas = []
    agent.run("Hello", on_text=deltas.append)
    assert [(delta.text, delta.restart) for delta in deltas[-2:]] == [("", True), ("Whole", False)]


class TestEveryBilledRequestCounts:
    @pytest.mark.parametrize(("limits", "most"), [({"max_calls": 40, "max_usd": 0.10}, 10), ({"max_calls": 14}, 14)])
    def test_against_a_jobs_limits(self, hosted, no_backoff, limits, most):
        agent, server = hosted(GEMINI, malformed, models={GEMINI: PRICE}, proposers=["examples"])
        agent.cases.add(desk.cases(10))
        usage = agent.improve(**limits).usage
        assert 0 < usage.calls == len(server.bodies) <= most
        assert usage.usd == pytest.approx(0.01 * usage.calls)

    @pytest.mark.parametrize(
        ("breaker", "limit"), [("calls_a_run", 2), ("usd_a_run", 0.025), ("calls_a_day", 2), ("usd_a_day", 0.025)]
    )
    def test_against_the_breakers(self, hosted, no_backoff, breaker, limit):
        agent, server = hosted(GEMINI, malformed, models={GEMINI: PRICE}, breakers={breaker: limit})
        run = agent.runs.get(agent.run("Hello").id)
        assert (len(server.bodies), run.usage.calls, run.usage.usd) == (2, 2, pytest.approx(0.02))
        assert breaker in run.error
        assert (resume(agent, run).status, len(server.bodies)) == ("failed", 2)

    def test_a_time_out_counts_as_the_most_that_it_could_cost(self, hosted, no_backoff):
        limits = {"model_seconds": 0.2, "attempts": 2}
        agent, _ = hosted(
            COMPATIBLE, lambda request: time.sleep(2) or "Late", limits=limits, models={COMPATIBLE: PRICE}
        )
        for usage in (agent.run("Hello").usage, agent.eval([CASE]).usage):
            assert (usage.calls, usage.usd) == (2, pytest.approx(0.02))

    @pytest.mark.parametrize(("status", "calls"), [(429, 1), (503, 1), (500, 2), (504, 2), (408, 2)])
    def test_unless_it_was_turned_away(self, hosted, no_backoff, status, calls):
        agent, _ = hosted(COMPATIBLE, [HttpError(status, {"error": "No"}), "Hi"], breakers={"calls_a_day": 9})
        assert (agent.run("Hello").usage.calls, gauges(agent)["calls_a_day"]) == (calls, calls)

    async def test_a_cancelled_one_too(self, hosted):
        agent, server = hosted(COMPATIBLE, lambda request: time.sleep(2) or "Late", breakers={"calls_a_day": 9})
        running = asyncio.ensure_future(agent.arun("Hello"))
        while not server.bodies:
            await asyncio.sleep(0.01)
        running.cancel()
        await asyncio.wait([running])
        (run,) = agent.runs.list()
        assert (run.status, run.usage.calls, gauges(agent)["calls_a_day"]) == ("cancelled", 1, 1)

    def test_an_outage_in_an_evaluation_never_trips_a_runs_limit_and_so_scores_nothing(self, hosted, no_backoff):
        script = [malformed(None), malformed(None), CASE["expected"]]
        agent, _ = hosted(GEMINI, script, breakers={"calls_a_run": 1})
        card = agent.eval([CASE])
        assert (card.score, card.usage.calls) == (1, 3)
