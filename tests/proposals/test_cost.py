"""Nothing is paid for twice, and a budget is explained before it is spent."""

import random

import pytest

from agent_self_improvement import Agent
from agent_self_improvement.testing import ScriptedModel, call
from tests.helpers import desk
from tests.helpers.desk import Notes


def test_a_cache_hit_is_not_billed_and_no_cache_asks_again(make_agent):
    agent = make_agent(cases=desk.cases(10))
    usages = [agent.eval().usage, agent.eval().usage, agent.eval(use_cache=False).usage]
    assert [usage.calls for usage in usages] == [10, 0, 10]
    assert usages[1].tokens == 0


def test_the_cache_is_keyed_by_content_and_not_position(make_agent):
    agent, cases = make_agent(desk.knowing("billing")), desk.cases(10)
    agent.eval(cases[:5])
    random.Random(0).shuffle(cases)
    card = agent.eval(cases)
    assert card.usage.calls == 5
    assert [result.evaluation.score for result in card.results] == [
        case["expected"] == "billing_team" for case in cases
    ]


@pytest.mark.slow
def test_another_version_model_or_answer_is_not_served_from_the_cache(make_agent):
    agent = make_agent(cases=desk.cases(60), clients={"test:other": ScriptedModel(lambda request: "sales_team")})
    agent.improve()
    test = desk.cases(5, start=100)
    scores = [agent.eval(test, **options).score for options in ({}, {"version": 1}, {"model": "test:other"})]
    assert scores == [1, 0, 0.2]
    assert agent.eval([{**test[0], "expected": desk.WRONG}], version=1).score == 1


def test_a_changed_scorer_scores_again_without_paying_the_model_again(make_agent, write_code, model):
    write_code("mine.py", "def score(case, run): return 0\n")
    agent = make_agent(cases=desk.cases(5), scorer="mine:score")
    agent.eval()
    settings = agent.folder / "asi.toml"
    settings.write_text(settings.read_text().replace("mine:score", "other:score"))
    write_code("other.py", "def score(case, run): return 1\n")
    card = Agent.open(agent.folder, clients={"test:agent": model}).eval()
    assert (card.score, card.usage.calls) == (1, 0)


def test_a_case_stopped_half_way_resumes_from_its_last_reply(make_agent, write_code):
    write_code("shop.py", "def refund(): pass\n")
    agent = make_agent(
        script=[call("refund"), "Done"], tools=["shop:refund"], cases=[{"input": "Hi", "expected": "Done"}]
    )
    assert agent.eval(max_calls=1).score is None
    card = agent.eval()
    assert (card.score, card.usage.calls) == (1, 1)


@pytest.mark.slow
def test_a_dry_run_says_what_it_would_cost_and_prove_and_spends_nothing(make_agent, model):
    prices = {"test:agent": {"usd_per_million_input": 1, "usd_per_million_output": 1}}
    agent = make_agent(cases=desk.cases(300), models=prices)
    plan = agent.improve(dry_run=True).plan
    assert (model.requests, agent.proposals.list()) == ([], [])
    assert (plan.learn_cases, plan.heldout_cases, plan.fixes_needed, plan.provable) == (180, 120, 8, True)
    spent = agent.improve().usage
    assert plan.fewest_calls <= spent.calls <= plan.likely_calls
    assert spent.usd <= plan.likely_usd


def test_too_few_cases_are_announced_before_any_call(make_agent, model):
    notes = Notes(model)
    make_agent(cases=desk.cases(12)).improve(progress=notes)
    assert notes.calls_before("too few cases to prove anything") == 0


def test_a_budget_too_small_for_a_proof_is_said_and_not_spent(make_agent, model):
    outcome = make_agent(cases=desk.cases(100)).improve(max_calls=10)
    assert (outcome.verdict, model.requests) == ("none", [])
    assert "budget of 10 calls is too small" in outcome.reasons[0]


@pytest.mark.slow
@pytest.mark.parametrize("budget", [28, 35, 45, 60])
def test_a_tight_budget_is_kept_is_named_and_loses_nothing(make_agent, model, budget):
    agent = make_agent(cases=desk.cases(100), limits={"concurrency": 1})
    for _ in range(10):
        outcome = agent.improve(max_calls=budget)
        assert outcome.usage.calls <= budget
        if outcome.verdict == "approved":
            break
        assert "budget" in " ".join(outcome.reasons)
    assert (outcome.verdict, agent.status.failed_tries) == ("approved", 0)
    assert len({request.messages for request in model.requests}) == len(model.requests)


@pytest.mark.slow
def test_an_unfinished_proof_keeps_its_try_and_its_results(make_agent):
    agent = make_agent(desk.knowing(*desk.TOPICS[2:]), cases=desk.cases(200), limits={"concurrency": 1})
    outcome = agent.propose(backstory=desk.ALL_KNOWING, max_calls=1)
    while agent.status.failed_tries == 0:
        outcome = agent.improve(max_calls=16)
    assert (outcome.verdict, outcome.proposal.needs_testing) == ("review", True)
    finished = agent.improve()
    experiment = finished.proposal.verdict.experiment
    assert (finished.verdict, finished.proposal_id, experiment.attempt) == ("approved", outcome.proposal_id, 1)
    assert finished.usage.calls == 2 * len(experiment.heldout.pairs) - 16
