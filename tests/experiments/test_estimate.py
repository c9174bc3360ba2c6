import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_self_improvement.contracts.errors import InfrastructureError
from agent_self_improvement.experiments.statistics import fixed_sample_interval
from agent_self_improvement.views.proposals import OutcomeView
from tests.helpers import disputes
from tests.helpers.disputes import NEW, OLD, RIGHT

pytestmark = pytest.mark.usefixtures("seeded_ids")


@pytest.fixture
def labelled(make_agent):
    """Each case has its own right answer, and the new prompt fixes 60% of them."""

    def make(count=200, spoil=lambda: None, **settings):
        def script(request):
            return spoil() or f"{disputes.script(request)} {request.messages[-1].text}"

        texts = disputes.inputs(agree=count * 4 // 10, fix=count * 6 // 10)
        cases = [{"input": text, "expected": f"{RIGHT} {text}"} for text in texts]
        return make_agent(OLD, script=script, cases=cases, **{"evidence": {"estimate_cases": 50}, **settings})

    return make


def test_a_proof_goes_on_to_a_fixed_sample_of_other_cases_and_quotes_that(labelled):
    agent = labelled()
    outcome = agent.propose(backstory=NEW)
    experiment, evidence = outcome.proposal.verdict.experiment, OutcomeView.of(outcome).evidence
    proof, estimate = experiment.heldout, experiment.estimate
    assert not {pair.case_id for pair in proof.pairs} & {pair.case_id for pair in estimate.pairs}
    assert (outcome.verdict, evidence.cases, evidence.fixed_sample, experiment.attempt) == ("approved", 50, True, 1)
    assert 0.3 < evidence.low < 0.6 < evidence.high and evidence.high - evidence.low < (proof.high - proof.low) / 2


@pytest.mark.slow
@pytest.mark.parametrize(("spare_calls", "sizes"), [(70, range(20, 36)), (10, [0])])
def test_the_sample_is_what_the_budget_pays_for_and_the_proof_stands_without_one(labelled, spare_calls, sizes):
    limits = {"concurrency": 1}
    needed = labelled(folder="plain", evidence={"estimate_cases": 0}, limits=limits).propose(backstory=NEW).usage.calls
    outcome = labelled(limits=limits).propose(backstory=NEW, max_calls=needed + spare_calls + 10)
    estimate = outcome.proposal.verdict.experiment.estimate
    assert outcome.verdict == "approved" and outcome.usage.calls <= needed + spare_calls + 10
    assert len(estimate.pairs if estimate else ()) in sizes


@pytest.mark.slow
def test_an_outage_during_the_sample_does_not_undo_the_proof(labelled, no_backoff):
    def spoil():
        with agent._runtime.store.read() as uow:
            is_won = any(look.won for look in uow.looks.all(generation=uow.state.get().generation))
        return InfrastructureError("It is down.") if is_won else None

    agent = labelled(spoil=spoil, limits={"attempts": 1})
    outcome = agent.propose(backstory=NEW)
    assert (outcome.verdict, outcome.proposal.verdict.experiment.estimate) == ("approved", None)


def test_a_review_that_needs_more_cases_offers_picks_with_their_cost(labelled):
    agent = labelled(count=15)
    disputes.logged(agent, [f"{text} logged" for text in disputes.inputs(fix=100)])
    outcome = agent.propose(backstory=NEW)
    experiment, offer = outcome.proposal.verdict.experiment, OutcomeView.of(outcome).offer
    share = experiment.learn.fixed / len(experiment.learn.pairs)
    assert experiment.more_cases and (offer.available, offer.calls, offer.is_measured) == (46, 2 * offer.inputs, True)
    assert offer.picks == pytest.approx(offer.inputs * share, abs=1) and offer.picks in (8, 9)
    assert f"asi label {outcome.proposal_id}" in agent.reports.get().commands.values()


@pytest.mark.parametrize(("fixes", "breaks", "cases"), [(0.07, 0.02, 200), (0.02, 0, 50), (0.5, 0.1, 20), (0.9, 0, 30)])
def test_the_fixed_sample_interval_covers_the_true_gain(fixes, breaks, cases):
    rng, weights = random.Random(0), (fixes, breaks, 1 - fixes - breaks)
    intervals = [fixed_sample_interval(rng.choices((1, -1, 0), weights, k=cases)) for _ in range(1000)]
    assert sum(low <= fixes - breaks <= high for low, high in intervals) >= 930


@given(st.lists(st.floats(-1, 1), min_size=20, max_size=40))
def test_the_fixed_sample_interval_has_width_and_treats_both_versions_alike(differences):
    low, high = fixed_sample_interval(differences)
    assert -1 <= low < high <= 1
    assert fixed_sample_interval([-each for each in differences]) == pytest.approx((-high, -low))
