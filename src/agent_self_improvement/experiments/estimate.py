"""Measures the size of a proven gain, on a fixed sample of held-out cases that the proof did not use.

A test stops on a lucky streak, and is reported only if it wins, so its own cases overstate the gain. They would still
do so as part of a larger sample.
"""

import math
from collections.abc import Sequence

from agent_self_improvement.contracts.artifacts import Blueprint
from agent_self_improvement.contracts.budget import Budget
from agent_self_improvement.contracts.cases import Case
from agent_self_improvement.contracts.errors import BudgetExhausted, InfrastructureError
from agent_self_improvement.contracts.experiments import Comparison, Experiment
from agent_self_improvement.contracts.jobs import Job
from agent_self_improvement.contracts.settings import EvidenceSettings
from agent_self_improvement.evals.dataset import Dataset
from agent_self_improvement.evals.evaluator import Evaluator
from agent_self_improvement.experiments.paired_scores import PairedScores

FEWEST_CASES = 20
SHARE_OF_BUDGET = 0.8
"""Cases differ in cost, and a sample that the budget cuts short is wasted."""
JUDGE_CALLS = 2


def unused(cases: Sequence[Case], proof: Comparison, dataset: Dataset) -> list[Case]:
    used = {pair.case_id for pair in proof.pairs}
    groups = {case.group for case in dataset.heldout if case.id in used}
    return [case for case in cases if case.group not in groups]


def size(proof: Comparison, most: int, settings: EvidenceSettings) -> int:
    """How many cases to measure on. It is 0 if they would be too few to say more than the proof did."""
    cases = min(most, settings.estimate_cases)
    return cases if cases >= max(FEWEST_CASES, len(proof.pairs)) else 0


async def measure(
    experiment: Experiment, rival: Blueprint, candidate: Blueprint, cases: Dataset, evaluator: Evaluator, job: Job
) -> Experiment:
    """Adds the estimate to a proven experiment, if the cases and the budget allow. The proof stands either way."""
    if (proof := experiment.heldout) is None:
        return experiment
    settings = evaluator.settings
    sample = unused(cases.heldout_sample(experiment.id), proof, cases)
    is_judged = cases.has_open_cases or settings.scorer == "judge"
    affordable = _affordable(proof, job.budget, JUDGE_CALLS if is_judged else 0)
    if not (sample := sample[: size(proof, int(min(len(sample), affordable)), settings.evidence)]):
        return experiment
    paired = PairedScores("heldout", math.inf, len(sample))
    job.progress.stage("Measuring the gain on a fixed sample", len(sample))
    try:
        async with evaluator.compare(rival, candidate, sample, job) as pairs:
            async for pair in pairs:
                paired.add(pair)
    except (BudgetExhausted, InfrastructureError) as error:
        job.progress.note(f"The gain is proven, but its size was not measured. {str(error).splitlines()[0]}")
        return experiment
    return experiment.measured(paired.estimate()) if size(proof, len(paired.pairs), settings.evidence) else experiment


def _affordable(proof: Comparison, budget: Budget, judge_calls: int) -> float:
    """How many more cases the budget pays for, if they cost what the proof's did. The judge is priced as the agent."""
    usage, cases = proof.baseline_usage + proof.candidate_usage, len(proof.pairs)
    calls = max(usage.calls / cases, 1) + judge_calls
    usd = calls * (usage.usd or 0) / max(usage.calls, 1)
    return SHARE_OF_BUDGET * max(0, min(budget.calls_left / calls, budget.usd_left / usd if usd else math.inf))
