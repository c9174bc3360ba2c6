"""The evidence rule, from the outside."""

import json
import random

import pytest

from agent_self_improvement import Agent
from agent_self_improvement.contracts.artifacts import ChangeSet, ExampleSet
from agent_self_improvement.contracts.errors import InfrastructureError, ModelUnavailable
from agent_self_improvement.contracts.improvement import Draft
from agent_self_improvement.testing import ScriptedModel
from tests.helpers import desk


def only_on(inputs):
    """A model that heeds its prompt on these inputs alone."""
    return lambda request: desk.answer(request) if request.messages[-1].text in inputs else desk.WRONG


def reopened(agent, script):
    model = ScriptedModel(script)
    return Agent.open(agent.folder, clients={"test:agent": model}), model


@pytest.mark.slow
def test_a_clear_gain_is_proven_on_held_out_cases_and_stops_early(make_agent):
    agent = make_agent(cases=desk.cases(300))
    outcome = agent.improve()
    heldout = outcome.proposal.verdict.experiment.heldout
    assert (outcome.verdict, outcome.version, outcome.proposal.proven) == ("approved", 2, True)
    assert (len(heldout.pairs), heldout.fixed, heldout.broken) == (8, 8, 0)
    assert 0 <= heldout.low < heldout.high
    assert {case.split for case in agent.cases.find([pair.case_id for pair in heldout.pairs]).values()} == {"heldout"}
    assert agent.run("A new question about returns").output == "returns_team"


@pytest.mark.slow
def test_held_out_cases_reach_no_proposer_and_serve_as_no_example(make_agent, model):
    mentor = ScriptedModel(lambda request: desk.editing())
    agent = make_agent(
        cases=desk.cases(100), proposers=None, proposer_model="test:mentor", clients={"test:mentor": mentor}
    )
    agent.improve()
    shown = {turn.text for request in model.requests for turn in request.messages[:-1]}
    heldout = desk.inputs(agent, "heldout")
    assert shown & desk.inputs(agent, "learn")
    assert not shown & heldout
    assert not any(text in desk.texts(mentor.requests) for text in heldout)


def test_even_a_proposer_that_knows_a_held_out_id_cannot_show_it(make_agent):
    agent = make_agent(cases=desk.cases(20))
    stolen = ExampleSet(cases=tuple(case.ref for case in agent.cases.list("heldout")), count=3)
    draft = Draft(change=ChangeSet(changes={"examples": stolen}), rationale="Cheat.")
    assert agent._runtime.blueprints.candidate(agent.versions.get(), draft).examples == ()


@pytest.mark.slow
def test_a_case_is_never_its_own_example(make_agent, model):
    agent = make_agent(cases=desk.cases(60))
    agent.improve()
    agent.eval(desk.cases(60))
    shown = {turn.text for request in model.requests for turn in request.messages[:-1]}
    assert shown & set(desk.asked(model.requests)), "Cases that were asked are examples for others."
    assert not any(request.messages[-1] in request.messages[:-1] for request in model.requests)


@pytest.mark.slow
def test_a_gain_on_learn_cases_alone_is_not_promoted_and_raises_the_bar(make_agent):
    agent = make_agent(cases=desk.cases(100))
    overfit, _ = reopened(agent, only_on(desk.inputs(agent, "learn")))
    outcome = overfit.propose(backstory=desk.ALL_KNOWING)
    assert (outcome.verdict, outcome.version, agent.status.failed_tries) == ("review", 1, 1)
    assert "could have read the held-out cases" in " ".join(outcome.reasons)
    experiment = agent.improve().proposal.verdict.experiment
    assert (experiment.attempt, len(experiment.heldout.pairs)) == (2, 10)


@pytest.mark.slow
def test_no_held_out_figure_or_gate_reason_leaks_back_to_a_proposer(make_agent):
    mentor = ScriptedModel(lambda request: desk.editing(" ".join(desk.TOPICS)))
    agent = make_agent(
        cases=desk.cases(100), proposers=["reflection"], proposer_model="test:mentor", clients={"test:mentor": mentor}
    )
    clients = {"test:agent": ScriptedModel(only_on(desk.inputs(agent, "learn"))), "test:mentor": mentor}
    agent = Agent.open(agent.folder, clients=clients)
    assert [agent.improve().verdict for _ in range(2)] == ["rejected", "none"]
    first, second, *_ = (request.messages[-1].text for request in mentor.requests)
    tried = f"# Changes that were tried\n- Not adopted in an earlier search: {' '.join(desk.TOPICS)}\n\n"
    assert tried in second and second.replace(tried, "") == first
    assert not {"rejected", "held-out"} & {*desk.texts(mentor.requests).replace(".", " ").split()}
    assert agent.status.failed_tries == 1


