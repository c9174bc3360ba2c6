"""A model that reasons gets room to, unless someone chose its limit."""

import asyncio
from collections import Counter

import pytest

from agent_self_improvement.contracts.budget import Budget
from agent_self_improvement.contracts.llm import CacheScope, LlmRequest, Message
from tests.helpers import desk, refusals
from tests.helpers.hosted import ANTHROPIC, AZURE, COMPATIBLE, GEMINI, OLLAMA, OPENAI, reply


def reasoning_for(tokens, answer="Done"):
    def script(request):
        if request.max_output_tokens <= tokens:
            return reply("", "length", written=request.max_output_tokens, has_reasoned=True)
        return reply(answer, written=tokens, has_reasoned=True)

    return script


def limits(server):
    return [request.max_output_tokens for request in server.model.requests]


@pytest.mark.parametrize("name", [OPENAI, "anthropic:claude-sonnet-5-5", "gemini:gemini-3.6-flash"])
def test_a_known_reasoning_model_has_room_at_once(hosted, name):
    agent, server = hosted(name, reasoning_for(25_000))
    assert (agent.run("Hello").output, limits(server)) == ("Done", [32_000])


@pytest.mark.parametrize(("name", "first"), [(COMPATIBLE, 2048), (AZURE, 4096), (GEMINI, 4096)])
def test_any_other_is_asked_again_and_both_calls_are_counted(hosted, name, first):
    agent, server = hosted(name, reasoning_for(5000))
    run = agent.run("Hello")
    assert (run.output, run.cut_short, limits(server)) == ("Done", False, [first, 32_000])
    assert (run.usage.calls, run.usage.output_tokens) == (2, first + 5000)
    assert [call.reply is None for call in run.trajectory.model_calls] == [True, False]


def test_an_experiment_pays_for_neither_call_twice_and_keeps_its_budget(hosted):
    agent, server = hosted(COMPATIBLE, reasoning_for(5000))
    assert agent.eval([{"input": "Hello", "expected": "Done"}], max_calls=1).errors == 1
    card = agent.eval([{"input": "Hello", "expected": "Done"}])
    assert (card.score, card.results[0].evaluation.usage.calls, limits(server)) == (1, 2, [2048, 32_000])


def test_a_judge_gets_room_too(hosted):
    verdict = '{"reason": "Right.", "score": 1, "verdict": "pass", "passed": true}'
    judging = reasoning_for(5000, verdict)
    agent, server = hosted(COMPATIBLE, lambda it: judging(it) if server.model.requests[1:] else "Done", scorer="judge")
    agent.eval(desk.cases(1))
    assert limits(server)[:3] == [2048, 2048, 32_000]


@pytest.mark.parametrize(("context", "output", "calls"), [(8192, "Done", 2), (3000, "", 1)])
def test_it_gets_as_much_as_the_servers_context_allows(hosted, context, output, calls):
    agent, _ = hosted(COMPATIBLE, reasoning_for(5000), [refusals.vllm(context)])
    run = agent.run("Hello")
    assert (run.output, run.usage.calls) == (output, calls)


def test_so_does_a_model_that_is_known_to_reason(hosted):
    agent, server = hosted(
        COMPATIBLE, reasoning_for(5000), [refusals.vllm(8192)], models={COMPATIBLE: {"reasons": True}}
    )
    run = agent.run("Hello")
    assert (run.output, run.usage.calls, limits(server)) == ("Done", 1, [8000])


@pytest.mark.parametrize("name", [OPENAI, GEMINI, ANTHROPIC])
def test_a_limit_in_dollars_covers_the_whole_room(hosted, name):
    agent, server = hosted(name, ["Done"])
    assert agent.eval(desk.cases(1), max_usd=0.005).errors == 1 and server.bodies == []
    assert agent.eval(desk.cases(1), max_usd=2).errors == 0


DEAR = {"models": {COMPATIBLE: {"reasons": True, "usd_per_million_input": 5, "usd_per_million_output": 25}}}
"""32,000 tokens cost $0.80."""


@pytest.mark.parametrize("breaker", ["usd_a_run", "usd_a_day"])
@pytest.mark.parametrize(
    ("tokens", "output", "tried"), [(500, "Done", [2048]), (5000, "Done", [2048, 16_000]), (20_000, "", [2048, 16_000])]
)
def test_a_run_gets_the_room_that_its_dollars_pay_for(hosted, breaker, tokens, output, tried):
    agent, server = hosted(COMPATIBLE, reasoning_for(tokens), breakers={breaker: 0.5}, **DEAR)
    run = agent.run("Hello")
    assert (run.output, limits(server), run.usage.calls) == (output, tried, len(tried))
    assert run.failure == (None if output else "BreakerOpen") and run.usage.usd <= 0.5


@pytest.mark.parametrize(("usd", "answered"), [(2, 30), (0.15, 8)])
def test_concurrent_runs_open_the_days_breaker_only_with_what_they_spend(hosted, usd, answered):
    agent, _ = hosted(COMPATIBLE, reasoning_for(500), breakers={"usd_a_day": usd, "failures": 100}, **DEAR)

    async def together():
        return await asyncio.gather(*(agent.arun("Hello") for _ in range(30)))

    runs = asyncio.run(together())
    assert Counter(run.failure for run in runs) == Counter({None: answered, "BreakerOpen": 30 - answered})
    assert sum(run.usage.usd for run in runs) <= usd


def test_a_job_spends_a_small_budget_and_finds_its_replies_under_a_larger_one(hosted):
    agent, server = hosted(COMPATIBLE, reasoning_for(3000), **DEAR)
    case = [{"input": "Hello", "expected": "Done"}]
    assert [agent.eval(case, max_usd=usd).score for usd in (0.5, 100)] == [1, 1]
    assert limits(server) == [2048, 16_000]


@pytest.mark.parametrize(("effort", "usd", "thinking"), [("high", 0.15, 16_384), ("low", 0.05, 2048)])
async def test_an_older_claude_reserves_less_and_thinks_no_less_when_dollars_are_short(hosted, effort, usd, thinking):
    agent, server = hosted(ANTHROPIC, ["Done"])
    hello, job = (Message(role="user", text="Hello"),), {"cache": CacheScope("job"), "budget": Budget(max_usd=usd)}
    await agent._runtime.llm.complete(LlmRequest(ANTHROPIC, hello, "job_1", reasoning_effort=effort, **job))
    assert server.bodies[-1]["thinking"]["budget_tokens"] == thinking
    assert server.bodies[-1]["max_tokens"] == thinking + 4096


def test_ollama_is_never_asked_for_more_than_its_context(hosted):
    agent, server = hosted(OLLAMA, reasoning_for(2000))
    assert agent.run("Hello").output == "Done"
    assert 3000 < limits(server)[1] < 4096


@pytest.mark.parametrize("name", [OPENAI, COMPATIBLE])
def test_a_limit_that_was_set_is_kept(hosted, name):
    agent, server = hosted(name, reasoning_for(5000), models={name: {"max_output_tokens": 100}})
    assert "max_output_tokens" in agent.run("Hello").error
    assert limits(server) == [100]


def test_a_reply_that_rambles_without_reasoning_is_not_asked_again(hosted):
    agent, server = hosted(ANTHROPIC, [reply("And on and on", "length")])
    assert (agent.run("Hello").cut_short, limits(server)) == (True, [4096])
