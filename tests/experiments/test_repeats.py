import itertools
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_self_improvement.experiments.regression.repeats import MOST_REPEATS, Difference, RepeatTest


def settled(draw, cases=50):
    test = RepeatTest({case: draw(case) for case in range(cases)})
    for undecided in test.rounds():
        for case in undecided:
            test.add(case, draw(case))
    return test


def failure_rate(before, after, checks, cases=50):
    """Each side gives a case's chance of passing."""
    chance = random.Random(0)

    def draw(case):
        return chance.random() < before(case), chance.random() < after(case)

    return sum(settled(draw, cases).is_regression for _ in range(checks)) / checks


@pytest.mark.parametrize("passing", [0.9, 0.5])
def test_a_harmless_edit_seldom_fails_however_noisy_the_model(passing):
    assert failure_rate(lambda _: passing, lambda _: passing, 1000, cases=10) <= 0.05


def test_five_broken_cases_are_found_through_the_noise():
    assert failure_rate(lambda _: 0.9, lambda case: 0.1 if case < 5 else 0.9, 150) >= 0.9


def test_an_edit_that_makes_every_case_less_reliable_fails():
    assert failure_rate(lambda _: 0.95, lambda _: 0.6, 50) >= 0.9


def test_a_graded_scorer_that_wavers_is_no_regression():
    chance = random.Random(0)
    assert sum(settled(lambda _: (chance.random(), chance.random()), 20).is_regression for _ in range(100)) <= 5


@given(st.integers(0, 20), st.integers(0, 20), st.sampled_from([(1, 0), (1, 0.7), (0.4, 0.1)]))
def test_a_steady_model_fails_exactly_when_more_is_broken_than_fixed(broken, fixed, scores):
    test = settled(lambda case: scores if case < broken else scores[::-1] if case < broken + fixed else (1, 1))
    assert (len(test.broken), len(test.fixed), test.is_regression) == (broken, fixed, broken > fixed)
    assert {len(each.repeats) for each in test.differences.values()} <= {4}


@given(st.floats(0, 1))
def test_a_repeat_adds_no_evidence_on_average_if_the_sides_are_alike(passing):
    chances = {1: passing, 0: 1 - passing}
    outcomes = itertools.product(chances, repeat=2)
    assert sum(chances[a] * chances[b] * Difference((1, 0), [(a, b)]).evidence for a, b in outcomes) <= 1 + 1e-9


def test_the_repeats_end_even_if_none_can_be_scored():
    test = RepeatTest({"case": (1, 0)})
    assert (len([*test.rounds()]), test.undecided, test.is_regression) == (MOST_REPEATS, ["case"], False)
