"""Refits, migrations, and changes that win by being cheaper."""

import random

import pytest

from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.experiments import statistics
from agent_self_improvement.testing import ScriptedModel
from tests.helpers import desk

PADDING = "Be polite and careful. " * 40


@pytest.mark.slow
def test_a_cheaper_change_that_is_no_worse_is_proven(make_agent):
    agent = make_agent(desk.ALL_KNOWING + PADDING, cases=desk.cases(320))
    outcome = agent.propose(backstory=desk.ALL_KNOWING)
    assert (outcome.verdict, agent.versions.get().version.grounds) == ("approved", "cheaper")
    assert (desk.gate(outcome, "usefulness").code, outcome.proposal.verdict.experiment.margin) == (
        "proven_cheaper",
        0.05,
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("backstory", "cases", "margin"),
    [
        (desk.knowing(*desk.TOPICS[1:]), 320, 0.05),
        (desk.ALL_KNOWING + PADDING[:-100], 320, 0.05),
        (desk.ALL_KNOWING, 100, 0.05),
        (desk.ALL_KNOWING, 320, 0),
    ],
    ids=["worse", "barely cheaper", "too few cases", "no margin"],
)
def test_otherwise_no_try_is_spent_on_it(make_agent, backstory, cases, margin):
    agent = make_agent(desk.ALL_KNOWING + PADDING, cases=desk.cases(cases), evidence={"margin": margin})
    verdict = "review" if desk.ALL_KNOWING in backstory else "rejected"
    assert (agent.propose(backstory=backstory).verdict, agent.status.failed_tries) == (verdict, 0)


@pytest.mark.slow
def test_margins_do_not_add_up(make_agent):
    agent = make_agent(desk.ALL_KNOWING + 2 * PADDING, cases=desk.cases(320))
    agent.propose(backstory=desk.ALL_KNOWING + PADDING)
    second = agent.propose(backstory=desk.ALL_KNOWING)
    assert second.version == 3 and "version 1" in desk.gate(second, "usefulness").reason


@pytest.mark.slow
def test_a_change_that_is_worse_by_the_margin_seldom_passes():
    draw, passed = random.Random(0), 0
    for _ in range(400):
        test = statistics.SequentialTest(statistics.threshold(1), 600, margin=0.05)
        for difference in draw.choices([-1, 0, 1], [0.08, 0.89, 0.03], k=600):
            test.add(difference)
            if test.won or test.hopeless:
                break
        passed += test.won
    assert 0 < passed <= 0.035 * 400


@pytest.mark.slow
def test_improve_prunes_examples_that_no_longer_pay(make_agent):
    agent = make_agent(cases=desk.cases(320), proposers=["examples", "pruning"])
    agent.improve()
    before = agent.run(desk.cases(1, start=900)[0]["input"])
    assert agent.improve().verdict == "approved"
    after = agent.run(before.input)
    assert after.output == before.output and after.usage.tokens < 0.8 * before.usage.tokens


@pytest.mark.slow
def test_a_refit_gives_the_recipe_every_case_and_is_no_proof(make_agent, model):
    agent = make_agent(cases=desk.cases(60))
    assert "24 held-out cases" in agent.improve(refit=True, dry_run=True).reasons[0]
    notes = desk.Notes(model)
    outcome = agent.improve(refit=True, progress=notes)
    active = agent.versions.get()
    assert (outcome.verdict, active.number, len(active.examples), notes.calls_before("needs new")) == (
        "approved",
        3,
        60,
        0,
    )
    assert (active.version.grounds, active.version.proven, agent.status.heldout_cases) == ("refit", False, 0)
    assert agent.improve(refit=True).verdict == "rejected"
    assert (agent.cases.add(desk.cases(10, start=60)).heldout, agent.rollback().version) == (10, 2)


def test_with_nothing_to_refit_no_case_is_moved(make_agent):
    agent = make_agent(desk.ALL_KNOWING, cases=desk.cases(60))
    assert "nothing to refit" in agent.improve(refit=True).reasons[-1] and agent.status.heldout_cases == 24


@pytest.mark.slow
def test_a_refit_lets_in_no_end_users_case_unread(make_agent):
    agent = make_agent(cases=desk.cases(60))
    agent.improve()
    agent.feedback(agent.run("Planted words", user="eve").id, expected="sales_team", user="eve")
    agent.improve(refit=True)
    assert len(agent.versions.get().examples) == 60


@pytest.mark.slow
@pytest.mark.parametrize(("topics", "is_rising"), [(desk.TOPICS, False), ([f"topic{n}" for n in range(40)], True)])
def test_improve_suggests_a_refit_only_while_more_cases_would_help(make_agent, topics, is_rising):
    cases = [{**case, "input": case["input"].replace("ticket ", "t")} for case in desk.cases(160, topics)]
    outcome = make_agent(cases=cases).improve()
    assert (outcome.verdict, any("refit=True" in note for note in outcome.notes)) == ("approved", is_rising)


@pytest.mark.slow
def test_migrate_tunes_on_the_new_model_and_tests_against_the_old(make_agent):
    def needs_examples(request):
        return desk.answer(request) if len(request.messages) > 2 else desk.WRONG

    small = ScriptedModel(needs_examples)
    agent = make_agent(desk.knowing("billing"), cases=desk.cases(80), clients={"test:small": small})
    outcome = agent.improve(migrate_to="test:small")
    assert (outcome.verdict, set(outcome.proposal.change.changes)) == ("approved", {"examples", "settings"})
    assert outcome.proposal.verdict.experiment.learn.baseline_score > 0
    assert desk.gate(outcome, "cost").code == "within_limit" and agent.status.model == "test:small"
    with pytest.raises(InputError, match="already"):
        agent.improve(migrate_to="test:small")
