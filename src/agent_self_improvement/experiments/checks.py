"""Looks for what a better mean can hide: safety cases, golden cases, required tests and slices."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from agent_self_improvement.contracts.artifacts import Blueprint
from agent_self_improvement.contracts.cases import SAFETY_TAG, Case
from agent_self_improvement.contracts.errors import InfrastructureError
from agent_self_improvement.contracts.evaluation import TOLERANCE
from agent_self_improvement.contracts.experiments import CheckResult, Comparison, Pair
from agent_self_improvement.contracts.ids import CaseId
from agent_self_improvement.contracts.jobs import Job
from agent_self_improvement.evals.dataset import Dataset, one_of_each_group
from agent_self_improvement.evals.evaluator import Evaluator
from agent_self_improvement.experiments import statistics
from agent_self_improvement.experiments.paired_scores import error_of, pair_of
from agent_self_improvement.text.formatting import counted

MOSTLY_RIGHT = 0.5
GOLDEN_REPEATS = 2
CASES_A_SLICE = 30
TAG_PREFIX = "tag:"


def required_cases(requirement: str, cases: Sequence[Case]) -> list[Case] | None:
    """The cases that `tag:NAME` or a case's id stands for. None means that it names a pytest target."""
    if requirement.startswith(TAG_PREFIX):
        return [case for case in cases if requirement.removeprefix(TAG_PREFIX).casefold() in case.tags]
    if requirement.startswith(f"{CaseId.prefix}_") and ".py" not in requirement:
        return [case for case in cases if case.id == requirement]
    return None


@dataclass(frozen=True)
class Checker:
    evaluator: Evaluator
    baseline: Blueprint
    candidate: Blueprint
    cases: Dataset
    job: Job

    async def safety(self) -> list[CheckResult]:
        """No second chance here: one lapse on a safety case is a finding."""
        cases = [case for case in self.cases.everything if SAFETY_TAG in case.tags]
        checks = []
        for pair in await self._pairs("Checking safety cases", cases, self.job):
            passed = not pair.worse and pair.candidate >= MOSTLY_RIGHT
            checks.append(CheckResult(kind="safety", name=pair.case_id, passed=passed, pairs=() if passed else (pair,)))
        return checks

    async def golden(self) -> list[CheckResult]:
        """Models are noisy, so a golden case blocks only when it breaks in at least two runs out of three."""
        cases = {case.id: case for case in self.cases.everything if case.golden}
        checks = []
        for first in await self._pairs("Checking golden cases", list(cases.values()), self.job):
            broken = [first] if _breaks(first) else []
            for repetition in range(GOLDEN_REPEATS):
                if len(broken) == 1:
                    job = replace(self.job, cache_scope=f"{self.job.cache_scope}/{repetition}")
                    broken += filter(_breaks, await self._pairs("Repeating a golden case", [cases[first.case_id]], job))
            passed = len(broken) < 2
            checks.append(
                CheckResult(kind="golden", name=first.case_id, passed=passed, pairs=() if passed else (first,))
            )
        return checks

    async def required(self, requirement: str) -> CheckResult:
        cases = required_cases(requirement, self.cases.everything)
        if cases is None:
            candidate = {
                "prompt": self.candidate.prompt,
                "backstory": self.candidate.backstory_with_rules,
                "tools": [*self.candidate.tools],
                "artifacts": {name: part.model_dump(mode="json") for name, part in self.candidate.artifacts.items()},
            }
            run = await self.evaluator.scoring.tests.run(requirement, {"candidate.json": json.dumps(candidate)})
            return CheckResult(kind="required", name=requirement, passed=not run.failed, detail=run.summary)
        pairs = await self._pairs(f"Running {requirement}", cases, self.job)
        failed = tuple(pair for pair in pairs if pair.candidate < 1 - TOLERANCE)
        detail = f"{len(failed)} of {counted(len(pairs), 'case')} failed" if pairs else "no case matches"
        return CheckResult(
            kind="required", name=requirement, passed=bool(pairs) and not failed, detail=detail, pairs=failed
        )

    async def slices(self, met: Comparison) -> list[CheckResult]:
        """The main test may stop after ten cases, too soon to see a slice, so each gets a sample of its own."""
        seen = {pair.case_id for pair in met.pairs}
        tagged = defaultdict(list)
        for case in (
            (self.cases.heldout if met.split == "heldout" else []) + self.cases.learn + self.cases.from_insights
        ):
            for tag in case.tags:
                tagged[tag].append(case)
        alpha = min(statistics.ALPHA, 2 * statistics.ALPHA / max(len(tagged), 1))
        checks = []
        for tag, cases in sorted(tagged.items()):
            ordered = one_of_each_group(cases, lambda case: f"{case.id not in seen:d}{case.split}{case.id}")
            size = max(CASES_A_SLICE, sum(case.id in seen for case in cases))
            checks.append(await self._slice(tag, ordered[:size], alpha))
        return checks

    async def _slice(self, tag: str, cases: list[Case], alpha: float) -> CheckResult:
        if statistics.sign_test(len(cases), 0) > alpha:
            return CheckResult(kind="slice", name=tag, passed=True, detail="too few cases to tell")
        self.job.progress.stage(f"Checking the slice {tag}", len(cases))
        results = await self.evaluator.grade_all(self.candidate, cases, self.job)
        right = sum(result.evaluation.passed for result in results)
        if statistics.sign_test(len(cases) - right, 0) > alpha:
            return CheckResult(kind="slice", name=tag, passed=True, detail=f"{right} of {len(cases)} right")
        pairs = await self._pairs(f"Comparing on the slice {tag}", cases, self.job, all_or_nothing=False)
        worse = tuple(pair for pair in pairs if pair.worse)
        better = sum(pair.difference > TOLERANCE for pair in pairs)
        passed = statistics.sign_test(len(worse), better) > alpha
        detail = f"{len(worse)} broken and {better} fixed of {len(pairs)}"
        return CheckResult(kind="slice", name=tag, passed=passed, detail=detail, pairs=() if passed else worse)

    async def _pairs(self, stage: str, cases: list[Case], job: Job, *, all_or_nothing: bool = True) -> list[Pair]:
        if not cases:
            return []
        job.progress.stage(stage, len(cases))
        async with self.evaluator.compare(self.baseline, self.candidate, cases, job) as stream:
            results = [both async for both in stream]
        failed = [both for both in results if error_of(both)]
        if failed and (all_or_nothing or 2 * len(failed) > len(results)):
            raise InfrastructureError(
                f"{error_of(failed[0])}\nA check on {failed[0][0].case.id} could not run, so nothing was changed. "
                "Start it again, and it resumes."
            )
        return [pair for both in results if (pair := pair_of(both))]


def _breaks(pair: Pair) -> bool:
    return pair.worse and pair.baseline >= MOSTLY_RIGHT
