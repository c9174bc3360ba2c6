"""Which ratings make a pair, on the real store, and what the simulation finds."""

import random
from contextlib import closing
from itertools import count

import pytest

from agent_self_improvement.composition_root import create_runtime_family
from agent_self_improvement.contracts.stored.ab_tests import LiveTest
from agent_self_improvement.proposals.ab_tests import pairing
from agent_self_improvement.testing.suites import RatingRepositoryContract
from benchmarks import live_ratings


@pytest.fixture
def store():
    with closing(create_runtime_family("default").persistence_factory.create_store("sqlite://")) as store:
        yield store


@pytest.fixture
def ratings(store):
    with store.write() as uow:
        yield uow.ratings


class TestTheSimulationsRepository(RatingRepositoryContract):
    @pytest.fixture
    def ratings(self):
        return live_ratings.RatingsInMemory()


def follow(ratings, kind, earlier, during):
    """Each rating is a user, a version and a value."""
    numbers, since = count(1), len(earlier) + 1
    versions = {"baseline": "old", "baseline_number": 1, "candidate": "new"}
    test = LiveTest(id="t", kind=kind, proposal_id="p", since=since, strangers_from=since, **versions)
    for number, (user, version, value) in zip(numbers, [*earlier, *during], strict=False):
        rating = pairing.record(ratings, number, f"run {number}", version, user, value)
        test = pairing.advance(ratings, test, rating) if number >= since else test
    return test


@pytest.mark.parametrize("kind", ["trial", "watch"])
def test_a_rating_meets_the_same_users_latest_unused_one(ratings, kind):
    earlier = [("ann", "old", 0.1), ("ann", "old", 0.2), ("bob", "old", 0.9)]
    during = [("ann", "new", 0.5), ("ann", "new", 0.7), ("ann", "new", 1)]
    assert follow(ratings, kind, earlier, during).differences == {30: 1, 60: 1}


def test_users_who_have_seen_one_side_only_count_once_each(ratings):
    during = [("strict", "new", 0), ("mild", "old", 1)] * 30
    assert follow(ratings, "trial", [], during).differences == {-100: 1}


@pytest.mark.parametrize(("kind", "pairs"), [("trial", 0), ("watch", 2)])
def test_only_the_watch_compares_strangers_or_the_operator_with_the_past(ratings, kind, pairs):
    earlier, during = [("ann", "old", 1), (None, "old", 1)], [("bob", "new", 0), (None, "new", 0)]
    assert follow(ratings, kind, earlier, during).pairs == pairs


@pytest.mark.parametrize("order", [("ann", "bob"), ("bob", "ann")])
def test_an_earlier_rating_serves_its_owner_or_a_stranger_but_not_both(ratings, order):
    assert follow(ratings, "watch", [("ann", "old", 1)], [(user, "new", 0) for user in order]).pairs == 1


def test_a_flood_of_praise_cannot_hide_harm(ratings):
    users = [f"user {number}" for number in range(40)]
    earlier = [*[("fan", "old", 0)] * 200, *((user, "old", 1) for user in users)]
    during = [*[("fan", "new", 1)] * 200, *((user, "new", 0) for user in users)]
    assert pairing.finding(ratings, follow(ratings, "watch", earlier, during)) == "worse"


@pytest.mark.parametrize("kind", ["trial", "watch"])
def test_the_store_and_the_simulation_agree_on_mixed_traffic(ratings, kind):
    chance = random.Random(0)
    users = [None, *(f"user {number}" for number in range(60))]
    earlier = [(chance.choice(users[:30]), "old", chance.random()) for _ in range(60)]
    during = [(chance.choice(users), chance.choice(["old", "new"]), chance.random()) for _ in range(200)]
    stored, simulated = (follow(each, kind, earlier, during) for each in (ratings, live_ratings.RatingsInMemory()))
    assert (stored.differences, stored.pairs > 50) == (simulated.differences, True)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["trial", "watch"])
@pytest.mark.parametrize("has_regulars", [False, True])
def test_in_simulation_harm_is_found_and_equal_versions_seldom_differ(kind, has_regulars):
    """A small sample, so the bounds are loose. The benchmark has the figures."""
    found = live_ratings.measure(live_ratings.Setting(kind, has_regulars, 1000), repeats=25, horizon=600, seed=0)
    assert (found["new"] < 500, found["called_different"] < 0.15) == (True, True)
