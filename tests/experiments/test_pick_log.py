from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_self_improvement.contracts.evaluation import Evaluation
from agent_self_improvement.contracts.experiments import BlindPick
from agent_self_improvement.evals.judging.substance import read_alike
from agent_self_improvement.experiments.picks.log import PickLog, with_picks
from agent_self_improvement.testing import call

SCORES = st.sampled_from([(0, 1), (0, 1), (0, 1), (1, 0), (0.5, 0.5), (0, 0)])
log_of = partial(PickLog, goal=4, inputs=100)


def waiting(number):
    ids = {"test": "exp_1", "case_id": f"case_{number}", "baseline_id": "eval_1", "candidate_id": "eval_2"}
    return BlindPick(**ids, side="heldout", group=str(number), baseline=0.5, candidate=0.5, is_waiting=True)


@given(st.lists(SCORES, max_size=12), st.lists(SCORES, min_size=2, max_size=4))
def test_no_series_of_undos_wins_a_test_that_the_first_pick_did_not(earlier, tries):
    picks = [waiting(number).scored(*scores, by="person") for number, scores in enumerate(earlier)]
    picks, pair, wins = log_of(picks).counted, waiting(99), []
    if log_of(picks).is_decided:
        picks = picks[:-1]
    for scores in tries:
        picks = with_picks(picks, [pair.scored(*scores, by="person")])
        wins.append((log := log_of(picks)).is_won)
        pair = log.undone(log.last_by_a_person)
    assert wins == sorted(wins, reverse=True)


@given(st.lists(SCORES, max_size=30))
def test_a_test_is_decided_where_it_first_crosses_and_a_fixed_sample_never_is(scores):
    picks = [waiting(number).scored(*each, by="person") for number, each in enumerate(scores)]
    counted = log_of(picks).counted
    assert not any(log_of(picks[:size]).is_decided for size in range(len(counted)))
    assert log_of(picks).is_won == log_of(counted).is_won
    assert PickLog(picks, None, 100).counted == picks


def test_the_ties_allowed_are_just_enough_to_end_a_test():
    ties = [waiting(number).scored(0.5, 0.5, by="person") for number in range(PickLog([], 40, 600).ties_allowed)]
    assert PickLog(ties, 40, 600).is_decided and not PickLog(ties[1:], 40, 600).is_decided


def answer(output, *calls):
    return Evaluation(id="eval_1", case_id="case_1", output=output, calls=calls)


@pytest.mark.parametrize(
    ("one", "other", "alike"),
    [
        (answer("Yes, it ships today."), answer("yes it  ships\ntoday!"), True),
        (answer('{"a": 1, "b": 2}'), answer('{"b":2,\n  "a":1}'), True),
        (answer("", call("f", a=1, b=2)), answer("", call("f", b=2, a=1)), True),
        (answer("It is 3.5"), answer("It is 35"), False),
        (answer("-5"), answer("5"), False),
        (answer("It ships."), answer("It ships?"), False),
        (answer('{"id": "aB"}'), answer('{"id": "ab"}'), False),
        (answer('{"a": 1}'), answer('{"a": true}'), False),
        (answer("if a:\n  b\n  c"), answer("if a:\n  b\nc"), False),
        (answer("Done", call("refund", order="A")), answer("Done"), False),
    ],
)
def test_answers_read_alike_only_if_nothing_of_substance_differs(one, other, alike):
    assert read_alike(one, other) == read_alike(other, one) == alike
