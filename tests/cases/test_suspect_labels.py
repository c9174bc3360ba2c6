"""Labels from traffic that similar cases contradict are kept from proposers."""

import random

import pytest

from agent_self_improvement.cases import suspect_labels
from agent_self_improvement.contracts.cases import TrafficLabel
from agent_self_improvement.testing import samples
from benchmarks import noisy_feedback
from tests.helpers.cli import Cli


def label(user=None, **fields):
    return TrafficLabel(
        run_id="run_1",
        **{"stretch": 0, "is_trusted": True, "is_personal": False, **fields},
        user=user,
        by_user=bool(user),
    )


def labelled(count=180, wrong_every=None, topics=6, **fields):
    """Returns the cases, and those of them that are wrong."""
    cases, wrong, rng = [], [], random.Random(0)
    for number, row in enumerate(noisy_feedback.made_up(count, rng, topics)):
        is_wrong = wrong_every and number % wrong_every == 0
        answer = f"topic{(number + rng.randrange(1, topics)) % topics}" if is_wrong else row["expected"]
        cases.append(samples.case(row["input"], answer, **{"label": label(), **fields}))
        wrong += cases[-1:] if is_wrong else []
    return cases, wrong


@pytest.fixture
def doubted(make_agent):
    selector = make_agent()._runtime.selector
    return lambda cases: {doubt.case.id: doubt.reason for doubt in suspect_labels.among(cases, selector)}


@pytest.mark.parametrize("topics", [2, 6])
def test_most_wrong_labels_are_found_and_few_right_ones(doubted, topics):
    cases, wrong = labelled(wrong_every=5, topics=topics)
    found, wrong = doubted(cases).keys(), {case.id for case in wrong}
    assert (len(found & wrong) > len(wrong) / 2, len(found - wrong) <= 5) == (True, True)


def test_an_exception_among_clean_labels_and_a_rare_answer_among_noisy_ones_survive(doubted):
    assert doubted([*labelled()[0], samples.case("t0w0 t0w1 t0w2 but", "topic1", label=label())]) == {}
    rare = samples.case("t0w0 t0w1 t0w2 but", "rare", label=label())
    found = doubted([*labelled(wrong_every=5)[0], rare])
    assert (bool(found), rare.id in found) == (True, False)


@pytest.mark.parametrize(
    "fields", [{"label": None}, {"golden": True}, {"tags": ("safety",)}, {"label": label(is_confirmed=True)}]
)
def test_what_the_operator_vouched_for_is_never_doubted(doubted, fields):
    assert doubted(labelled(wrong_every=5, **fields)[0]) == {}


def test_free_text_and_answers_that_neighbours_cannot_tell_are_left_alone(doubted):
    (cases, _), rng = labelled(), random.Random(1)
    assert doubted([samples.case(case.input, f"A reply to {case.input}", label=label()) for case in cases]) == {}
    assert doubted([samples.case(case.input, rng.randrange(12), label=label()) for case in cases]) == {}


def test_a_flood_does_not_outvote_the_labels_that_it_surrounds(doubted):
    cases, _ = labelled()
    flood = [samples.case(f"t0w0 t0w1 t0w2 n{number}", "planted", label=label("eve")) for number in range(60)]
    honest = [samples.case(f"t1w0 t1w1 t1w2 n{number}", "topic1", label=label("ann")) for number in range(10)]
    reason = "Similar cases contradict 60 of this user's 60 labels."
    assert doubted(cases + flood + honest) == {case.id: reason for case in flood}


@pytest.mark.slow
def test_a_person_is_told_and_can_overrule(make_agent):
    agent = make_agent(script=noisy_feedback.copy_the_nearest, evidence={"heldout_share": 0.2})
    agent.cases.add(noisy_feedback.made_up(90, random.Random(0)))
    for number in range(8):
        text = " ".join(f"t{number % 4 + 2}w{word + number // 4 * 4}" for word in range(4))
        agent.feedback(agent.run(text, user="eve").id, expected="topic1", user="eve")
    outcome, suspects = agent.improve(), [doubt.case for doubt in agent.cases.doubted()]
    pool = {ref.id for ref in outcome.proposal.change.changes["examples"].cases}
    assert (len(suspects), pool & {case.id for case in suspects}, len(agent.cases.list())) == (8, set(), 98)
    assert any("Set aside 8 labels" in note for note in outcome.notes)

    agent.cases.edit(suspects[0].id, expected="topic1")
    agent.cases.add([{"input": suspects[1].input, "expected": "topic1", "golden": True}])
    listed = Cli(agent.folder).json("cases", "list", "--doubted")
    assert [row["id"] for row in listed] == [case.id for case in suspects[2:]]
    assert "this user's 6 labels" in listed[0]["reason"]


@pytest.mark.slow
def test_a_fifth_wrong_and_a_flood_cost_little(tmp_path):
    rng = random.Random(0)
    cases, test = noisy_feedback.made_up(150, rng, topics=4), noisy_feedback.made_up(60, rng, topics=4)
    agent = noisy_feedback.taught(tmp_path, noisy_feedback.feedback_on(cases, rng, is_noisy=True), with_cycles=False)
    assert agent.eval(test).score >= 0.92


@pytest.mark.slow
def test_labelled_mistakes_alone_prove_nothing(tmp_path):
    proposals = noisy_feedback.equal_candidates(tmp_path, noisy_feedback.made_up(80, random.Random(0)), 0, 2)
    assert [(each.verdict.experiment.learn.gain > 0.2, each.status) for each in proposals] == [(True, "review")] * 2
