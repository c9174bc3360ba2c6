"""Runs candidates on learn cases, and keeps their results and costs."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from agent_self_improvement.contracts.budget import Budget, Usage
from agent_self_improvement.contracts.cases import Case
from agent_self_improvement.contracts.components.optimizers import Candidate, PairHandler
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.contracts.evaluation import CaseResult
from agent_self_improvement.contracts.jobs import Job
from agent_self_improvement.evals.evaluator import Evaluator


class LearnScorer:
    """Results are recorded as they arrive, so they are there even if the budget runs out."""

    def __init__(self, evaluator: Evaluator, cases: Sequence[Case], job: Job, also: Sequence[Case] = ()) -> None:
        """`also` are learn cases outside the sample that may be scored too."""
        self.cases = tuple(cases)
        self.usage = defaultdict[Candidate, Usage](Usage)
        self._evaluator = evaluator
        self._job = job
        self._case_ids = {case.id for case in (*cases, *also)}

    async def evaluate(self, candidate: Candidate, cases: Sequence[Case]) -> list[CaseResult]:
        self._require_learn(cases)
        with self._stage(candidate, len(cases)) as job:
            async with self._evaluator.grade_each(candidate.blueprint, cases, job) as results:
                async for result in results:
                    candidate.results[result.case.id] = result
        return [candidate.results[case.id] for case in cases]

    async def compare(self, candidate: Candidate, cases: Sequence[Case], on_pair: PairHandler | None = None) -> None:
        self._require_learn(cases)
        if not candidate.parents:
            raise InputError("The baseline has no parent to be compared with. Use `evaluate` to score it.")
        with self._stage(candidate, len(cases)) as job:
            async with self._evaluator.compare(
                candidate.parents[0].blueprint, candidate.blueprint, cases, job
            ) as pairs:
                async for old, new in pairs:
                    candidate.paired_with[old.case.id], candidate.results[new.case.id] = old, new
                    if on_pair:
                        on_pair((old, new))

    @contextmanager
    def _stage(self, candidate: Candidate, cases: int) -> Iterator[Job]:
        """Reports progress, and charges what is spent to the candidate."""
        subject = "candidates" if candidate.parents else "the active version"
        self._job.progress.stage(f"Scoring {subject} on learn cases", cases)
        budget = Budget(parent=self._job.budget)
        try:
            yield replace(self._job, budget=budget)
        finally:
            self.usage[candidate] += budget.spent

    def _require_learn(self, cases: Sequence[Case]) -> None:
        if any(case.id not in self._case_ids for case in cases):
            raise InputError("A search can score only its learn cases. Take them from `search.cases`.")
