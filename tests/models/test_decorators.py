import asyncio
import json
import time

import pytest

from agent_self_improvement.contracts.budget import Usage
from agent_self_improvement.contracts.errors import ModelUnavailable
from agent_self_improvement.contracts.jobs import Job
from agent_self_improvement.contracts.llm import ANY_OBJECT, LlmReply, LlmRequest, Message
from agent_self_improvement.models.decorators.emulated_tools import EmulatedTools
from agent_self_improvement.testing import ScriptedModel
from agent_self_improvement.testing.suites import LlmClientContract
from agent_self_improvement.testing.suites.llm import CHAT, WEATHER
from tests.helpers import desk
from tests.helpers.errors import raises_code

PRICED = {"test:agent": {"usd_per_million_input": 1000, "usd_per_million_output": 1000, "max_output_tokens": 20}}


class TestScriptedModel(LlmClientContract):
    @pytest.fixture
    def connect(self):
        return lambda model: model


class SlowModel(ScriptedModel):
    running = most = 0

    async def complete(self, request):
        self.running += 1
        self.most = max(self.most, self.running)
        await asyncio.sleep(0.02)
        self.running -= 1
        return await super().complete(request)


def test_live_runs_bypass_the_cache(make_agent, model):
    agent = make_agent()
    agent.run("Hello")
    agent.run("Hello")
    assert len(model.requests) == 2


def test_calls_run_side_by_side_up_to_the_limit(make_agent):
    slow = SlowModel(desk.answer)
    agent = make_agent(clients={"test:agent": slow}, limits={"concurrency": 3})
    agent.eval(desk.cases(12))
    assert slow.most == 3


async def test_a_judges_calls_are_a_jobs_although_they_are_not_cached(make_agent):
    slow = SlowModel(desk.answer)
    judge = make_agent(clients={"test:agent": slow}, limits={"concurrency": 3})._runtime.evaluator.pairwise
    await asyncio.gather(*(judge.ask("trace", Job(), CHAT, ANY_OBJECT) for _ in range(12)))
    assert slow.most == 3


def test_requests_are_spaced_by_the_rate_limit(make_agent):
    times = []
    agent = make_agent(
        script=lambda request: times.append(time.monotonic()) or "x", limits={"requests_per_minute": 600}
    )
    agent.eval(desk.cases(5))
    assert times[-1] - times[0] >= 0.35


@pytest.mark.parametrize("limit", [0, 1, 7])
def test_concurrent_calls_never_pass_a_limit_on_calls(make_agent, limit):
    slow = SlowModel(desk.answer)
    card = make_agent(clients={"test:agent": slow}).eval(desk.cases(30), max_calls=limit)
    assert card.usage.calls == len(slow.requests) == card.cases - card.errors == limit
    assert "`max_calls=`" in card.stopped


def test_a_limit_in_dollars_is_nearly_used_and_never_passed(make_agent):
    card = make_agent(clients={"test:agent": SlowModel(desk.answer)}, models=PRICED).eval(desk.cases(60), max_usd=1)
    assert 0.8 < card.usage.usd <= 1
    assert "`max_usd=`" in card.stopped


def test_a_limit_in_dollars_refuses_a_model_with_no_price(make_agent, model):
    with raises_code("unpriced_model"):
        make_agent(cases=desk.cases(30)).improve(max_usd=1)
    assert model.requests == []


def test_a_reply_with_no_usage_is_estimated_rather_than_free(make_agent):
    silent = LlmReply(message=Message(role="assistant", text="Some words"), usage=Usage())
    usage = make_agent(script=[silent], models=PRICED).run("Hello").usage
    assert usage.calls == 1
    assert min(usage.input_tokens, usage.output_tokens, usage.usd) > 0


def test_a_call_that_a_time_out_abandons_still_counts(make_agent):
    class StuckModel:
        async def complete(self, request):
            await asyncio.Event().wait()

    agent = make_agent(clients={"test:agent": StuckModel()})
    desk.adopt(agent, workflow="steps: [{name: hasty, timeout: 0.5}]")
    assert agent.eval(desk.cases(3)).usage.calls == 3


def test_a_delay_of_hours_is_reported_rather_than_waited_for(make_agent):
    assert (
        make_agent(script=[ModelUnavailable("Come back tomorrow.", retry_after=86_400), "x"]).run("Hi").status
        == "failed"
    )


def test_one_agent_serves_several_event_loops(make_agent):
    agent = make_agent(clients={"test:agent": SlowModel(desk.answer)}, models={"test:agent": {"concurrency": 1}})

    async def two():
        return [run.status for run in await asyncio.gather(agent.arun("A"), agent.arun("B"))] + [agent.run("C").status]

    assert asyncio.run(two()) == asyncio.run(two()) == ["completed"] * 3


class TestEmulatedTools:
    async def converse(self, last):
        model = ScriptedModel(
            [json.dumps({"tool": "weather", "arguments": {"city": "Oslo"}, "last": last}), '{"answer": "It is cold"}']
        )
        client, deltas = EmulatedTools(model), []
        asked = (await client.complete(LlmRequest("m", CHAT, "t", tools=(WEATHER,), on_text=deltas.append))).message
        result = Message(role="tool", text="minus five", answers=asked.calls[0])
        reply = await client.complete(
            LlmRequest("m", (*CHAT, asked, result), "t", tools=(WEATHER,), on_text=deltas.append)
        )
        return model.requests, asked, reply, deltas

    async def test_a_call_and_an_answer_come_out_native_and_the_answer_streams(self):
        (first, second), asked, reply, deltas = await self.converse(last=False)
        assert (asked.calls[0].name, asked.calls[0].arguments) == ("weather", {"city": "Oslo"})
        assert [delta.text for delta in deltas] == ["It", " is", " cold"]
        assert reply.message.text == "It is cold"
        assert first.tools == ()
        assert "weather(city): Looks up the weather." in first.messages[0].text
        assert second.messages[-1].text == "Result of weather: minus five"
        assert second.output_schema == first.output_schema

    async def test_after_the_last_call_only_an_answer_is_allowed(self):
        (_, second), *_ = await self.converse(last=True)
        assert list(second.output_schema["properties"]) == ["answer"]

    async def test_a_call_that_was_cut_short_is_not_made(self):
        cut = Message(role="assistant", text='{"tool": "weather", "arguments": {"city": "Os')
        model = ScriptedModel([LlmReply(message=cut, finish="length", usage=Usage())])
        assert (await EmulatedTools(model).complete(LlmRequest("m", CHAT, "t", tools=(WEATHER,)))).message.calls == ()
