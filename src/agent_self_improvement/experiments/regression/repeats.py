"""Tells a real difference between two versions from noise, by repeating the cases on which they differed.

If an edit changes nothing, the chance of finding a regression is at most twice `ALPHA`, however noisy the model is.
docs/reference/statistics.md gives the argument.
"""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from agent_self_improvement.contracts.evaluation import TOLERANCE
from agent_self_improvement.experiments.statistics import sign_test

Key = TypeVar("Key", bound=Hashable)
Scores = tuple[float, float]
"""The baseline's, and the candidate's."""

ALPHA = 0.025
"""For each of the two tests: that of single cases, and that of all the differences together."""
STAKE = 0.8
"""The bet that gains fastest on a broken case when a model gives one answer in ten at random."""
FEWEST_REPEATS, MOST_REPEATS = 3, 12
HOPELESS = 0.2


@dataclass
class Difference:
    """A case whose first two scores differed."""

    first: Scores
    repeats: list[Scores] = field(default_factory=list)

    @property
    def is_worse(self) -> bool:
        return self.first[1] < self.first[0]

    @property
    def evidence(self) -> float:
        """An e-value: the wealth from betting that each side again falls where it did, above or below the middle.

        If both sides fall above it equally often, a repeat multiplies the wealth by at most 1 on average.
        The first scores chose the bet, so they are no evidence for it.
        """
        middle, wealth = sum(self.first) / 2, 1.0
        for baseline, candidate in self.repeats:
            higher, lower = (baseline, candidate) if self.is_worse else (candidate, baseline)
            wealth *= (1 + STAKE if higher > middle else 1 - STAKE) * (1 - STAKE if lower > middle else 1 + STAKE)
        return wealth

    @property
    def gain(self) -> float:
        """What was seen first, if the repeats bear it out. A fix and a break then cancel exactly."""
        return self.first[1] - self.first[0]


class RepeatTest(Generic[Key]):
    def __init__(self, first: Mapping[Key, Scores]) -> None:
        self.differences = {key: Difference(scores) for key, scores in first.items() if _sign(scores)}

    def rounds(self) -> Iterator[list[Key]]:
        """The cases to run again on both sides. `add` their scores before taking the next round."""
        for _ in range(MOST_REPEATS):
            if undecided := self.undecided:
                yield undecided

    def add(self, key: Key, scores: Scores) -> None:
        self.differences[key].repeats.append(scores)

    @property
    def undecided(self) -> list[Key]:
        confirmed = {*self.broken, *self.fixed}
        return [
            key
            for key, each in self.differences.items()
            if len(each.repeats) < FEWEST_REPEATS or (key not in confirmed and each.evidence > HOPELESS)
        ]

    @property
    def broken(self) -> list[Key]:
        return self._confirmed(is_worse=True)

    @property
    def fixed(self) -> list[Key]:
        return self._confirmed(is_worse=False)

    @property
    def trend(self) -> int:
        """-1 or 1 if a sign test on all the differences together finds the candidate worse or better, or else 0.

        It sees an edit that makes many cases less reliable, without breaking any one outright.
        """
        pairs = [it for each in self.differences.values() for it in (each.first, *each.repeats[:FEWEST_REPEATS])]
        signs, gain = [*map(_sign, pairs)], sum(candidate - baseline for baseline, candidate in pairs)
        direction = 1 if gain > 0 else -1
        return direction if sign_test(signs.count(direction), signs.count(-direction)) <= ALPHA else 0

    @property
    def is_regression(self) -> bool:
        """The candidate is worse overall, or it breaks more than it fixes and is not better overall."""
        net = sum(self.differences[key].gain for key in (*self.broken, *self.fixed))
        return self.trend < 0 or (net < -1e-9 and self.trend == 0)

    def _confirmed(self, *, is_worse: bool) -> list[Key]:
        """The e-BH procedure. The more cases are suspected, and the fewer hold up, the more evidence each needs."""
        evidence = {key: each.evidence for key, each in self.differences.items() if each.is_worse == is_worse}
        ranked = sorted(evidence, key=evidence.__getitem__, reverse=True)
        enough = (rank for rank, key in enumerate(ranked, 1) if evidence[key] >= len(ranked) / (ALPHA * rank))
        return ranked[: max(enough, default=0)]


def _sign(scores: Scores) -> int:
    gain = scores[1] - scores[0]
    return 0 if abs(gain) <= TOLERANCE + 1e-9 else 1 if gain > 0 else -1
