"""Compares candidates with the baseline on learn cases, in growing rounds, dropping losers early."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from agent_self_improvement.contracts.artifacts import Blueprint
from agent_self_improvement.contracts.cases import Case
from agent_self_improvement.contracts.errors import MachineryError
from agent_self_improvement.contracts.improvement import Submission
from agent_self_improvement.contracts.jobs import Job
from agent_self_improvement.contracts.text import counted
from agent_self_improvement.core.evaluator import Evaluator
from agent_self_improvement.core.tally import Tally, require_working

ROUNDS = (10, 20, 40, 80, 160, 320)
CLEAR_WIN = 10.0
"""The wealth on learn cases that earns a try on held-out ones: six cases fixed and none broken."""
WORTH_OF_BEING_FREE = 0.05
CLEAR_LEAD, ENOUGH_TO_RANK = 4.0, 40
"""The worse half is dropped each round once the leader has this wealth, or this many cases have been seen."""


@dataclass
class Entrant:
    submission: Submission
    blueprint: Blueprint
    tally: Tally
    reached: int = 0
    fault: MachineryError | None = None

    @classmethod
    def of(cls, submission: Submission, blueprint: Blueprint, goal: float = CLEAR_WIN, margin: float = 0) -> "Entrant":
        return cls(submission, blueprint, Tally("learn", goal, ROUNDS[-1], margin=margin))

    @property
    def rank(self) -> tuple[bool, float, float]:
        """Lower is better. A few cases cannot tell close gains apart, and they do tell costs."""
        tally = self.tally
        return not tally.test.won, WORTH_OF_BEING_FREE * min(tally.token_ratio, 1) - tally.gain, tally.token_ratio


@dataclass(frozen=True)
class Race:
    """Results gather in the entrants' tallies, so they are there even if the budget runs out."""

    evaluator: Evaluator
    baseline: Blueprint
    cases: Sequence[Case]
    job: Job

    async def run(self, entrants: list[Entrant], *, even_if_flawless: bool = False) -> None:
        """Nothing can beat a baseline on cases that it gets right, but something cheaper can match it."""
        for size in self._rounds:
            if not (even_if_flawless or await self._baseline_has_misses(size)):
                continue
            await self.advance(entrants, size)
            entrants = sorted((e for e in entrants if not (e.fault or e.tally.test.hopeless)), key=lambda e: e.rank)
            if entrants and (entrants[0].tally.test.wealth >= CLEAR_LEAD or size >= ENOUGH_TO_RANK):
                entrants = entrants[: math.ceil(len(entrants) / 2)]
            if not entrants or (len(entrants) == 1 and entrants[0].tally.test.won):
                return

    async def finds_misses(self) -> bool:
        for size in self._rounds:
            if await self._baseline_has_misses(size):
                return True
        return False

    async def advance(self, entrants: list[Entrant], size: int) -> None:
        """Takes each entrant through the first `size` cases, but for those that its author studied."""
        batches = [
            [case for case in self.cases[entrant.reached : size] if case.id not in entrant.submission.studied]
            for entrant in entrants
        ]
        self.job.progress.stage(f"Trying {counted(len(entrants), 'candidate')} on learn cases", sum(map(len, batches)))
        for entrant, batch in zip(entrants, batches, strict=True):
            try:
                await self._take_through(entrant, batch)
                entrant.reached = max(entrant.reached, size)
            except MachineryError as fault:
                entrant.fault = fault
        faults = [entrant.fault for entrant in entrants if entrant.fault]
        if len(faults) == len(entrants):
            raise faults[0]

    async def _take_through(self, entrant: Entrant, batch: list[Case]) -> None:
        async with self.evaluator.duels(self.baseline, entrant.blueprint, batch, self.job) as duels:
            async for duel in duels:
                entrant.tally.add(duel)
        require_working(entrant.tally.errors, len(entrant.tally.pairs), final=True)

    @property
    def _rounds(self) -> list[int]:
        return sorted({min(size, len(self.cases)) for size in ROUNDS})

    async def _baseline_has_misses(self, size: int) -> bool:
        if any(case.is_open for case in self.cases[:size]):
            return True  # Any answer to an open case could be bettered.
        self.job.progress.stage(f"Scoring the active version on {size} learn cases", size)
        results = await self.evaluator.grade_all(self.baseline, self.cases[:size], self.job)
        errors = [graded.evaluation.error for graded in results if graded.evaluation.error]
        require_working(errors, len(results) - len(errors), final=len(errors) == len(results))
        return any(graded.evaluation.missed for graded in results)
