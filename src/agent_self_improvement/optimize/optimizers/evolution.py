"""The default optimizer: it keeps changing its best candidates until the gains or the budget end.

A candidate takes the lead only by beating the leader. Others that beat their own parent stay in the pool, where
they are merged into the leader, or become parents when the leader is stuck.
"""

import random
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

from agent_self_improvement.contracts.components.optimizers import SHARE_OF_A_STAGE, Candidate, Search
from agent_self_improvement.contracts.errors import BudgetExhausted, InfrastructureError
from agent_self_improvement.contracts.evaluation import TOLERANCE
from agent_self_improvement.contracts.improvement import ProposerTraits
from agent_self_improvement.experiments.successive_halving import ENOUGH_TO_SETTLE, ROUNDS, SuccessiveHalving
from agent_self_improvement.optimize.optimizers.cleanup import Cleanup, without_harmful_edits
from agent_self_improvement.optimize.optimizers.races import Races

PATIENCE = 3
"""The search ends after this many rounds in a row without a new leader."""
RACES_IN_A_BUDGET = 8
OUT_OF_BUDGET = (
    "The search used up its share of the budget. Run it again, or raise `max_calls=` or `max_usd=`. "
    "The model's replies so far are reused at no cost, and with `resume=True` so are your own code's results."
)


class EvolutionOptimizer:
    async def optimize(self, search: Search) -> Candidate | None:
        # Read before anything is spent, so that a resumed search repeats itself.
        budget = search.calls_left, search.usd_left
        await search.diagnose()
        runs = search.baseline.runs_within(*budget)
        size = max(ROUNDS[0], min(ROUNDS[1], runs * SHARE_OF_A_STAGE), runs / RACES_IN_A_BUDGET)
        races = Races(search, search.cases[: int(min(size, ROUNDS[-1]))])
        evolution = _Evolution(search, races)
        is_finished = False
        try:
            await evolution.run(has_few_races=runs < RACES_IN_A_BUDGET * len(races.cases))
            is_finished = True
        except BudgetExhausted:
            search.note(OUT_OF_BUDGET)
        races.report_errors()
        # A leader that the budget cut short may yet show a gain. The proof guards against luck.
        if races.may_show_a_gain(evolution.leader) or (evolution.leader.mutations and not is_finished):
            finalist: Candidate | None = await Cleanup(search, races.cases).of(evolution.leader)
        else:
            finalist = races.cheaper()
        if is_finished:  # Last of all: a resumed search that knew of these losses would take another path, and pay.
            races.reject_losers()
        return finalist


class _Evolution:
    def __init__(self, search: Search, races: Races) -> None:
        self.leader = search.baseline
        self._search = search
        self._races = races
        self._pool: list[Candidate] = []
        self._unmerged: list[Candidate] = []
        self._random = random.Random(0)

    async def run(self, *, has_few_races: bool) -> None:
        if has_few_races and await self._has_failures():
            # The first race may be the only one, so every proposer has a place in it, the writer too.
            await self._try(self.leader, self._proposers(lambda it: not it.adds_calls), most_each=1)
        else:
            await self._try(self.leader, self._proposers(lambda it: not it.is_costly))
        idle = 0
        while idle < PATIENCE and await self._has_failures():
            before = self.leader
            for name in self._proposers(lambda it: it.is_costly and not it.adds_calls):
                if self.leader is before or await self._has_failures():
                    await self._try(self._choose_parent() if idle and self.leader is before else self.leader, [name])
            if self.leader is before:
                await self._try(self.leader, self._proposers(lambda it: it.adds_calls or not it.is_costly))
            idle = idle + 1 if self.leader is before else 0
        await self._races.measure_ties()

    def _proposers(self, is_wanted: Callable[[ProposerTraits], bool]) -> list[str]:
        return [name for name, traits in self._search.proposers.items() if is_wanted(traits)]

    async def _try(self, parent: Candidate, proposers: Iterable[str], most_each: int | None = None) -> None:
        """Races the proposers' edits to a parent, and then merges into the leader whatever wins elsewhere."""
        search = self._search
        with search.keeping_back(SHARE_OF_A_STAGE if self.leader.mutations else 0):
            if self.leader.mutations and self.leader.runs_within(search.calls_left, search.usd_left) < ROUNDS[0]:
                raise BudgetExhausted  # The writer is not paid for edits that could not be tried.
            offers = [await search.propose(name, parent, new_only=True) for name in proposers]
        await self._race(parent, [child for offer in offers for child in offer[:most_each]])
        while self._unmerged:
            other = self._unmerged.pop(0)
            if _wins(other, self.leader) and (merged := search.merge(self.leader, other)):
                await self._race(self.leader, [merged])

    async def _race(self, parent: Candidate, children: Sequence[Candidate]) -> None:
        try:
            await self._race_up_to_the_cleanup(parent, children)
        except BudgetExhausted:
            if parent is self.leader:
                self.leader = self._races.best_so_far(children) or parent
            raise
        winners = self._races.winners(children)
        self._pool += winners
        if winners and parent is self.leader:
            self.leader = winners.pop(0)
        self._unmerged += winners
        for child in children:
            if child not in self._pool and (rest := await self._salvage(child)):
                await self._race(parent, [rest])

    async def _salvage(self, loser: Candidate) -> Candidate | None:
        """One harmful edit must not sink the good ones that came with it."""
        with suppress(BudgetExhausted, InfrastructureError), self._search.keeping_back(SHARE_OF_A_STAGE):
            return await without_harmful_edits(self._search, loser)
        return None

    async def _race_up_to_the_cleanup(self, parent: Candidate, children: Sequence[Candidate]) -> None:
        """The race gets the cleanup's share too, if the candidate that is ahead by then has nothing to clean up."""
        if _needs_a_cleanup(self.leader, *children):
            try:
                with self._search.keeping_back(SHARE_OF_A_STAGE):
                    await self._races.run(parent, children)
                    return
            except BudgetExhausted:
                if _needs_a_cleanup(self.leader, self._races.best_so_far(children) or parent):
                    raise
        await self._races.run(parent, children)

    def _choose_parent(self) -> Candidate:
        """Draws from the leader and the other branches, by the number of cases on which each is better."""
        branches = [each for each in self._pool if each not in self.leader.lineage]
        weights = [1 + max((_wins(self.leader, each) for each in branches), default=0)]
        weights += [_wins(each, self.leader) for each in branches]
        return self._random.choices([self.leader, *branches], weights)[0]

    async def _has_failures(self) -> bool:
        """Where only a judge can compare answers, any answer could be better."""
        cases = self._races.cases[:ENOUGH_TO_SETTLE]
        if any(case.is_open for case in cases):
            return True
        with suppress(InfrastructureError):
            await SuccessiveHalving(self._search, self.leader, cases).survey()
            if len(cases) < ENOUGH_TO_SETTLE and not _has_missed(self.leader):  # So few often hold no failure.
                await self._search.workbench(self.leader).failures(1)
        return _has_missed(self.leader)


def _needs_a_cleanup(*candidates: Candidate) -> bool:
    return any(len(each.mutations) > 1 for each in candidates)


def _has_missed(candidate: Candidate) -> bool:
    return any(result.evaluation.missed for result in candidate.results.values())


def _wins(candidate: Candidate, other: Candidate) -> int:
    """The number of cases on which it scores higher."""
    theirs = other.scores
    return sum(score > theirs.get(case_id, 1) + TOLERANCE for case_id, score in candidate.scores.items())
