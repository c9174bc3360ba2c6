"""Runs an optimizer on the learn cases, and turns its finalist into a submission for the pipeline."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from agent_self_improvement.contracts.budget import Budget
from agent_self_improvement.contracts.errors import BudgetExhausted, InputError
from agent_self_improvement.contracts.factories import PluginRegistry
from agent_self_improvement.contracts.improvement import Proposer, Submission
from agent_self_improvement.contracts.jobs import Job
from agent_self_improvement.contracts.optimizers import Candidate, Optimizer
from agent_self_improvement.contracts.stored.search import CandidateSummary, SearchSummary
from agent_self_improvement.contracts.text import counted
from agent_self_improvement.evals.dataset import SEARCH_HALF, Dataset
from agent_self_improvement.optimize.search import LearnSearch, SearchTask, combine_edits
from agent_self_improvement.optimize.services import SearchServices
from agent_self_improvement.optimize.training_data import TrainingData

SEARCH_SHARE = 0.6
"""The rest of a job's budget is kept for the held-out test."""


@dataclass(frozen=True)
class SearchResult:
    finalist: Submission | None = None
    candidates: tuple[CandidateSummary, ...] = ()
    notes: tuple[str, ...] = ()
    """What was tried or skipped, and how it went."""


@dataclass(frozen=True)
class OptimizerRunner:
    services: SearchServices
    plugins: PluginRegistry
    proposers: Mapping[str, Proposer]
    name: str
    """The optimizer: a registered name, or `module:name`."""

    def load(self) -> Optimizer:
        optimizer: Optimizer = self.plugins.load("optimizers", self.name)()
        return optimizer

    async def run(self, task: SearchTask, cases: Dataset, job: Job) -> SearchResult:
        optimizer, whole = self.load(), job.budget
        job = replace(job, budget=Budget(whole.calls_left * SEARCH_SHARE, whole.usd_left * SEARCH_SHARE, whole))
        cases = replace(cases, half=SEARCH_HALF) if job.is_rationed else cases
        data = await asyncio.to_thread(TrainingData.of, cases, self.services)
        search = LearnSearch(self.services, self.proposers, self.name, task, data, job)
        finalist = await self._optimize(optimizer, search)

        kept = finalist.lineage if finalist else []
        candidates = tuple(_summarise(candidate, search, is_kept=candidate in kept) for candidate in search.candidates)
        tried = sorted((it for it in candidates if it.cases), key=lambda it: (not it.is_kept, it.is_addition, -it.gain))
        notes = (*search.notes, *_describe(search, tried))
        if not kept:
            return SearchResult(None, candidates, notes)
        provenance = {
            "rivals": len(search.candidates) - 1 + search.rejected_before,
            "is_rationed": job.is_rationed,
            "account": SearchSummary(diagnosis=search.diagnosis, ideas=tuple(tried), usage=job.budget.spent),
        }
        return SearchResult(combine_edits(kept).model_copy(update=provenance), candidates, notes)

    async def _optimize(self, optimizer: Optimizer, search: LearnSearch) -> Candidate | None:
        try:
            finalist = await optimizer.optimize(search)
        except BudgetExhausted as error:
            search.note(f"The optimizer {self.name} had not chosen a finalist yet. {error}")
            return None
        if finalist is not None and finalist not in search.candidates:
            raise InputError(
                f"The optimizer {self.name} returned a {type(finalist).__name__} that is not one of its candidates. "
                "It must return None, or what `search.add`, `search.merge` or `search.propose` gave it.",
                code="invalid_finalist",
            )
        return finalist


def _summarise(candidate: Candidate, search: LearnSearch, *, is_kept: bool) -> CandidateSummary:
    gains = candidate.gains
    return CandidateSummary(
        id=candidate.id,
        parents=tuple(parent.id for parent in candidate.parents),
        parts=tuple(candidate.parts),
        score=candidate.score,
        author=candidate.submission.author,
        rationale=candidate.submission.rationale,
        is_addition=len(candidate.lineage) > 1,
        is_kept=is_kept,
        gain=fmean(gains.values()) if gains else 0,
        cases=len(gains),
        usage=search.usage[candidate],
    )


def _describe(search: LearnSearch, tried: Sequence[CandidateSummary]) -> list[str]:
    diagnosis = search.diagnosis
    lines = [f"Diagnosis: {diagnosis}."] if diagnosis.causes else []
    lines += map(str, tried)
    if search.rejected_before:
        lines.append(
            f"Not tried again: {counted(search.rejected_before, 'change')} that did not help this version before. "
            "Such changes are tried again once the learn cases double, or one is edited."
        )
    if not tried and diagnosis.cases and not diagnosis.causes:
        lines.append("The active version got every sampled learn case right. Add cases that it gets wrong.")
    elif not any(candidate.results for candidate in search.candidates[1:]):
        lines.append("The search found no change worth trying. More cases, or a stronger proposer_model, may help.")
    return lines
