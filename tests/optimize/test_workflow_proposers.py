"""Worked examples, steps round the agent, and model settings."""

import re

import pytest

from agent_self_improvement.contracts.budget import Usage
from agent_self_improvement.contracts.llm import LlmReply, Message
from agent_self_improvement.contracts.settings import SandboxSettings
from agent_self_improvement.optimize.proposers import workflow
from agent_self_improvement.testing import ScriptedModel
from agent_self_improvement.tools.sandbox import MontySandbox
from tests.helpers import desk

SUMS = [{"input": f"Ann has {n} pens and gets {n + 7} more. How many?", "expected": str(2 * n + 7)} for n in range(60)]


def numbers(request):
    return [int(number) for number in re.findall(r"\d+", request.messages[-1].text)[:2]]


def worked(a, b, slip=0):
    return f"She starts with {a} pens, and then she gets {b} more pens, so in all she has {a + b + slip}"


@pytest.mark.slow
def test_the_agents_own_right_replies_become_examples_and_bare_answers_are_rejected(make_agent):
    def script(request):
        (a, b), shown = numbers(request), [turn.text for turn in request.messages if turn.role == "assistant"]
        return "0" if shown and shown[0].isdigit() else worked(a, b, slip=0 if shown else a % 2)

    agent = make_agent(cases=SUMS, script=script, scorer="number", proposers=["examples", "workings"])
    outcome = agent.improve()
    assert outcome.proposal.author == "workings" and "She starts" in agent.reports.get().diff[0].lines[-1]
    assert all(
        idea.gain < 0 and idea.cases == 10 for idea in outcome.proposal.account.ideas if idea.author == "examples"
    )


@pytest.mark.slow
def test_code_computes_the_answer_for_a_model_that_cannot_add(make_agent):
    def script(request):
        a, b = numbers(request)
        return f"({a} + {b}) = 3" if "one expression" in request.messages[-1].text else worked(a, b, slip=a % 4)

    agent = make_agent(cases=SUMS, script=script, scorer="number", proposers=["workflow"])
    assert agent.improve().verdict == "approved"
    assert agent.run("Ann has 1201 pens and gets 33 more. How many?").output == "1234"


def test_no_step_is_added_to_an_agent_with_tools(office):
    agent, _ = office(lambda request: "0", cases=SUMS, proposers=["workflow"], scorer="number")
    assert [candidate.parts for candidate in agent.improve().candidates] == [()]


@pytest.mark.parametrize(
    ("code", "values", "result"),
    [
        (workflow.CALCULATOR, {"previous": "2 + 3 * (1,000 - -4) / 8", "steps": {"agent": "no"}}, "378.5"),
        (workflow.CALCULATOR, {"previous": "1 / 0", "steps": {"agent": "first"}}, "first"),
        (workflow.CALCULATOR, {"previous": "I had 3 and then 4", "steps": {"agent": "first"}}, "first"),
        (workflow.CALCULATOR, {"previous": "(((", "steps": {"agent": "first"}}, "first"),
        (workflow.MAJORITY, {"steps": {"agent": "so 5", "second": "It is 1,200.", "third": "1200"}}, "It is 1,200."),
        (workflow.MAJORITY, {"steps": {"agent": "so 5", "second": "6", "third": "none"}}, "so 5"),
        (workflow.FINAL_ANSWER, {"previous": "Hm.\nAnswer: Paris\n"}, "Paris"),
        (workflow.FINAL_ANSWER, {"previous": "Paris\n\nAnswer:\n"}, "Paris"),
    ],
)
async def test_the_code_steps_run_in_the_sandbox(code, values, result):
    ran = await MontySandbox(SandboxSettings()).run(code, values)
    assert (ran.error, ran.value) == (None, result)


@pytest.mark.slow
def test_a_reply_that_is_cut_short_gets_more_room(make_agent):
    def script(request):
        if request.max_output_tokens > 100:
            return worked(*numbers(request))
        return LlmReply(message=Message(role="assistant", text="She starts"), finish="length", usage=Usage(calls=1))

    models = {"test:agent": {"max_output_tokens": 100}}
    agent = make_agent(cases=SUMS, script=script, scorer="number", proposers=["settings"], models=models)
    assert agent.improve().verdict == "approved" and agent.versions.get().settings.max_output_tokens == 200


@pytest.fixture
def with_a_cheaper_model(make_agent):
    def make(script, allowed=("test:cheap",)):
        def counted(script):
            return ScriptedModel(
                lambda request: LlmReply(
                    message=Message(role="assistant", text=script(request)), usage=Usage(calls=1, input_tokens=50)
                )
            )

        def price(usd):
            return {"usd_per_million_input": usd, "usd_per_million_output": usd}

        clients = {"test:agent": counted(desk.answer), "test:cheap": counted(script)}
        settings = {"models": {"test:agent": price(20), "test:cheap": price(1)}, "gates": {"allowed_models": allowed}}
        agent = make_agent(desk.ALL_KNOWING, cases=desk.cases(330), clients=clients, proposers=["settings"], **settings)
        return agent, clients

    return make


@pytest.mark.slow
def test_a_cheaper_model_that_the_operator_allows_takes_over(with_a_cheaper_model):
    agent, _ = with_a_cheaper_model(desk.answer)
    outcome = agent.improve()
    assert (outcome.verdict, outcome.proposal.grounds) == ("approved", "cheaper")
    assert agent.versions.get().settings.model == "test:cheap"


@pytest.mark.slow
def test_no_other_model_is_called(with_a_cheaper_model):
    agent, clients = with_a_cheaper_model(desk.answer, allowed=())
    assert (agent.improve().verdict, clients["test:cheap"].requests) == ("none", [])


@pytest.mark.slow
def test_a_cascade_asks_the_dear_model_only_when_the_cheap_one_wavers(with_a_cheaper_model):
    def wavers_on_sales(request):
        return f"guess {request.temperature}" if "about sales" in request.messages[-1].text else desk.answer(request)

    agent, clients = with_a_cheaper_model(wavers_on_sales)
    assert agent.improve().verdict == "approved"
    before = len(clients["test:agent"].requests)
    assert [agent.run(f"A note about {topic}").output for topic in ("billing", "sales")] == [
        "billing_team",
        "sales_team",
    ]
    assert desk.asked(clients["test:agent"].requests[before:]) == ["A note about sales"]
