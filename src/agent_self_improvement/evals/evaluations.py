"""Scores a version on the stored cases, or on a file's."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from functools import partial

from agent_self_improvement._util.retry import retry_on_store_error
from agent_self_improvement.cases import split
from agent_self_improvement.cases.sources import CaseSources
from agent_self_improvement.contracts.artifacts import SETTINGS, Blueprint, ChangeSet
from agent_self_improvement.contracts.cases import Case
from agent_self_improvement.contracts.errors import BudgetExhausted, InputError
from agent_self_improvement.contracts.evaluation import CaseResult, CaseSource, Evaluation, ReadOptions, Scorecard
from agent_self_improvement.contracts.ids import CaseId, EvaluationId
from agent_self_improvement.contracts.jobs import Job, Progress
from agent_self_improvement.contracts.records import digest
from agent_self_improvement.contracts.trajectory import Trajectory
from agent_self_improvement.evals import scorings
from agent_self_improvement.evals.dataset import Dataset
from agent_self_improvement.evals.evaluator import Evaluator, unscored
from agent_self_improvement.evals.jobs import JobOptions
from agent_self_improvement.versions.blueprints import Blueprints

ERRORS_IN_A_ROW = 12
MOST_REPEATS = 1000
NO_EDITS = ChangeSet(changes={})


@dataclass(frozen=True)
class Evaluations:
    blueprints: Blueprints
    evaluator: Evaluator
    sources: CaseSources

    def read_cases(self, file: CaseSource | None, options: ReadOptions, progress: Progress) -> list[Case]:
        if file is None:
            return Dataset.load(self.evaluator).everything
        read = self.sources.read(file, options.model_copy(update={"scorer": self.evaluator.settings.scorer}))
        if self.evaluator.settings.command:
            self.sources.remember(file)
        for note in read.notes:
            progress.note(note)
        return [
            Case(**dict(content), id=CaseId.of(content.stamp), group=min(split.keys_of(content)))
            for content in read.cases
        ]

    async def score(
        self,
        cases: list[Case],
        version: int | None,
        model: str | None,
        options: JobOptions,
        repeats: int = 1,
        edits: ChangeSet = NO_EDITS,
    ) -> Scorecard:
        if not 1 <= repeats <= MOST_REPEATS:
            raise InputError(f"Give `repeats=` as a number from 1 to {MOST_REPEATS}.", code="invalid_repeats")
        if model and self.evaluator.settings.is_wrapped:
            raise InputError("Your code calls its model itself, so `model=` cannot change it. Change it there.")
        blueprint = _on_model(self.blueprints.changed(self.blueprints.numbered(version), edits), model)
        # Ids are hashes, so a stretch of bad rows in the file cannot be taken for an outage.
        unique = sorted({case.id: case for case in cases}.values(), key=lambda case: case.id)
        done: dict[CaseId, list[Evaluation]] = {case.id: [] for case in unique}
        async with self.job_for([blueprint], cases, options) as job:
            subject = f"version {blueprint.number}" if blueprint.number else "the files as they stand"
            job.progress.stage(f"Scoring {subject}", len(unique) * repeats)
            stopped = await self._grade(blueprint, unique, job, repeats, done)
        results = tuple(
            CaseResult.of_tries(
                case,
                done[case.id] + [unscored(case, f"Not run. {stopped}").evaluation] * (repeats - len(done[case.id])),
            )
            for case in cases
        )
        card = Scorecard(blueprint, results, job.spent, stopped, job.user_meter.spent, self.stored_trajectory)
        if blueprint.number and model is None and all(case.split for case in cases):
            not_run = {case_id for case_id, tries in done.items() if not tries}
            await retry_on_store_error(partial(self._keep, card, blueprint.number, job, not_run))
        return card

    def _keep(self, card: Scorecard, version: int, job: Job, not_run: set[CaseId]) -> None:
        settings = self.evaluator.settings.model_dump(include={"model", "scorer", "judge_model", "user_model"})
        conditions = digest(settings, self.evaluator.tools_fingerprint, job.memory_revision)
        with self.evaluator.store.write() as uow:
            scorings.keep(uow, card, version, conditions, not_run)

    @asynccontextmanager
    async def job_for(
        self, versions: Sequence[Blueprint], cases: list[Case], options: JobOptions
    ) -> AsyncIterator[Job]:
        """Raises before anything is spent if the job could not finish."""
        job = self.evaluator.pinning_memory(options.job())
        self._require_scorable(cases)
        for version in versions:
            self.evaluator.preflight.announce_tools(version, job)
            self.evaluator.preflight.connect_models(version)
        try:
            with self.evaluator.resumption.of(job, "last_eval", asked=options.resume) as job:
                yield job
        finally:
            await self.evaluator.release(job)

    async def _grade(
        self, blueprint: Blueprint, cases: list[Case], job: Job, repeats: int, done: dict[CaseId, list[Evaluation]]
    ) -> str | None:
        """Returns why it stopped early, if it did."""
        errors = 0
        try:
            async with self.evaluator.grade_each(blueprint, cases, job, repeats) as results:
                async for result in results:
                    done[result.case.id].append(_kept(result))
                    if not self.evaluator.scorer.objection(result.case):
                        errors = errors + 1 if result.evaluation.error else 0
                    if errors == ERRORS_IN_A_ROW:
                        return result.evaluation.error
        except BudgetExhausted as error:
            return str(error)
        return None

    def stored_trajectory(self, evaluation_id: EvaluationId) -> Trajectory | None:
        with self.evaluator.store.read() as uow:
            stored = uow.results.by_ids([evaluation_id]).get(evaluation_id)
        return stored.trajectory if stored else None

    def _require_scorable(self, cases: list[Case]) -> None:
        if not cases:
            raise InputError("There are no cases to score. Add some with `asi cases add FILE`, or give a file.")
        objections = [self.evaluator.scorer.objection(case) for case in cases]
        if all(objections):
            scorer = self.evaluator.settings.scorer
            better = self.sources.reader.suggest_scorer(cases, scorer)
            fix = f'Set scorer = "{better}" in asi.toml.' if better else "Correct the cases, or the scorer in asi.toml."
            raise InputError(f"The {scorer} scorer can score none of these cases: of the first, {objections[0]}. {fix}")


def _kept(result: CaseResult) -> Evaluation:
    """A conversation stays in the store, where `Scorecard.trajectory` finds it."""
    evaluation = result.evaluation
    return evaluation.model_copy(update={"trajectory": None}) if result.case.is_conversation else evaluation


def _on_model(blueprint: Blueprint, model: str | None) -> Blueprint:
    if model is None:
        return blueprint
    settings = blueprint.settings.model_copy(update={"model": model})
    return replace(blueprint, artifacts={**blueprint.artifacts, SETTINGS: settings})