@pytest.mark.slow
def test_a_candidate_that_does_not_win_on_learn_cases_never_meets_held_out_ones(make_agent, model):
    agent = make_agent(desk.knowing("billing"), cases=desk.cases(100))
    assert agent.propose(backstory=desk.knowing("billing") + "Be nice.").verdict == "review"
    assert not set(desk.asked(model.requests)) & desk.inputs(agent, "heldout")
    assert agent.status.failed_tries == 0


@pytest.mark.slow
def test_held_out_results_are_never_reused_by_another_experiment(make_agent, model):
    agent = make_agent(cases=desk.cases(60), limits={"concurrency": 1})
    agent.eval()
    for _ in range(2):
        model.requests.clear()
        assert agent.propose(backstory=desk.ALL_KNOWING).verdict == "approved"
        assert sum(text in desk.inputs(agent, "heldout") for text in desk.asked(model.requests)) == 16
        agent.rollback()


def test_respellings_of_one_input_count_once(make_agent):
    agent = make_agent(cases=[{**case, "input": case["input"] + "!" * n} for case in desk.cases(10) for n in range(10)])
    assert len(agent.cases.list("heldout")) == 40
    assert agent.propose(backstory=desk.ALL_KNOWING).verdict == "review"


@pytest.mark.slow
def test_an_unwinnable_test_is_not_started_and_the_review_is_useful(make_agent, model):
    agent = make_agent(desk.knowing(*desk.TOPICS[1:]), cases=desk.cases(45))
    outcome = agent.improve()
    verdict, report = outcome.proposal.verdict, agent.reports.get()
    assert (outcome.verdict, outcome.version, agent.status.failed_tries) == ("review", 1, 0)
    assert not set(desk.asked(model.requests)) & desk.inputs(agent, "heldout")
    assert verdict.experiment.learn.low < 0 < verdict.experiment.learn.gain
    assert f"{verdict.experiment.more_cases:,} more cases" in desk.gate(outcome, "usefulness").reason
    assert verdict.recommendation.startswith("Approve")
    assert report.diff
    assert len(report.rows) == 27


@pytest.mark.slow
def test_adding_as_many_cases_as_a_review_asks_for_proves_the_gain(make_agent):
    agent = make_agent(desk.knowing(*desk.TOPICS[1:]), cases=desk.cases(45))
    first = agent.propose(backstory=desk.ALL_KNOWING)
    agent.cases.add(desk.cases(first.proposal.verdict.experiment.more_cases, start=45))
    second = agent.propose(backstory=desk.ALL_KNOWING)
    assert (second.verdict, second.proposal_id) == ("approved", first.proposal_id)


def test_running_again_on_the_same_cases_gives_the_same_review_for_free(make_agent):
    agent = make_agent(cases=desk.cases(12))
    first, second = agent.improve(), agent.improve()
    assert (first.verdict, second.proposal_id, second.usage.calls) == ("review", first.proposal_id, 0)


@pytest.mark.slow
def test_coin_flips_are_not_promoted_unless_the_examples_bias_the_coin(make_agent):
    """The right side varies, as cases that all expect one answer can prove nothing."""
    sides = {f"Flip {number}": ("heads", "tails")[number % 2] for number in range(100)}

    def verdict(seed, chance_with_examples):
        rng = random.Random(seed)

        def flip(request):
            chance = chance_with_examples if any(turn.role == "assistant" for turn in request.messages) else 0.5
            right = sides[request.messages[-1].text]
            return right if rng.random() < chance else {"heads": "tails", "tails": "heads"}[right]

        cases = [{"input": text, "expected": side} for text, side in sides.items()]
        return make_agent(folder=f"agent{seed}", script=flip, cases=cases, limits={"concurrency": 1}).improve().verdict

    assert "approved" not in [verdict(seed, 0.5) for seed in range(6)]
    assert verdict(6, 1.0) == "approved"


def test_a_rate_limit_blip_is_retried_and_scores_nothing(make_agent, no_backoff):
    blips = set()

    def script(request):
        if request.trace_id not in blips:
            blips.add(request.trace_id)
            return ModelUnavailable("429")
        return desk.answer(request)

    card = make_agent(desk.ALL_KNOWING, script=script).eval(desk.cases(10))
    assert (card.score, card.errors, card.usage.calls) == (1, 0, 10)


