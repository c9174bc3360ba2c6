"""Takes edits out of a candidate: those that harm, and from a finalist all that contribute nothing."""

from collections.abc import Sequence
from contextlib import suppress

from agent_self_improvement.contracts.cases import Case
from agent_self_improvement.contracts.components.optimizers import Candidate, Mutation, Search
from agent_self_improvement.contracts.errors import BudgetExhausted, InfrastructureError
from agent_self_improvement.contracts.evaluation import TOLERANCE
from agent_self_improvement.contracts.experiments import CHEAPER
from agent_self_improvement.experiments import statistics
from agent_self_improvement.experiments.paired_scores import PairedScores
from agent_self_improvement.experiments.successive_halving import CLEAR_LEAD
from agent_self_improvement.optimize.search.mutations import added_by

BATCH = statistics.fixes_needed(CLEAR_LEAD)
"""The fewest cases that can show that an edit is needed."""


async def without_harmful_edits(search: Search, child: Candidate) -> Candidate | None:
    """A new child of the same parent, without each edit whose removal mends more than it loses. None if none does."""
    edits, rest = added_by(child), child
    fixed = [child.results[key].case for key, gain in child.gains.items() if gain > TOLERANCE][:BATCH]
    broken = [child.results[key].case for key, gain in child.gains.items() if gain < -TOLERANCE][:BATCH]
    for edit in edits if fixed and broken else ():
        if sum(each in rest.mutations for each in edits) > 1 and (smaller := search.without(rest, [edit])):
            await search.compare(smaller, broken)
            if smaller.fixed:
                await search.compare(smaller, fixed)
            if smaller.fixed > smaller.broken:
                rest = smaller
    return search.merge(child.parents[0], rest) if rest is not child else None


class Cleanup:
    def __init__(self, search: Search, cases: Sequence[Case]) -> None:
        self._search = search
        self._cases = cases

    async def of(self, finalist: Candidate) -> Candidate:
        """Tries each round's edits together, and then singly.

        The last round goes first, as the budget may have cut its race short. Then the oldest go first, as later ones
        may replace them.
        """
        search, rounds = self._search, finalist.lineage
        groups = [(each, added_by(each)) for each in (rounds[-1], *rounds[:-1])]
        groups += [(each, [one]) for each, group in groups if len(group) > 1 for one in group]
        with suppress(BudgetExhausted, InfrastructureError):
            for done, (origin, group) in enumerate(groups):
                share = finalist.runs_within(search.calls_left, search.usd_left) / (len(groups) - done)
                finalist = await self._without(finalist, group, self._cases_for(origin, rounds, share)) or finalist
        return finalist

    async def _without(self, finalist: Candidate, group: Sequence[Mutation], cases: Sequence[Case]) -> Candidate | None:
        """The finalist without these mutations, if that is no worse and costs no more."""
        group = [each for each in group if each in finalist.mutations]
        if not 0 < len(group) < len(finalist.mutations) or not (smaller := self._search.without(finalist, group)):
            return None
        paired = PairedScores("learn", CLEAR_LEAD, len(cases))
        for start in range(0, len(cases), BATCH):
            await self._search.compare(smaller, cases[start : start + BATCH], paired.add)
            if statistics.e_value(-pair.difference for pair in paired.pairs) >= CLEAR_LEAD:
                return None
        return smaller if paired.pairs and paired.gain >= 0 and paired.cost_ratio < 1 / CHEAPER else None

    def _cases_for(self, origin: Candidate, rounds: Sequence[Candidate], share: float) -> list[Case]:
        """Every case that an edit has fixed or broken, and others up to a share of the budget.

        Those of the edit's own round come first, since a needed edit shows there at once.
        """
        changed = {key: it.results[key].case for it in (origin, *rounds) for key, gain in it.gains.items() if gain}
        others = [
            case for case in self._cases if case.id not in changed and any(case.id in it.results for it in rounds)
        ]
        return [*changed.values(), *others][: max(len(changed), int(min(share, len(changed) + len(others))))]
