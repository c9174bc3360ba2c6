"""Reasoning effort is part of a version: it is forecast, and the search lowers it when that costs nothing."""

import pytest

from agent_self_improvement.composition_root import create_runtime_family
from agent_self_improvement.contracts.artifacts import ModelSettings
from agent_self_improvement.contracts.ids import ArtifactId
from agent_self_improvement.contracts.settings import Settings
from agent_self_improvement.models.traits import efforts_below
from agent_self_improvement.testing import ScriptedModel
from tests.helpers import desk
from tests.helpers.hosted import reply

PRICE = {"usd_per_million_input": 1, "usd_per_million_output": 10}
REASONER = {"test:agent": {**PRICE, "reasons": True}}
TOKENS = {None: 500, "low": 100, "none": 5}


def needs_a_little_thought(request):
    effort = request.reasoning_effort
    answer = desk.WRONG if effort == "none" else f"{desk.topic_of(request.messages[-1].text)}_team"
    return reply(answer, written=TOKENS[effort])


def test_settings_with_no_effort_keep_the_id_that_they_were_released_with():
    assert ModelSettings(temperature=0.5).id == ArtifactId.of("settings", 1, {"temperature": 0.5})


@pytest.mark.parametrize(
    ("model", "effort", "lower", "takes_temperature"),
    [
        ("openai:gpt-6.1-terra", None, ("none", "low"), False),
        ("openai:gpt-6.1-terra", "none", (), True),
        ("openai:gpt-6-astra", "high", ("low", "medium"), False),
        ("openai:gpt-4o", None, (), True),
        ("anthropic:claude-haiku-4-5", None, (), True),
        ("anthropic:claude-opus-5-5", None, ("low",), False),
        ("gemini:gemini-3.5-flash-lite", None, (), False),
    ],
)
def test_only_settings_that_change_the_request_are_open_to_the_search(model, effort, lower, takes_temperature):
    catalog = create_runtime_family("default").llm_factory.create_catalog(Settings(model=model), {}, {})
    traits = catalog.describe(model).traits
    assert (efforts_below(traits, effort), traits.takes_temperature(effort)) == (lower, takes_temperature)


@pytest.mark.slow
def test_the_search_finds_the_least_effort_that_is_no_worse(make_agent):
    agent = make_agent(script=needs_a_little_thought, cases=desk.cases(300), models=REASONER, proposers=["settings"])
    assert agent.improve().verdict == "approved"
    assert agent.run("A note about sales").usage.output_tokens == TOKENS["low"]


def test_a_temperature_that_is_never_sent_is_not_paid_for(make_agent, model):
    agent = make_agent(cases=desk.cases(12), models={"test:agent": {"takes_temperature": False}})
    agent.propose(settings={"temperature": 0.5})
    assert model.requests and len({request.messages for request in model.requests}) == len(model.requests)


def plan_of(agent, **limits):
    return agent.improve(dry_run=True, **limits).plan


@pytest.mark.parametrize("reasons", [True, False], ids=["known to reason", "not known to"])
def test_the_forecast_goes_by_measured_tokens_once_there_are_any(make_agent, reasons):
    models = {"test:agent": {**PRICE, "reasons": reasons}}
    agent = make_agent(script=needs_a_little_thought, cases=desk.cases(30), models=models, proposers=["examples"])
    guessed, a_call = plan_of(agent), agent.run("A note about sales").usage.usd
    measured = plan_of(agent)
    assert measured.likely_usd == pytest.approx(measured.likely_calls * a_call, rel=0.05)
    assert (guessed.likely_usd > measured.likely_usd) == reasons


def test_the_forecast_counts_the_writer_at_its_own_price(make_agent):
    models = {"test:agent": PRICE, "test:writer": {"usd_per_million_input": 100, "usd_per_million_output": 1000}}
    settings = {"models": models, "proposer_model": "test:writer", "clients": {"test:writer": ScriptedModel([])}}
    unwritten = plan_of(make_agent(cases=desk.cases(30), folder="other", proposers=["examples"], **settings))
    written = plan_of(make_agent(cases=desk.cases(30), proposers=["reflection"], **settings))
    assert written.likely_calls > unwritten.likely_calls and written.likely_usd > 10 * unwritten.likely_usd


def test_a_budget_covers_a_job_only_if_the_searchs_share_covers_the_search(make_agent):
    agent = make_agent(cases=desk.cases(30), models=REASONER)
    likely = plan_of(agent).likely_calls
    assert ["covers that" in " ".join(plan_of(agent, max_calls=n).statements) for n in (likely, 2 * likely)] == [
        False,
        True,
    ]
    plans = (plan_of(agent, max_usd=usd) for usd in (0.003, 0.3))
    assert ["too low for one call" in " ".join(plan.statements) for plan in plans] == [True, False]