def test_lasting_errors_are_reported_apart_and_not_cached(make_agent, no_backoff):
    agent = make_agent(desk.ALL_KNOWING, cases=desk.cases(10))
    flaky, _ = reopened(
        agent, lambda r: ModelUnavailable("429") if "billing" in r.messages[-1].text else desk.answer(r)
    )
    assert (flaky.eval().score, flaky.eval().errors) == (1, 2)
    healed = agent.eval()
    assert (healed.errors, healed.usage.calls) == (0, 2)


def test_an_outage_of_the_baseline_is_not_a_gain(make_agent, no_backoff):
    def script(request):
        return desk.answer(request) if "Be nice" in request.messages[0].text else ModelUnavailable("Down.")

    agent = make_agent(desk.ALL_KNOWING, script=script, cases=desk.cases(100))
    with pytest.raises(InfrastructureError, match="could not be scored"):
        agent.propose(backstory=desk.ALL_KNOWING + "Be nice.")
    assert [(each.status, agent.status.version) for each in agent.proposals.list()] == [("pending", 1)]


@pytest.mark.slow
def test_errors_that_only_the_candidate_meets_cannot_make_a_proof(make_agent, no_backoff):
    def script(request):
        swaps_one_topic_for_another = "Swap" in request.messages[0].text and "billing" in request.messages[-1].text
        return ModelUnavailable("Timed out.") if swaps_one_topic_for_another else desk.answer(request)

    agent = make_agent(desk.knowing(*desk.TOPICS[:4]), script=script)
    agent.cases.add(desk.cases(240, ["billing"] * 2 + ["shipping"] * 3 + ["sales"]))
    outcome = agent.propose(backstory=desk.ALL_KNOWING + "Swap.")
    assert (outcome.verdict, outcome.proposal.verdict.proven) == ("review", False)
    assert desk.gate(outcome, "usefulness").code == "too_many_errors"


@pytest.mark.slow
def test_cases_that_a_check_has_seen_are_no_part_of_the_proof(make_agent):
    cases = desk.cases(40, golden=True) + desk.cases(40, start=40, tags="core") + desk.cases(60, start=80)
    agent = make_agent(cases=cases)
    heldout = agent.propose(backstory=desk.ALL_KNOWING, required_tests=["tag:core"]).proposal.verdict.experiment.heldout
    assert {(case.golden, case.tags) for case in agent.cases.find([p.case_id for p in heldout.pairs]).values()} == {
        (False, ())
    }


@pytest.mark.slow
def test_a_new_rubric_is_a_new_try(make_agent):
    judge = ScriptedModel(lambda r: json.dumps({"verdict": "fail" if desk.WRONG in r.messages[-1].text else "pass"}))
    clients = {"test:agent": ScriptedModel(desk.answer), "test:judge": judge}
    agent = make_agent(cases=desk.cases(60), scorer="judge", judge_model="test:judge", rubric="One", clients=clients)
    agent.propose(backstory=desk.ALL_KNOWING, review=True)
    settings = agent.folder / "asi.toml"
    settings.write_text(settings.read_text().replace('"One"', '"Two"'))
    Agent.open(agent.folder, clients=clients).propose(backstory=desk.ALL_KNOWING)
    assert [entry.action for entry in agent.audit.list()].count("heldout.opened") == 2


@pytest.mark.slow
def test_a_proof_on_cases_that_changed_meanwhile_is_made_again(make_agent):
    def script(request):
        if request.messages[-1].text in heldout:
            while heldout:
                agent.cases.edit(heldout.popitem()[1], expected=desk.WRONG)
        return desk.answer(request)

    agent = make_agent(script=script, cases=desk.cases(60))
    heldout = {case.input: case.id for case in agent.cases.list("heldout")}
    assert agent.propose(backstory=desk.ALL_KNOWING).verdict == "rejected"


@pytest.mark.slow
def test_a_draft_that_errors_is_dropped_and_the_others_race_on(make_agent):
    agent = make_agent(
        cases=desk.cases(60), script=lambda r: InfrastructureError("400") if len(r.messages) > 10 else desk.answer(r)
    )
    outcome = agent.improve()
    assert outcome.verdict == "approved"
    assert "Dropped for errors: Show the 6" in " ".join(outcome.reasons)


def test_a_perfect_agent_is_told_to_bring_harder_cases(make_agent):
    outcome = make_agent(desk.ALL_KNOWING, cases=desk.cases(50)).improve()
    assert (outcome.verdict, outcome.usage.calls) == ("none", 30)
    assert "Add cases that it gets wrong" in " ".join(outcome.reasons)
