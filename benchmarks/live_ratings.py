"""How soon live ratings withdraw a worse version, and how often they call equal versions different.

    python benchmarks/live_ratings.py [--repeats 500] [--horizon 2000] [--earlier 1000] [--seed 0]

Only the people are simulated. The assignment, the pairing and the test are the product's own. For speed they keep
their rows in memory, in a repository that the tests hold to the same contract as the store's.
"""

import argparse
import math
import random
import statistics
from bisect import bisect_left
from collections import defaultdict
from dataclasses import dataclass

from agent_self_improvement.contracts.stored.ab_tests import DEFAULT_SHARE, LiveTest
from agent_self_improvement.proposals.ab_tests import pairing
from agent_self_improvement.versions.traffic import is_assigned_to_candidate

GOOD, HARMED = 0.80, 0.65
REGULARS, LENIENCY = 20, 0.19
"""The regulars' chances of a good rating are spread evenly from 61% to 99%."""
FLOODER, FLOOD_SHARE = "flooder", 0.3


class RatingsInMemory:
    def __init__(self):
        self._runs, self._raters = set(), {}
        self._by_user, self._firsts, self._waiting = defaultdict(list), defaultdict(list), defaultdict(dict)

    def add(self, rating):
        self._runs.add(rating.run_id)
        self._by_user[rating.user, rating.version_id].append(rating)
        if rating.is_first:
            self._firsts[rating.version_id].append(rating)

    def has_run(self, run_id):
        return run_id in self._runs

    def latest_by(self, user, version_id, before):
        return _latest(self._by_user[user, version_id], before)

    def latest_first(self, version_id, before):
        return _latest(self._firsts[version_id], before)

    def add_waiting(self, test_id, rating, *, for_anyone):
        self._waiting[test_id, rating.version_id, rating.user][rating.number] = rating
        if for_anyone:
            self._waiting[test_id, rating.version_id][rating.number] = rating

    def take_waiting_by(self, user, test_id, version_id):
        return self._take(test_id, version_id, user)

    def take_waiting_for_anyone(self, test_id, version_id):
        return self._take(test_id, version_id)

    def save_rater(self, rater):
        self._raters[rater.test_id, rater.user] = rater

    def rater(self, test_id, user):
        return self._raters.get((test_id, user))

    def strongest_rater(self, test_id, towards):
        raters = (rater for rater in self._raters.values() if rater.test_id == test_id)
        return (max if towards == "better" else min)(raters, key=lambda rater: rater.pull, default=None)

    def _take(self, *key):
        if not self._waiting[key]:
            return None
        number, rating = self._waiting[key].popitem()
        for queue in (key[:2], (*key[:2], rating.user)):
            self._waiting[queue].pop(number, None)
        return rating


def _latest(ratings, before):
    place = bisect_left(ratings, before, key=lambda rating: rating.number)
    return ratings[place - 1] if place else None


@dataclass(frozen=True)
class Setting:
    kind: str
    has_regulars: bool
    earlier: int
    """Ratings on the baseline before the test begins."""
    has_flood: bool = False

    def __str__(self):
        people = f"{REGULARS} users" if self.has_regulars else "A new user each time"
        return f"{self.kind.title()} | {people}{', and a flood' * self.has_flood} | {self.earlier:,}"


def rate(setting, chance, number):
    """Who rates next, and how much more lenient than the average they are."""
    if setting.has_flood and chance.random() < FLOOD_SHARE:
        return FLOODER, 0
    regular = chance.randrange(REGULARS)
    return f"user {regular if setting.has_regulars else number}", LENIENCY * (2 * regular / (REGULARS - 1) - 1)


def simulate(setting, quality, horizon, chance):
    """The finding, if any, and the test as it stood then."""
    ratings, since = RatingsInMemory(), setting.earlier + 1
    test = LiveTest(
        id=f"test {chance.random()}",
        kind=setting.kind,
        proposal_id="proposal",
        baseline="old",
        baseline_number=1,
        candidate="new",
        share=DEFAULT_SHARE if setting.kind == "trial" else 1,
        since=since,
        strangers_from=since,
    )
    for number in range(1, since + horizon):
        user, leniency = rate(setting, chance, number)
        # The flooder praises the old version, and then gets onto the new one to damn it.
        is_new = number >= since and (user == FLOODER or is_assigned_to_candidate(test, user))
        is_good = not is_new if user == FLOODER else chance.random() < (quality if is_new else GOOD) + leniency
        rating = pairing.record(ratings, number, f"run {number}", "new" if is_new else "old", user, float(is_good))
        if number >= since:
            pairs, test = test.pairs, pairing.advance(ratings, test, rating)
            if test.pairs > pairs and (finding := pairing.finding(ratings, test)):
                return finding, test
    return None, test


def measure(setting, repeats, horizon, seed):
    chance = random.Random(f"{seed} {setting}")
    equal = [simulate(setting, GOOD, horizon, chance)[0] for _ in range(repeats)]
    harmed = [simulate(setting, HARMED, horizon, chance) for _ in range(repeats)]
    # A miss counts as never, so that it cannot flatter a median.
    new = statistics.median(test.ratings if finding == "worse" else math.inf for finding, test in harmed)
    compared = statistics.median(2 * test.pairs if finding == "worse" else math.inf for finding, test in harmed)
    return {
        "called_different": sum(finding is not None for finding in equal) / repeats,
        "withdrawn": sum(finding == "worse" for finding, _ in harmed) / repeats,
        "new": new,
        "compared": compared,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name, default in {"repeats": 500, "horizon": 2000, "earlier": 1000, "seed": 0}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    kinds = ("trial", "watch")
    settings = [Setting(kind, regulars, options.earlier) for kind in kinds for regulars in (False, True)]
    settings += [Setting(kind, True, options.earlier, has_flood=True) for kind in kinds]
    settings += [Setting("trial", True, 400), Setting("watch", True, 400), Setting("trial", True, 0)]
    print("| Test | Raters | Earlier ratings | Equal, called different | Worse, withdrawn | New ratings | Compared |")
    print("|---|---|---|---|---|---|---|")
    for setting in settings:
        found = measure(setting, options.repeats, options.horizon, options.seed)
        medians = " | ".join("never" if math.isinf(found[key]) else f"{found[key]:.0f}" for key in ("new", "compared"))
        print(f"| {setting} | {found['called_different']:.1%} | {found['withdrawn']:.1%} | {medians} |", flush=True)


if __name__ == "__main__":
    main()
