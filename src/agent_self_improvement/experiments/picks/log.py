"""The picks of one blind test, in order: which of them count, when they decide it, and what may be undone."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property

from agent_self_improvement.contracts.experiments import BlindPick
from agent_self_improvement.experiments.statistics import SequentialTest


@dataclass(frozen=True)
class PickLog:
    picks: Sequence[BlindPick]
    goal: float | None
    """The e-value that proves a gain. None for a fixed sample, which no result may cut short."""
    inputs: int

    @cached_property
    def _reading(self) -> tuple[list[BlindPick], SequentialTest]:
        counted, test = [], SequentialTest(self.goal or 1, self.inputs)
        for pick in self.picks:
            if pick.is_waiting or self._ends(test):
                break
            counted.append(pick)
            test.add(pick.difference)
        return counted, test

    def _ends(self, test: SequentialTest) -> bool:
        return self.goal is not None and (test.won or test.hopeless)

    @property
    def counted(self) -> list[BlindPick]:
        """Those up to the first that waits for a person, or that decides the test."""
        return self._reading[0]

    @property
    def is_decided(self) -> bool:
        return self._ends(self._reading[1])

    @property
    def is_won(self) -> bool:
        return self.is_decided and self._reading[1].won

    @property
    def ties_allowed(self) -> int:
        """After this many more ties in a row, the test has shown that any gain is negligible."""
        test, ties = copy(self._reading[1]), 0
        while ties < self.inputs and not self._ends(test):
            test.add(0)
            ties += 1
        return ties

    @property
    def waiting(self) -> BlindPick | None:
        return None if self.is_decided else next((pick for pick in self.picks if pick.is_waiting), None)

    @property
    def last_by_a_person(self) -> BlindPick | None:
        """The one pick that can be undone. None just after an undo, or if the judge has picked since."""
        if self.waiting and self.waiting.at_most is not None:
            return None
        last = next((pick for pick in reversed(self.counted) if pick.is_disputed), None)
        return last if last and last.by == "person" else None

    def undone(self, pick: BlindPick) -> BlindPick:
        """The pick, waiting again.

        Near the end of a test, whether it went on shows which answer was whose. Trying one side and then the other
        would be a second chance. So where any choice could have ended the test, the new pick may be no kinder to the
        candidate than the old one.
        """
        others = (pick.model_copy(update={"baseline": 1 - score, "candidate": score}) for score in (0, 0.5, 1))
        could_end = any(replace(self, picks=with_picks(self.picks, [other])).is_decided for other in others)
        at_most = pick.difference if could_end else 1 if pick.at_most is None else pick.at_most
        return pick.model_copy(update={"baseline": 0.5, "candidate": 0.5, "is_waiting": True, "at_most": at_most})


def with_picks(picks: Sequence[BlindPick], new: Sequence[BlindPick]) -> tuple[BlindPick, ...]:
    """Each new pick takes the place of the one on the same input, or else goes last."""
    return tuple({(pick.test, pick.side, pick.group): pick for pick in (*picks, *new)}.values())
