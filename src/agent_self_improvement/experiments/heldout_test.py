"""The held-out test: whether it can be won, running it, and what its result means."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from agent_self_improvement.contracts.artifacts import Blueprint
from agent_self_improvement.contracts.cases import Case
from agent_self_improvement.contracts.errors import BudgetExhausted
from agent_self_improvement.contracts.experiments import Comparison, Conclusion, Experiment
from agent_self_improvement.contracts.jobs import Job
from agent_self_improvement.contracts.settings import EvidenceSettings
from agent_self_improvement.evals.evaluator import Evaluator
from agent_self_improvement.experiments import statistics
from agent_self_improvement.experiments.alpha_budget import AlphaBudget
from agent_self_improvement.experiments.paired_scores import PairedScores, require_working

# An observed gain is usually flattering, and meeting the bar on average means missing it half the time.
MARGIN_ON_CASES_NEEDED = 1.5


@dataclass(frozen=True)
class HeldoutTest:
    evaluator: Evaluator
    alpha_budget: AlphaBudget
    settings: EvidenceSettings

    @property
    def next_attempt(self) -> int:
        return self.alpha_budget.next_attempt()

    def has_started(self, experiment: Experiment) -> bool:
        return self.alpha_budget.find(experiment.id) is not None

    def can_be_won(self, experiment: Experiment, headroom: Sequence[float], cases: int) -> bool:
        """Whether a flawless candidate would reach the bar, if it could gain `headroom` on cases like these."""
        if self.has_started(experiment):
            return True
        return statistics.expected_e_value(headroom, cases) >= statistics.threshold(self.next_attempt)

    def can_show_no_worse(self, cases: int) -> bool:
        """Whether a candidate that answered just as the baseline does would reach the bar."""
        margin, goal = self.settings.margin, statistics.threshold(self.next_attempt)
        return statistics.e_value_of_counts({0: cases}, -margin) >= goal

    def more_cases(self, comparison: Comparison, heldout: int) -> int | None:
        """How many more cases would likely prove a gain like this one. None when no allowed number would."""
        needed = statistics.cases_needed(comparison.differences, statistics.threshold(self.next_attempt))
        if needed is None or needed > self.settings.heldout_max:
            return None
        missing = max(needed * MARGIN_ON_CASES_NEEDED - heldout, heldout / 4) / self.settings.heldout_share
        return 5 * math.ceil(missing / 5)

    async def prove(
        self, experiment: Experiment, baseline: Blueprint, candidate: Blueprint, cases: list[Case], job: Job
    ) -> Experiment:
        least_calls = 2 * statistics.fixes_needed(statistics.threshold(self.next_attempt))
        if not self.has_started(experiment) and job.budget.calls_left < least_calls:
            raise BudgetExhausted(f"A proof takes at least {least_calls} more calls.")
        look = self.alpha_budget.open(experiment.id)
        paired = PairedScores("heldout", statistics.threshold(look.attempt), len(cases), margin=experiment.margin)
        job.progress.stage("Testing on held-out cases", len(cases))
        async with self.evaluator.compare(baseline, candidate, cases, job) as pairs:
            async for pair in pairs:
                paired.add(pair)
                if paired.cautious.won or paired.test.hopeless:
                    break
        require_working(paired.errors, len(paired.pairs), final=True)
        if paired.cautious.won:
            self.alpha_budget.mark_won(look)
        comparison = paired.comparison()
        tested = experiment.model_copy(update={"heldout": comparison, "attempt": look.attempt})
        if experiment.margin:
            claim = f"no more than {experiment.margin * 100:g} points worse than version {baseline.number}"
            if paired.cautious.won:
                return tested.concluded("proven", "proven_cheaper", f"Proven cheaper, and {claim}: {comparison}.")
            conclusion: Conclusion = "no_gain" if paired.test.hopeless else "promising"
            return tested.concluded(
                conclusion, "cheaper_unproven", f"It is cheaper, but not proven to be {claim}: {comparison}."
            )
        if paired.cautious.won:
            return tested.concluded("proven", "proven", f"Proven: {comparison}.")
        if paired.test.won:
            explanation = f"Not proven: {comparison}. The cases that ended in errors could cancel that gain."
            return tested.concluded("promising", "too_many_errors", explanation)
        if comparison.evidence > 1:
            more = self.more_cases(comparison, len(cases))
            return tested.concluded("promising", "not_proven", f"Not proven: {comparison}.", more_cases=more)
        return tested.without_gain(comparison)
