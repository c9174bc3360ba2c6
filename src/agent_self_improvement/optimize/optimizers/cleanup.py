"""Takes out of a finalist each edit that contributes nothing, and so measures those that stay."""

from collections.abc import Sequence
from contextlib import suppress

from agent_self_improvement.contracts.cases import Case
from agent_self_improvement.contracts.components.optimizers import Candidate, Mutation, Search
from agent_self_improvement.contracts.errors import BudgetExhausted, InfrastructureError
from agent_self_improvement.contracts.experiments import CHEAPER
from agent_self_improvement.experiments import statistics
from agent_self_improvement.experiments.paired_scores import PairedScores
from agent_self_improvement.experiments.successive_halving import CLEAR_LEAD, ROUNDS
from agent_self_improvement.optimize.mutations import added_by


class Cleanup:
    def __init__(self, search: Search, cases: Sequence[Case]) -> None:
        self._search = search
        self._cases = cases

    async def of(self, finalist: Candidate) -> Candidate:
        """Tries each round's edits together, and then singly. The oldest go first, as later ones may replace them."""
        cases, steps = self._telling_first(finalist), [*map(added_by, finalist.lineage)]
        singles = [[each] for step in steps if len(step) > 1 for each in step]
        with suppress(BudgetExhausted, InfrastructureError):
            for group in (*steps, *singles):
                finalist = await self._without(finalist, group, cases) or finalist
        return finalist

    async def _without(self, finalist: Candidate, group: Sequence[Mutation], cases: Sequence[Case]) -> Candidate | None:
        """The finalist without these mutations, if that is no worse and costs no more."""
        group = [each for each in group if each in finalist.mutations]
        if not 0 < len(group) < len(finalist.mutations) or not (smaller := self._search.without(finalist, group)):
            return None
        paired = PairedScores("learn", CLEAR_LEAD, len(cases))
        for start in range(0, len(cases), ROUNDS[0]):
            await self._search.compare(smaller, cases[start : start + ROUNDS[0]], paired.add)
            if statistics.e_value(-pair.difference for pair in paired.pairs) >= CLEAR_LEAD:
                return None
        return smaller if paired.pairs and paired.gain >= 0 and paired.cost_ratio < 1 / CHEAPER else None

    def _telling_first(self, finalist: Candidate) -> list[Case]:
        """The cases that an edit has fixed or broken come first, since a needed edit shows there at once."""
        changed = [each.results[case_id].case for each in finalist.lineage for case_id, it in each.gains.items() if it]
        scored = [case for case in self._cases if case.id in finalist.results]
        return [*{case.id: case for case in (*changed, *scored)}.values()]
