"""Compares candidates with the baseline on learn cases, in growing rounds, dropping losers early."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from agent_self_improvement.contracts.artifacts import Blueprint
from agent_self_improvement.contracts.budget import Budget, Usage
from agent_self_improvement.contracts.cases import Case
from agent_self_improvement.contracts.errors import InfrastructureError
from agent_self_improvement.contracts.evaluation import CaseResult
from agent_self_improvement.contracts.improvement import Submission
from agent_self_improvement.contracts.jobs import Job
from agent_self_improvement.contracts.text import counted
from agent_self_improvement.evals.evaluator import Evaluator
from agent_self_improvement.experiments import statistics
from agent_self_improvement.experiments.paired_scores import PairedScores, require_working

ROUNDS = (10, 20, 40, 80, 160, 320)
CLEAR_WIN = 10.0
"""The wealth on learn cases that earns a try on held-out ones: six cases fixed and none broken."""
WORTH_OF_BEING_FREE = 0.05
CLEAR_LEAD, ENOUGH_TO_RANK = 4.0, 40
"""The worse half is dropped each round once the leader has this wealth, or this many cases have been seen."""
ENOUGH_TO_SETTLE = 80
"""Until then, another proposer's best idea stays in unless the leader clearly beats it."""
ENOUGH_FAILURES = 4


@dataclass
class Entrant:
    submission: Submission
    blueprint: Blueprint
    tally: PairedScores
    reached: int = 0
    fault: InfrastructureError | None = None
    was_given_up: bool = False
    """It lost to the baseline, and not just to a rival."""
    usage: Usage = field(default_factory=Usage)
    results: list[CaseResult] = field(default_factory=list)

    @classmethod
    def of(cls, submission: Submission, blueprint: Blueprint, goal: float = CLEAR_WIN, margin: float = 0) -> "Entrant":
        return cls(submission, blueprint, PairedScores("learn", goal, ROUNDS[-1], margin=margin))

    @property
    def rank(self) -> tuple[bool, float, float]:
        """Lower is better. A few cases cannot tell close gains apart, and they do tell costs."""
        tally = self.tally
        return not tally.test.won, WORTH_OF_BEING_FREE * min(tally.cost_ratio, 1) - tally.gain, tally.cost_ratio

    def leads_over(self, other: "Entrant") -> list[float]:
        """On each case that both have met."""
        theirs = {pair.case_id: pair.candidate for pair in other.tally.pairs}
        return [pair.candidate - theirs[pair.case_id] for pair in self.tally.pairs if pair.case_id in theirs]


@dataclass(frozen=True)
class SuccessiveHalving:
    """Results gather in the entrants' tallies, so they are there even if the budget runs out."""

    evaluator: Evaluator
    baseline: Blueprint
    cases: Sequence[Case]
    job: Job
    gives_up: bool = False
    """Drops a candidate as soon as more cases are unlikely to show a gain, without waiting to be sure."""

    async def run(self, entrants: list[Entrant], *, even_if_flawless: bool = False) -> None:
        """Nothing can beat a baseline on cases that it gets right, but something cheaper can match it."""
        for size in self._rounds:
            if not (even_if_flawless or await self._baseline_has_misses(size)):
                continue
            await self.advance(entrants, size)
            for entrant in entrants:
                is_futile = self.gives_up and statistics.is_futile([p.difference for p in entrant.tally.pairs])
                entrant.was_given_up = entrant.tally.test.hopeless or is_futile
            entrants = _survivors([e for e in entrants if not (e.fault or e.was_given_up)], size)
            if not entrants or (len(entrants) == 1 and entrants[0].tally.test.won):
                return

    async def survey(self) -> list[CaseResult]:
        """The baseline's results on enough cases to say why it fails. The race would pay for most of them anyway."""
        results: list[CaseResult] = []
        for size in self._rounds:
            if any(case.is_open for case in self.cases[:size]):
                return []
            results = await self._baseline_results(size)
            if sum(graded.evaluation.missed for graded in results) >= (ENOUGH_FAILURES if size < ENOUGH_TO_RANK else 1):
                break
        return results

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
            except InfrastructureError as fault:
                entrant.fault = fault
        faults = [entrant.fault for entrant in entrants if entrant.fault]
        if len(faults) == len(entrants):
            raise faults[0]

    async def _take_through(self, entrant: Entrant, batch: list[Case]) -> None:
        job = replace(self.job, budget=Budget(parent=self.job.budget))
        try:
            async with self.evaluator.duels(self.baseline, entrant.blueprint, batch, job) as duels:
                async for duel in duels:
                    entrant.tally.add(duel)
                    entrant.results.append(duel[1])
        finally:
            entrant.usage += job.budget.spent
        require_working(entrant.tally.errors, len(entrant.tally.pairs), final=True)

    @property
    def _rounds(self) -> list[int]:
        return sorted({min(size, len(self.cases)) for size in ROUNDS})

    async def _baseline_has_misses(self, size: int) -> bool:
        if any(case.is_open for case in self.cases[:size]):
            return True  # Any answer to an open case could be bettered.
        return any(graded.evaluation.missed for graded in await self._baseline_results(size))

    async def _baseline_results(self, size: int) -> list[CaseResult]:
        self.job.progress.stage(f"Scoring the active version on {size} learn cases", size)
        results = await self.evaluator.grade_all(self.baseline, self.cases[:size], self.job)
        errors = [graded.evaluation.error for graded in results if graded.evaluation.error]
        require_working(errors, len(results) - len(errors), final=len(errors) == len(results))
        return results


def _survivors(entrants: list[Entrant], size: int) -> list[Entrant]:
    ranked = sorted(entrants, key=lambda entrant: entrant.rank)
    if not ranked or (ranked[0].tally.test.wealth < CLEAR_LEAD and size < ENOUGH_TO_RANK):
        return ranked
    leader, kept = ranked[0], math.ceil(len(ranked) / 2)
    for place, rival in enumerate(ranked):
        if rival.submission.author != leader.submission.author:
            leads = leader.leads_over(rival)
            is_open = size < ENOUGH_TO_SETTLE and any(leads) and statistics.wealth(leads) < CLEAR_LEAD
            return [*ranked[:kept], rival] if place >= kept and is_open else ranked[:kept]
    return ranked[:kept]
