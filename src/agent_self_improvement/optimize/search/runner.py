"""Runs an optimizer on the learn cases, and turns its finalist into a submission for the pipeline."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean

from agent_self_improvement.contracts.budget import Budget
from agent_self_improvement.contracts.components.factories import PluginRegistry
from agent_self_improvement.contracts.components.optimizers import Candidate, Mutation, Optimizer
from agent_self_improvement.contracts.errors import BudgetExhausted, InputError
from agent_self_improvement.contracts.improvement import Proposer, Submission
from agent_self_improvement.contracts.jobs import Job
from agent_self_improvement.contracts.llm import ToolSpec
from agent_self_improvement.contracts.stored.search import CandidateReport, CandidateSummary, EditEffect, SearchSummary
from agent_self_improvement.evals.dataset import SEARCH_HALF, Dataset
from agent_self_improvement.optimize.search.mutations import added_by
from agent_self_improvement.optimize.search.pool import Pool, SearchTask
from agent_self_improvement.optimize.search.search import LearnSearch
from agent_self_improvement.optimize.services import SearchServices
from agent_self_improvement.optimize.training_data import TrainingData
from agent_self_improvement.text.formatting import counted, shorten
from agent_self_improvement.versions.diff import diff

SEARCH_SHARE = 0.6
"""The rest of a job's budget is kept for the held-out test."""
LONGEST_REASON = 300
MOST_DIFF_LINES = 80
"""A stored job is written before each model call, so it holds only the start of a long diff."""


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
    only: Sequence[str] = ()

    def load(self) -> Optimizer:
        optimizer: Optimizer = self.plugins.load("optimizers", self.name)()
        return optimizer

    async def run(self, task: SearchTask, cases: Dataset, job: Job) -> SearchResult:
        optimizer, whole = self.load(), job.budget
        job = replace(job, budget=Budget(whole.calls_left * SEARCH_SHARE, whole.usd_left * SEARCH_SHARE, whole))
        cases = replace(cases, half=SEARCH_HALF) if job.is_rationed else cases
        pool = Pool(self.services, replace(task, only=self.only), await self._tools(task), cases.learn, job)
        data = await TrainingData.of(cases, task.baseline, self.services, job)
        search = LearnSearch(self.services, self.proposers, self.name, pool, data, job)
        job.progress.search(standings := _Standings(search, pool))
        finalist = standings.finalist = await self._optimize(optimizer, search, pool)

        kept = finalist.mutations if finalist else ()
        candidates = [_summarise(each, search, is_kept=_is_kept(each, finalist)) for each in pool.candidates]
        tried = [it for it, each in zip(candidates, pool.candidates, strict=True) if it.cases and added_by(each)]
        tried.sort(key=lambda it: (not it.is_kept, it.is_addition, -it.gain))
        notes = (*search.notes, *_describe(search, pool, tried))
        if not (finalist and kept):
            return SearchResult(None, tuple(candidates), notes)
        edits = tuple(_effect(mutation, finalist, pool) for mutation in kept)
        provenance = {
            "rivals": len(pool.candidates) - 1 + pool.rejected_before,
            "is_rationed": job.is_rationed,
            "account": SearchSummary(
                diagnosis=search.diagnosis, ideas=tuple(tried), edits=edits, usage=job.budget.spent
            ),
        }
        return SearchResult(pool.build(kept)[0].model_copy(update=provenance), tuple(candidates), notes)

    async def _tools(self, task: SearchTask) -> list[ToolSpec]:
        tools = self.services.toolbox.permitted(task.baseline).values()
        for tool in tools:
            await tool.prepare()
        return [tool.spec for tool in tools]

    async def _optimize(self, optimizer: Optimizer, search: LearnSearch, pool: Pool) -> Candidate | None:
        try:
            finalist = await optimizer.optimize(search)
        except BudgetExhausted as error:
            search.note(f"The optimizer {self.name} had not chosen a finalist yet. {error}")
            return None
        if finalist is not None and finalist not in pool.candidates:
            raise InputError(
                f"The optimizer {self.name} returned a {type(finalist).__name__} that is not one of its candidates. "
                "It must return None, or what `search.add`, `search.merge` or `search.propose` gave it.",
                code="invalid_finalist",
            )
        return finalist


