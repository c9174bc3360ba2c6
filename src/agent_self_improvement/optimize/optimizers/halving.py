"""The default optimizer: two stages of successive halving.

The first compares the edits that cost nothing to draft. If one clearly leads, the second looks for one more edit to
add to it, among the runners-up and from the proposers that call a model.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import chain

from agent_self_improvement.contracts.cases import Case
from agent_self_improvement.contracts.errors import BudgetExhausted, InfrastructureError
from agent_self_improvement.contracts.optimizers import Candidate, Search
from agent_self_improvement.contracts.text import shorten
from agent_self_improvement.experiments.paired_scores import PairedScores
from agent_self_improvement.experiments.successive_halving import CLEAR_LEAD, ROUNDS, Arm, SuccessiveHalving

ROOM_TO_ADD = 0.1
"""There is no second stage if the leader's model fails a smaller share of cases than this."""
CASES_FOR_AN_ADDITION = 80
OUT_OF_BUDGET = (
    "The search used up its share of the budget. Run it again, or raise `max_calls=` or `max_usd=`. "
    "Results so far are reused at no cost."
)


class HalvingOptimizer:
    async def optimize(self, search: Search) -> Candidate | None:
        stages = _TwoStages(search)
        try:
            await stages.run()
        except BudgetExhausted:
            search.note(OUT_OF_BUDGET)
            return stages.choose_finalist()
        finalist = stages.choose_finalist()
        stages.reject_losers()
        return finalist


class _Stage:
    """The edits to one parent."""

    def __init__(self, search: Search, parent: Candidate, cases: Sequence[Case]) -> None:
        self.parent = parent
        self.halving = SuccessiveHalving(search, parent, cases, stops_for_futility=True)
        self.arms: list[Arm] = []
        self._search = search

    def enter(self, candidates: Iterable[Candidate | None]) -> None:
        self.arms += [Arm(candidate) for candidate in candidates if candidate]

    async def ask_proposers(self, *, costly: bool) -> None:
        for name, traits in self._search.proposers.items():
            if traits.is_costly == costly:
                self.enter(await self._search.propose(name, self.parent))

    async def run(self) -> None:
        """Runs the candidates that have not run yet."""
        if new := [arm for arm in self.arms if not (arm.reached or arm.error)]:
            await self.halving.run(new)

    @property
    def ranked(self) -> list[Arm]:
        """A clear winner stops early, so the round that a candidate reached counts only among the others."""
        scored = (arm for arm in self.arms if arm.paired.pairs and not arm.error)
        return sorted(scored, key=lambda arm: (not arm.paired.test.won, -arm.reached, arm.rank))

    @property
    def clear_leader(self) -> Arm | None:
        return next((arm for arm in self.ranked[:1] if arm.paired.test.e_value >= CLEAR_LEAD), None)


class _TwoStages:
    """One search. Its state is kept here, so that a finalist can be chosen whenever the budget runs out."""

    def __init__(self, search: Search) -> None:
        self._search = search
        self._first = _Stage(search, search.baseline, search.cases)
        self._second: _Stage | None = None

    async def run(self) -> None:
        first, diagnosis = self._first, await self._search.diagnose()
        await first.ask_proposers(costly=False)
        with suppress(InfrastructureError):  # `choose_finalist` raises it if no later candidate can be scored either.
            await first.run()
        if leader := first.clear_leader:
            await self._build_on(leader)
        elif diagnosis.causes or not diagnosis.cases:
            await first.ask_proposers(costly=True)
            await first.run()
        if self._search.margin and first.arms and not any(arm.reached for arm in first.arms):
            await first.halving.advance(first.arms, ROUNDS[0])  # Nothing can be better, but something may be cheaper.

    async def _build_on(self, leader: Arm) -> None:
        search, parent = self._search, leader.candidate
        evaluations = [result.evaluation for result in parent.results.values()]
        if sum(each.missed and each.usage.calls > 0 for each in evaluations) < ROOM_TO_ADD * len(evaluations):
            return
        unseen = [case for case in search.cases if case.id not in parent.submission.studied]
        self._second = second = _Stage(search, parent, unseen[:CASES_FOR_AN_ADDITION])
        second.enter(search.merge(parent, arm.candidate) for arm in self._first.ranked[1:] if _complements(arm, leader))
        with suppress(InfrastructureError):  # The leader is still a finalist.
            await second.ask_proposers(costly=True)
            await second.run()

    def choose_finalist(self) -> Candidate | None:
        ranked = self._first.ranked
        errors = {arm: arm.error for stage in self._stages for arm in stage.arms if arm.error}
        if errors and not any(arm.paired.answers_differ for arm in ranked):
            raise next(iter(errors.values()))  # No change that did anything could be scored.
        for arm, error in errors.items():
            cause = shorten(arm.paired.errors[-1] if arm.paired.errors else str(error), 200)
            self._search.note(f"Dropped for errors: {arm.candidate.submission.rationale} {cause}")
        if self._second:
            addition = self._second.clear_leader
            return addition.candidate if addition else self._second.parent
        better = (arm.candidate for arm in ranked if _may_be_better(arm.paired))
        cheaper = (arm.candidate for arm in ranked if self._is_cheaper(arm.paired))
        return next(chain(better, cheaper), None)

    def reject_losers(self) -> None:
        for arm in (arm for stage in self._stages for arm in stage.ranked):
            if arm.lost_to_parent and not (_may_be_better(arm.paired) or self._is_cheaper(arm.paired)):
                self._search.reject(arm.candidate)

    @property
    def _stages(self) -> list[_Stage]:
        return [self._first, self._second] if self._second else [self._first]

    def _is_cheaper(self, paired: PairedScores) -> bool:
        margin = self._search.margin
        return bool(margin) and paired.gain > -margin / 2 and paired.comparison().is_cheaper


def _may_be_better(paired: PairedScores) -> bool:
    """A tie counts under a judge: a weak one calls everything a tie, and a person may still see a difference."""
    return paired.test.e_value > 1 or (paired.by == "judge" and paired.answers_differ and paired.gain >= 0)


def _complements(other: Arm, leader: Arm) -> bool:
    """Whether it helps by itself, changes other artifacts, and beats the leader on some case."""
    is_apart = set(other.candidate.parts).isdisjoint(leader.candidate.parts)
    return is_apart and other.paired.gain > 0 and any(lead > 0 for lead in other.leads_over(leader))
