"""The test on live ratings: which two ratings make a pair, and when the pairs are clear.

People differ in strictness, so a rating is compared with the same person's on the other version. Someone who has
none there is compared with another such stranger, once only. No rating is used twice in a test, and no choice
of a partner looks at a value, so between equal versions each pair is a fair bet.
"""

from collections import Counter
from dataclasses import dataclass

from agent_self_improvement.contracts.ids import RunId, VersionId
from agent_self_improvement.contracts.stored.ab_tests import (
    Differences,
    Finding,
    LiveTest,
    Rater,
    Rating,
    RatingRepository,
)
from agent_self_improvement.experiments import statistics

GOAL = 2 / statistics.ALPHA
"""Half of the error budget goes each way."""
GOAL_WITHOUT_THE_STRONGEST = 1 / statistics.ALPHA
"""What the others must reach by themselves. The full goal here takes a quarter more ratings from 20 users."""
HUNDREDTHS = 100
MOST_PULL = 10 * HUNDREDTHS
"""An end user whose pairs add up to this, either way, is heard no further, and so cannot drown out the others."""

_SIGNS: dict[Finding, int] = {"better": 1, "worse": -1}


def record(
    ratings: RatingRepository, number: int, run_id: RunId, version_id: VersionId, user: str | None, value: float
) -> Rating:
    is_first = user is not None and ratings.latest_by(user, version_id, number) is None
    ratings.add(rating := Rating(number, run_id, version_id, user, value, is_first))
    return rating


def advance(ratings: RatingRepository, test: LiveTest, rating: Rating) -> LiveTest:
    """The test with one more rating, which is on one of its two versions."""
    rater = ratings.rater(test.id, rating.user) or Rater(test_id=test.id, user=rating.user, used_from=test.since)
    test = test.model_copy(update={"ratings": test.ratings + 1})
    if abs(rater.pull) >= MOST_PULL:
        return test
    count, total = test.totals.get(rating.version_id, (0, 0.0))
    test = test.model_copy(update={"totals": test.totals | {rating.version_id: (count + 1, total + rating.value)}})
    return _Arrival(ratings, test, rater, rating).settle()


def finding(ratings: RatingRepository, test: LiveTest) -> Finding | None:
    """It must also hold without the end user who did most for it, so that nobody decides alone."""
    for towards in _SIGNS:
        if e_value(test.differences, towards) >= (statistics.threshold(test.attempt) if towards == "better" else GOAL):
            strongest = ratings.strongest_rater(test.id, towards)
            others = Counter(test.differences) - Counter(strongest.differences if strongest else {})
            if e_value(others, towards) >= GOAL_WITHOUT_THE_STRONGEST:
                return towards
    return None


def e_value(differences: Differences, towards: Finding) -> float:
    return statistics.e_value_of_counts({_SIGNS[towards] * d / HUNDREDTHS: count for d, count in differences.items()})


@dataclass
class _Arrival:
    ratings: RatingRepository
    test: LiveTest
    rater: Rater
    rating: Rating

    def settle(self) -> LiveTest:
        ratings, test, rating = self.ratings, self.test, self.rating
        is_candidates = rating.version_id == test.candidate
        other = test.baseline if is_candidates else test.candidate
        # A trial has a control group at random. The past, which may differ, serves it only where nothing else can.
        looks_back = is_candidates and test.kind == "watch"
        if rating.is_first and ratings.latest_by(rating.user, other, rating.number) is None:
            partner = ratings.take_waiting_for_anyone(test.id, other)
            return self._pair(partner or (self._earlier_stranger() if looks_back else None), for_anyone=True)
        partner = ratings.take_waiting_by(rating.user, test.id, other)
        if partner is None and (looks_back or (is_candidates and rating.user is not None)):
            partner = self._own_earlier()
        return self._pair(partner, for_anyone=False)

    def _own_earlier(self) -> Rating | None:
        earlier = self.ratings.latest_by(self.rater.user, self.test.baseline, self.rater.used_from)
        if earlier is None or (earlier.is_first and earlier.number >= self.test.strangers_from):
            return None
        self.rater = self.rater.model_copy(update={"used_from": earlier.number})
        return earlier

    def _earlier_stranger(self) -> Rating | None:
        while earlier := self.ratings.latest_first(self.test.baseline, self.test.strangers_from):
            self.test = self.test.model_copy(update={"strangers_from": earlier.number})
            owner = self.ratings.rater(self.test.id, earlier.user)
            if owner is None or owner.used_from > earlier.number:
                return earlier
        return None

    def _pair(self, partner: Rating | None, *, for_anyone: bool) -> LiveTest:
        test, rater, rating = self.test, self.rater, self.rating
        if partner is None:
            self.ratings.add_waiting(test.id, rating, for_anyone=for_anyone)
            return test
        new, old = (rating, partner) if rating.version_id == test.candidate else (partner, rating)
        difference = round((new.value - old.value) * HUNDREDTHS)
        if not for_anyone:
            own = {} if rater.user is None else _with(rater.differences, difference)  # The operator may decide alone.
            self.ratings.save_rater(rater.model_copy(update={"differences": own}))
        sums = {"baseline_sum": test.baseline_sum + old.value, "candidate_sum": test.candidate_sum + new.value}
        return test.model_copy(update={"differences": _with(test.differences, difference), **sums})


def _with(differences: Differences, difference: int) -> Differences:
    return differences | {difference: differences.get(difference, 0) + 1}
