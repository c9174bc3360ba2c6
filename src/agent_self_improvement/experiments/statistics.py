"""An anytime-valid test on paired differences, each between -1 and 1.

The e-value starts at 1, and a share of it is bet on each difference being positive. If the candidate is really
no better, the bet is at best fair, and by Ville's inequality the e-value *ever* reaches 1/α with probability
at most α. So the test may be read after every case and stopped at will. Averaging over several stakes
spares us from guessing the size of the gain.
"""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from statistics import NormalDist, fmean, pstdev

ALPHA = 0.05
STAKES = (0.05, 0.1, 0.2, 0.35, 0.5, 0.7, 0.9)

NEGLIGIBLE_GAIN = 0.05
SMALLEST_GAIN_SOUGHT, CASES_OF_A_PROOF = 0.03, 300
OPTIMISTIC_ERRORS, ERRORS_TO_PROVE = 1.28, 2.5
"""In standard errors: a 90% bound, and about what the bet needs."""
MOST_CASES_WORTH_ASKING_FOR = 100_000
_LARGEST_EXPONENT = 700


def threshold(attempt: int) -> float:
    """The e-value that the k-th try must reach. The chances α/(k(k+1)) add up to α, however many tries."""
    return attempt * (attempt + 1) / ALPHA


def e_value(differences: Iterable[float], against: float = 0.0) -> float:
    """The evidence that the mean difference is above `against`."""
    return e_value_of_counts(Counter(differences), against)


def e_value_of_counts(counts: Mapping[float, float], against: float = 0.0) -> float:
    payoffs = [((difference - against) / (1 + against), count) for difference, count in counts.items()]
    logs = (sum(count * math.log1p(stake * payoff) for payoff, count in payoffs) for stake in STAKES)
    return sum(math.exp(min(log, _LARGEST_EXPONENT)) for log in logs) / len(STAKES)


def interval(differences: Sequence[float], alpha: float = ALPHA) -> tuple[float, float]:
    """The means that the bet cannot rule out, from either side."""
    return _lower_bound(differences, alpha / 2), -_lower_bound([-d for d in differences], alpha / 2)


def _lower_bound(differences: Sequence[float], alpha: float) -> float:
    counts = Counter(differences)
    ruled_out, possible = -1.0, 1.0
    for _ in range(20):
        middle = (ruled_out + possible) / 2
        if e_value_of_counts(counts, middle) >= 1 / alpha:
            ruled_out = middle
        else:
            possible = middle
    return ruled_out


def fixed_sample_interval(differences: Sequence[float]) -> tuple[float, float]:
    """A 95% interval for the mean, if the sample's size was chosen in advance.

    It is the normal interval after adding one fix and one break, which keeps its coverage when few cases differ.
    """
    padded = [*differences, 1.0, -1.0]
    mean, reach = fmean(padded), NormalDist().inv_cdf(1 - ALPHA / 2) * pstdev(padded) / math.sqrt(len(padded))
    return max(-1.0, mean - reach), min(1.0, mean + reach)


def expected_e_value(differences: Sequence[float], cases: int) -> float:
    """The e-value after `cases` cases that turn out just like these."""
    return e_value_of_counts({d: count * cases / len(differences) for d, count in Counter(differences).items()})


def cases_needed(differences: Sequence[float], goal: float) -> int | None:
    """How many cases like these reach the goal. None when no number that one could gather does."""
    too_few, enough = 0, MOST_CASES_WORTH_ASKING_FOR
    if expected_e_value(differences, enough) < goal:
        return None
    while enough - too_few > 1:
        middle = (too_few + enough) // 2
        too_few, enough = (too_few, middle) if expected_e_value(differences, middle) >= goal else (middle, enough)
    return enough


def fixes_needed(goal: float) -> int:
    """The fewest cases that can reach the goal: each of them fixed, and none broken."""
    return cases_needed([1.0], goal) or MOST_CASES_WORTH_ASKING_FOR


def is_futile(differences: Sequence[float], price: float = 0) -> bool:
    """Whether even an optimistic estimate of the gain, less its `price`, is too small to prove. It guides spending."""
    cases, squares = max(len(differences), 1), sum(difference**2 for difference in differences)
    hoped = (sum(differences) + OPTIMISTIC_ERRORS * math.sqrt(1 + squares)) / cases
    return hoped - price < max(SMALLEST_GAIN_SOUGHT, ERRORS_TO_PROVE * math.sqrt(squares / cases / CASES_OF_A_PROOF))


def sign_test(worse: int, better: int) -> float:
    """The chance of at least this many `worse` if each were a coin flip."""
    flips = worse + better
    return sum(math.comb(flips, heads) for heads in range(worse, flips + 1)) / (1 << flips)


class SequentialTest:
    """Follows one comparison, case by case, until it is won or not worth going on with."""

    def __init__(self, goal: float, cases: int, margin: float = 0) -> None:
        """With a margin, the bet is that the candidate is not that much worse."""
        self._goal, self._margin = goal, margin
        # With many cases, a smaller gain is provable, and so worth waiting for.
        self._negligible = min(NEGLIGIBLE_GAIN, 2 * fixes_needed(goal) / max(cases, 1))
        if margin:
            self._negligible = 0  # It is hopeless once it is clearly worse at all.
        self._for = self._against = [1.0] * len(STAKES)

    def add(self, difference: float) -> None:
        shortfall = (self._negligible - difference) / (1 - self._negligible)
        payoff = (difference + self._margin) / (1 - self._margin)
        self._for = [held * (1 + stake * payoff) for held, stake in zip(self._for, STAKES, strict=True)]
        self._against = [held * (1 + stake * shortfall) for held, stake in zip(self._against, STAKES, strict=True)]

    @property
    def e_value(self) -> float:
        return sum(self._for) / len(STAKES)

    @property
    def won(self) -> bool:
        return self.e_value >= self._goal

    @property
    def hopeless(self) -> bool:
        """The same bet the other way has shown that any gain is negligible."""
        return sum(self._against) / len(STAKES) >= 1 / ALPHA
