"""Compares children with their parent: first on a few cases that it fails, and then by successive halving."""

from collections.abc import Sequence
from contextlib import suppress

from agent_self_improvement.contracts.cases import Case
from agent_self_improvement.contracts.components.optimizers import Candidate, Search
from agent_self_improvement.contracts.errors import InfrastructureError
from agent_self_improvement.experiments.paired_scores import PairedScores
from agent_self_improvement.experiments.successive_halving import ROUNDS, Arm, SuccessiveHalving
from agent_self_improvement.text.formatting import shorten

FAILURES_TO_SCREEN_ON = 8
VERSIONS_IN_A_RACE = 4
"""With the parent. That many, on all of a race's cases, take half of the budget."""


class Races:
    """Every race of one search. All start on the same cases, so that a parent's results are paid for once."""

    def __init__(self, search: Search, cases: Sequence[Case]) -> None:
        self.cases = cases
        self._is_short = len(cases) < min(ROUNDS[1], len(search.cases))
        """The budget pays for so few cases that every child is screened, and no loss is remembered."""
        self._search = search
        self._arms: dict[Candidate, Arm] = {}

    async def run(self, parent: Candidate, children: Sequence[Candidate]) -> None:
        self._arms |= {child: Arm(child) for child in children}
        arms = [self._arms[child] for child in children if await self._passes_screening(child)]
        if arms:
            with suppress(InfrastructureError):  # It is in each arm, for `report_errors`.
                race = SuccessiveHalving(self._search, parent, self._cases_for(arms), stops_for_futility=True)
                await race.run(arms)
                # No race is run where the parent is flawless. A fix for other cases must still prove harmless.
                if fixes := [arm for arm in arms if arm.candidate.fixed and not (arm.reached or arm.error)]:
                    await race.advance(fixes, ROUNDS[1])

    async def measure_ties(self) -> None:
        """Where the baseline is flawless no race is run, as nothing can be better. But something may be cheaper."""
        if self._search.margin and (arms := self._on_the_baseline) and not any(arm.reached for arm in arms):
            await SuccessiveHalving(self._search, self._search.baseline, self.cases).advance(arms, ROUNDS[0])

    def winners(self, children: Sequence[Candidate]) -> list[Candidate]:
        """Each author's best child that helps, the best first."""
        best: dict[str, Candidate] = {}
        for arm in _ranked([self._arms[child] for child in children]):
            if _may_be_better(arm) or _is_a_harmless_fix(arm):
                best.setdefault(arm.candidate.submission.author, arm.candidate)
        return [*best.values()]

    def best_so_far(self, children: Sequence[Candidate]) -> Candidate | None:
        """Of a race that the budget ended. Every case counts, even those that a child was only screened on."""
        arms = (self._arms[child] for child in children if child.fixed > child.broken)
        ahead = (arm.candidate for arm in arms if not (arm.error or arm.lost_to_parent or arm.price))
        return max((*self.winners(children), *ahead), key=lambda it: it.fixed - it.broken, default=None)

    def may_show_a_gain(self, candidate: Candidate) -> bool:
        """On cases that no author studied, in a race or beyond it. Without that, the pipeline would only reject it."""
        lineage = candidate.lineage
        seen = {case_id for each in lineage for case_id in (*each.results, *each.submission.studied)}
        has_cases_left = any(case.id not in seen for case in self._search.cases)
        return any(has_cases_left or _may_be_better(self._arms[each]) for each in lineage)

    def cheaper(self) -> Candidate | None:
        return next((arm.candidate for arm in _ranked(self._on_the_baseline) if self._is_cheaper(arm.paired)), None)

    def reject_losers(self) -> None:
        for arm in self._arms.values() if not self._is_short else ():
            is_useful = _may_be_better(arm) or _is_a_harmless_fix(arm) or self._is_cheaper(arm.paired)
            if arm.lost_to_parent and not is_useful:
                self._search.reject(arm.candidate)

    def report_errors(self) -> None:
        """Raises if no change that did anything could be scored."""
        errors = {arm: arm.error for arm in self._arms.values() if arm.error}
        if errors and not any(arm.paired.answers_differ for arm in _ranked([*self._arms.values()])):
            raise next(iter(errors.values()))
        for arm, error in errors.items():
            cause = shorten(arm.paired.errors[-1] if arm.paired.errors else str(error), 200)
            self._search.note(f"Dropped for errors: {arm.candidate.submission.rationale} {cause}")

    def _cases_for(self, arms: Sequence[Arm]) -> Sequence[Case]:
        """Where the budget sets a race's size, more candidates get fewer cases, or the writer would have no turn."""
        if len(self.cases) == min(len(self._search.cases), ROUNDS[-1]):
            return self.cases
        return self.cases[: max(ROUNDS[0], len(self.cases) * VERSIONS_IN_A_RACE // (len(arms) + 1))]

    async def _passes_screening(self, child: Candidate) -> bool:
        """It must fix one of its parent's failures. A free edit to the baseline is exempt, as it may win on cost."""
        parent, edit = child.parents[0], child.submission
        traits = self._search.proposers.get(edit.author)
        if not (parent.parents or self._is_short) and traits and not traits.is_costly:
            return True
        cited = {ref.id for refs in edit.sources.values() for ref in refs}
        if edit.studied and any(case.is_open and case.id in cited for case in self._search.cases):
            return True  # It was written for answers that only a judge can compare.
        failures = [it.case for it in parent.results.values() if it.evaluation.missed and not it.case.is_open]
        failures.sort(key=lambda case: (case.id not in cited, case.id not in edit.studied))
        await self._search.compare(child, batch := failures[:FAILURES_TO_SCREEN_ON])
        self._arms[child].lost_to_parent = 0 < len(batch) == len(child.gains) and not child.fixed
        return not self._arms[child].lost_to_parent

    @property
    def _on_the_baseline(self) -> list[Arm]:
        return [arm for child, arm in self._arms.items() if len(child.lineage) == 1]

    def _is_cheaper(self, paired: PairedScores) -> bool:
        margin = self._search.margin
        return bool(margin and paired.pairs) and paired.gain > -margin / 2 and paired.comparison().is_cheaper


def _ranked(arms: Sequence[Arm]) -> list[Arm]:
    """A clear winner stops early, so the round that a candidate reached counts only among the others."""
    scored = (arm for arm in arms if arm.paired.pairs and not arm.error)
    return sorted(scored, key=lambda arm: (not arm.paired.test.won, -arm.reached, arm.rank))


def _may_be_better(arm: Arm) -> bool:
    """A tie counts under a judge: a weak one calls everything a tie, and a person may still see a difference."""
    paired = arm.paired
    is_tied = paired.by == "judge" and paired.answers_differ and paired.gain >= 0 and len(arm.candidate.lineage) == 1
    return is_tied or (paired.test.e_value > 1 and paired.gain > arm.price)


def _is_a_harmless_fix(arm: Arm) -> bool:
    """It fixes a failure that its author studied, and breaks nothing. Rare faults show no more than that."""
    candidate = arm.candidate
    return bool(
        arm.reached and candidate.submission.studied and candidate.fixed and not (candidate.broken or arm.price)
    )