@dataclass
class _Standings:
    """Reports every candidate so far. None counts as kept until there is a finalist."""

    search: LearnSearch
    pool: Pool
    finalist: Candidate | None = None
    _diffs: dict[Candidate, dict[str, tuple[str, ...]]] = field(default_factory=dict)

    def __call__(self) -> list[CandidateReport]:
        return [*map(self._report, self.pool.candidates)]

    def _report(self, candidate: Candidate) -> CandidateReport:
        if candidate not in self._diffs:
            parent = candidate.parents[0] if candidate.parents else candidate
            parts = diff(parent.blueprint.artifacts, candidate.blueprint.artifacts)
            self._diffs[candidate] = {part.name: _start_of(part.lines) for part in parts}
        summary = _summarise(candidate, self.search, is_kept=_is_kept(candidate, self.finalist))
        return CandidateReport(**dict(summary), diff=self._diffs[candidate])


def _start_of(lines: tuple[str, ...]) -> tuple[str, ...]:
    more = len(lines) - MOST_DIFF_LINES
    return (*lines[:MOST_DIFF_LINES], f" (and {counted(more, 'more line')})") if more > 0 else lines


def _is_kept(candidate: Candidate, finalist: Candidate | None) -> bool:
    """Whether it is the finalist, or an ancestor whose own change is still in the finalist."""
    if finalist is None or candidate not in finalist.lineage:
        return False
    return candidate is finalist or any(each in finalist.mutations for each in added_by(candidate))


def _effect(mutation: Mutation, finalist: Candidate, pool: Pool) -> EditEffect:
    """From the last comparison of two candidates that differ in just this mutation."""
    submission = mutation.submission
    effect = EditEffect(
        parts=(mutation.edit.part,) if mutation.edit else tuple(submission.change.changes),
        reason=shorten((mutation.edit and mutation.edit.reason) or submission.rationale, LONGEST_REASON),
    )
    # A finalist's only edit may have come with others, or replaced one. The baseline is then the copy without it.
    on_the_baseline = replace(finalist, parents=(pool.baseline,), paired_with={})
    for each in (*reversed(pool.candidates), on_the_baseline):
        if each.gains and {*each.mutations} ^ {*each.parents[0].mutations} == {mutation}:
            fixed, broken = (each.fixed, each.broken) if mutation in each.mutations else (each.broken, each.fixed)
            return effect.model_copy(update={"fixed": fixed, "broken": broken, "cases": len(each.gains)})
    return effect


def _summarise(candidate: Candidate, search: LearnSearch, *, is_kept: bool) -> CandidateSummary:
    """A gain on the cases that its author studied would flatter it, so those count only if there are no others."""
    gains = candidate.gains
    gains = {case_id: gain for case_id, gain in gains.items() if case_id not in candidate.submission.studied} or gains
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


def _describe(search: LearnSearch, pool: Pool, tried: Sequence[CandidateSummary]) -> list[str]:
    diagnosis = search.diagnosis
    lines = [f"Diagnosis: {diagnosis}."] if diagnosis.causes else []
    lines += map(str, tried)
    if pool.rejected_before:
        lines.append(
            f"Not tried again: {counted(pool.rejected_before, 'change')} that did not help this version before. "
            "Such changes are tried again once the learn cases double, or one is edited."
        )
    if not tried and diagnosis.cases and not diagnosis.causes:
        lines.append("The active version got every sampled learn case right. Add cases that it gets wrong.")
    elif not any(candidate.results for candidate in pool.candidates[1:]):
        lines.append("The search found no change worth trying. More cases, or a stronger proposer_model, may help.")
    return lines
