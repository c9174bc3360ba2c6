"""Successive halving: compares candidates with their parent on more cases each round, and drops the worse half."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from agent_self_improvement.contracts.cases import Case
from agent_self_improvement.contracts.components.optimizers import Candidate, CandidateScorer
from agent_self_improvement.contracts.errors import InfrastructureError
from agent_self_improvement.contracts.evaluation import CaseResult
from agent_self_improvement.experiments import statistics
from agent_self_improvement.experiments.paired_scores import PairedScores, require_working

ROUNDS = (10, 20, 40, 80, 160, 320)
CLEAR_WIN = 10.0
"""The e-value on learn cases that earns a held-out test: six cases fixed and none broken."""
COST_WEIGHT = 0.05
"""In a ranking, a candidate that costs nothing is worth this much gain."""
CLEAR_LEAD, ENOUGH_TO_RANK = 4.0, 40
"""The worse half is dropped each round once the leader has this e-value, or this many cases have been seen."""
ENOUGH_TO_SETTLE = 80
"""Until this many cases, another proposer's best candidate stays in unless the leader clearly beats it."""
ENOUGH_FAILURES = 4


class Arm:
    """A candidate's progress through the rounds."""

    def __init__(self, candidate: Candidate, goal: float = CLEAR_WIN, margin: float = 0) -> None:
        self.candidate = candidate
        self.paired = PairedScores("learn", goal, ROUNDS[-1], margin=margin)
        self.reached = 0
        """The size of the last round that it finished."""
        self.error: InfrastructureError | None = None
        self.lost_to_parent = False

    @property
    def rank(self) -> tuple[bool, float, float]:
        """Lower is better. Cost counts, because a few cases measure it well and cannot tell close gains apart."""
        paired = self.paired
        return not paired.test.won, COST_WEIGHT * min(paired.cost_ratio, 1) - paired.gain, paired.cost_ratio

    @property
    def price(self) -> float:
        """The gain that it needs to be worth the calls that it adds to each answer."""
        return COST_WEIGHT * max(self.paired.calls_ratio - 1, 0)

    def leads_over(self, other: "Arm") -> list[float]:
        """Its score minus the other's, on each case that both have run on."""
        theirs = {pair.case_id: pair.candidate for pair in other.paired.pairs}
        return [pair.candidate - theirs[pair.case_id] for pair in self.paired.pairs if pair.case_id in theirs]


@dataclass(frozen=True)
class SuccessiveHalving:
    scorer: CandidateScorer
    parent: Candidate
    cases: Sequence[Case]
    stops_for_futility: bool = False
    """Drops a candidate as soon as more cases are unlikely to show a gain, without waiting to be sure."""

    async def run(self, arms: list[Arm], *, even_if_flawless: bool = False) -> None:
        """Skips rounds in which the parent gets every case right, unless a tie is enough (`even_if_flawless`)."""
        for size in self._rounds:
            if not (even_if_flawless or await self._parent_has_misses(size)):
                continue
            await self.advance(arms, size)
            for arm in arms:
                differences = [pair.difference for pair in arm.paired.pairs]
                is_futile = self.stops_for_futility and statistics.is_futile(differences, arm.price)
                arm.lost_to_parent = arm.paired.test.hopeless or is_futile
            arms = _survivors([arm for arm in arms if not (arm.error or arm.lost_to_parent)], size)
            if not arms or (len(arms) == 1 and arms[0].paired.test.won):
                return

    async def survey(self) -> list[CaseResult]:
        """The parent's results on enough cases to say why it fails. The rounds would pay for most of them anyway."""
        results: list[CaseResult] = []
        for size in self._rounds:
            if any(case.is_open for case in self.cases[:size]):
                return []
            results = await self._parent_results(size)
            if sum(result.evaluation.missed for result in results) >= (ENOUGH_FAILURES if size < ENOUGH_TO_RANK else 1):
                break
        return results

    async def advance(self, arms: list[Arm], size: int) -> None:
        """Runs each candidate on the first `size` cases, except those that its author saw."""
        for arm in arms:
            batch = [case for case in self.cases[arm.reached : size] if case.id not in arm.candidate.submission.studied]
            try:
                await self.scorer.compare(arm.candidate, batch, arm.paired.add)
                require_working(arm.paired.errors, len(arm.paired.pairs), final=True)
                arm.reached = max(arm.reached, size)
            except InfrastructureError as error:
                arm.error = error
        errors = [arm.error for arm in arms if arm.error]
        if len(errors) == len(arms):
            raise errors[0]

    @property
    def _rounds(self) -> list[int]:
        return sorted({min(size, len(self.cases)) for size in ROUNDS})

    async def _parent_has_misses(self, size: int) -> bool:
        if any(case.is_open for case in self.cases[:size]):
            return True  # Any answer to an open case could be improved on.
        return any(result.evaluation.missed for result in await self._parent_results(size))

    async def _parent_results(self, size: int) -> list[CaseResult]:
        results = await self.scorer.evaluate(self.parent, self.cases[:size])
        errors = [result.evaluation.error for result in results if result.evaluation.error]
        require_working(errors, len(results) - len(errors), final=len(errors) == len(results))
        return results


def _survivors(arms: list[Arm], size: int) -> list[Arm]:
    ranked = sorted(arms, key=lambda arm: arm.rank)
    if not ranked or (ranked[0].paired.test.e_value < CLEAR_LEAD and size < ENOUGH_TO_RANK):
        return ranked
    leader, kept = ranked[0], math.ceil(len(ranked) / 2)
    for place, rival in enumerate(ranked):
        if rival.candidate.submission.author != leader.candidate.submission.author:
            leads = leader.leads_over(rival)
            is_open = size < ENOUGH_TO_SETTLE and any(leads) and statistics.e_value(leads) < CLEAR_LEAD
            return [*ranked[:kept], rival] if place >= kept and is_open else ranked[:kept]
    return ranked[:kept]
