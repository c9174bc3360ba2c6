import itertools
import math
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_self_improvement.experiments import statistics

differences = st.lists(st.sampled_from([-1.0, -0.25, 0.0, 0.5, 1.0]), min_size=1, max_size=60)


def verdict(draw, cases, attempt=1):
    test = statistics.SequentialTest(statistics.threshold(attempt), cases)
    for seen in range(1, cases + 1):
        test.add(draw())
        if test.won or test.hopeless:
            return test.won, seen
    return False, cases


@given(differences)
def test_the_e_value_is_the_mean_of_the_bets(values):
    bets = [math.prod(1 + stake * value for value in values) for stake in statistics.STAKES]
    running = statistics.SequentialTest(goal=40, cases=60)
    for value in values:
        running.add(value)
    assert [statistics.e_value(values), running.e_value] == pytest.approx([sum(bets) / len(bets)] * 2)


def test_the_game_is_exactly_fair_when_there_is_no_gain():
    outcomes = list(itertools.product([-1.0, 0.0, 1.0], repeat=6))
    assert sum(map(statistics.e_value, outcomes)) / len(outcomes) == pytest.approx(1)


def test_all_tries_together_spend_under_five_percent():
    assert 0.0499 < sum(1 / statistics.threshold(attempt) for attempt in range(1, 10_000)) < 0.05


@given(differences)
def test_the_interval_holds_the_mean_and_agrees_with_the_first_try(values):
    low, high = statistics.interval(values)
    assert -1 <= low <= sum(values) / len(values) <= high <= 1
    assert (low >= 0) == (statistics.e_value(values) >= statistics.threshold(1))


def test_the_interval_covers_the_truth_even_after_an_early_stop():
    rng, missed = random.Random(1), 0
    for _ in range(300):
        values = []
        while len(values) < 100 and statistics.e_value(values) < statistics.threshold(1):
            values += rng.choices([1.0, -1.0, 0.0], [0.3, 0.1, 0.6])
        low, high = statistics.interval(values)
        missed += not low <= 0.2 <= high
    assert missed <= 15


@given(st.integers(0, 40), st.integers(0, 40))
def test_the_sign_test_matches_scipy(worse, better):
    from scipy import stats

    assert statistics.sign_test(worse, better) == pytest.approx(stats.binom.sf(worse - 1, worse + better, 0.5))


@pytest.mark.parametrize("attempt", [1, 2, 10, 100])
def test_fixes_needed_is_the_least_that_wins(attempt):
    goal = statistics.threshold(attempt)
    needed = statistics.fixes_needed(goal)
    assert statistics.e_value([1.0] * (needed - 1)) < goal <= statistics.e_value([1.0] * needed)


def test_no_number_of_cases_proves_a_loss():
    assert statistics.cases_needed([1.0, -1.0, -1.0], 40) is None


def test_a_harmful_or_an_idle_candidate_is_dropped_early():
    assert verdict(lambda: -1.0, 300) == (False, 7)
    won, seen = verdict(lambda: 0.0, 300)
    assert not won
    assert seen < 120


@pytest.mark.slow
def test_false_promotions_and_power_are_measured_together():
    rng = random.Random(2)

    def draw(fixes, breaks):
        return lambda: rng.choices([1.0, -1.0, 0.0], [fixes, breaks, 1 - fixes - breaks])[0]

    false = sum(any(verdict(draw(0.15, 0.15), 300, attempt)[0] for attempt in range(1, 6)) for _ in range(200))
    found = sum(verdict(draw(0.12, 0.02), 300)[0] for _ in range(200))
    assert false < 10
    assert found >= 180
