"""Runs a version on a case and scores the result.

The user's code can read anything, so a score that depends on it is reused only by jobs of the same origin.
"""

import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import cached_property, partial
from itertools import product

from agent_self_improvement._util.concurrency import Results, in_order
from agent_self_improvement._util.retry import retry_on_store_error
from agent_self_improvement.cases.own_files import files_of
from agent_self_improvement.contracts.artifacts import Blueprint
from agent_self_improvement.contracts.cases import Case, CaseContent
from agent_self_improvement.contracts.components.commands import Result, Workspace, Workspaces
from agent_self_improvement.contracts.components.judging import JudgeInput
from agent_self_improvement.contracts.components.persistence import Store, UnitOfWork
from agent_self_improvement.contracts.errors import CommandCrashed, EntryRaised, InfrastructureError
from agent_self_improvement.contracts.evaluation import (
    SCORING_REVISION,
    CaseResult,
    Evaluation,
    Score,
    Scorer,
    ScoringContext,
    Surroundings,
)
from agent_self_improvement.contracts.events import FunctionReturned, ToolCalled
from agent_self_improvement.contracts.ids import CaseId, EvaluationId, ExperimentId, RunId
from agent_self_improvement.contracts.jobs import Job
from agent_self_improvement.contracts.llm import Message
from agent_self_improvement.contracts.records import digest, now
from agent_self_improvement.contracts.runs import Run
from agent_self_improvement.contracts.settings import Settings
from agent_self_improvement.evals.hung_tools import HungTools
from agent_self_improvement.evals.judging.pairwise import Pairwise
from agent_self_improvement.evals.preflight import Preflight
from agent_self_improvement.evals.resumption import Resumption
from agent_self_improvement.evals.rollouts.rollout import cache_scope, roll_out
from agent_self_improvement.evals.rollouts.simulation import Simulation
from agent_self_improvement.evals.rollouts.system_message import as_served
from agent_self_improvement.evals.workers.dispatch import Dispatcher
from agent_self_improvement.runtime.kernel import Kernel

CUT_SHORT = "The reply was cut short by max_output_tokens."
PURE_SCORERS = ("calls", "contains", "exact", "f1", "json", "judge", "number", "regex", "similar", "state")
"""They read only the case and the run."""
RESUMABLE_FOR = timedelta(days=7)

PairedResult = tuple[CaseResult, CaseResult]
"""The baseline's result and the candidate's, on one case."""


class _Unjudged(Scorer):
    """Passes any run that did not fail, for answers that will be compared instead."""

    def objection(self, case: CaseContent) -> str | None:
        return None

    def fingerprint(self, case: Case, context: Surroundings) -> object:
        return "unjudged"

    async def score(self, case: Case, run: Run, context: ScoringContext) -> Score:
        return Score(value=1)


@dataclass(frozen=True)
class Evaluator:
    store: Store
    kernel: Kernel
    preflight: Preflight
    scorer: Scorer
    scoring: Surroundings
    tools_fingerprint: str
    resumption: Resumption
    pairwise: Pairwise
    simulation: Simulation
    dispatcher: Dispatcher | None = None
    workspaces: Workspaces | None = None
    """None unless the agent or the scorer is a command."""
    hung_tools: HungTools = field(default_factory=HungTools)

    @property
    def settings(self) -> Settings:
        return self.scoring.settings

    def pinning_memory(self, job: Job) -> Job:
        with self.store.read() as uow:
            return replace(job, memory_revision=uow.state.get().shared_revision)

    def grade_each(
        self, blueprint: Blueprint, cases: Sequence[Case], job: Job, repeats: int = 1
    ) -> Results[CaseResult]:
        """With `repeats`, every case gets its first try before any gets a second."""

        async def grade(numbered: tuple[int, Case]) -> CaseResult:
            graded = await self.grade(blueprint, numbered[1], job.repetition(numbered[0]))
            job.progress.advance(job.spent)
            return graded

        return in_order(grade, product(range(repeats), cases), self._width(blueprint))

    async def grade_all(self, blueprint: Blueprint, cases: Sequence[Case], job: Job) -> list[CaseResult]:
        async with self.grade_each(blueprint, cases, job) as results:
            return [graded async for graded in results]

    def compare(
        self, baseline: Blueprint, candidate: Blueprint, cases: Sequence[Case], job: Job
    ) -> Results[PairedResult]:
        is_kept = job.keeps_pairs_for and any(map(self._runs_users_code, (baseline, candidate)))
        sides = baseline.fingerprint + candidate.fingerprint

        async def run(case: Case, job: Job) -> PairedResult:
            if case.is_open:
                return await self._compared(await self.answers(baseline, candidate, case, job), job)
            return await self._grade_both(baseline, candidate, case, job)

        async def pair(case: Case) -> PairedResult:
            both = await (self._once(run, sides, case, job) if is_kept else run(case, job))
            job.progress.advance(job.spent)
            return both

        return in_order(pair, cases, self._width(candidate))

    async def _once(
        self, run: Callable[[Case, Job], Awaitable[PairedResult]], sides: str, case: Case, job: Job
    ) -> PairedResult:
        """A later job reuses a whole pair, but never half of one: its sides must have met the same conditions."""
        key = digest(job.keeps_pairs_for, sides, cache_scope(case, job))

        def earlier() -> Evaluation | None:
            with self.store.read() as uow:
                return uow.results.by_key(key)

        def keep() -> None:
            with self.store.write() as uow:
                if uow.cases.by_ids([case.id]):
                    uow.results.add(key, Evaluation(id=EvaluationId.random(), case_id=case.id, reason=job.origin))

        if found := await retry_on_store_error(earlier):
            return await run(case, replace(job, resumes=found.reason))
        both = await run(case, job)
        if all(side.evaluation.score is not None for side in both):
            await retry_on_store_error(keep)
        return both

    def _runs_users_code(self, blueprint: Blueprint) -> bool:
        """Any tool counts, as it may read a file or a service."""
        return bool(self.tools_fingerprint or blueprint.tools) or self.settings.scorer not in PURE_SCORERS

    def grade_pairs(
        self, baseline: Blueprint, candidate: Blueprint, cases: Sequence[Case], job: Job
    ) -> Results[PairedResult]:
        """Unlike `compare`, it never scores one answer by the other, so a pair's two scores are independent."""

        async def pair(case: Case) -> PairedResult:
            both = await self._grade_both(baseline, candidate, case, job)
            job.progress.advance(job.spent)
            return both

        return in_order(pair, cases, self._width(candidate))

    async def _grade_both(self, baseline: Blueprint, candidate: Blueprint, case: Case, job: Job) -> PairedResult:
        old, new = await self.grade(baseline, case, job), await self.grade(candidate, case, job)
        return _with_crash_scored(old, new), _with_crash_scored(new, old)

    async def answers(self, baseline: Blueprint, candidate: Blueprint, case: Case, job: Job) -> PairedResult:
        """Each scores 1 unless its run failed."""
        answering = replace(self, scorer=_Unjudged(), dispatcher=None)
        return await answering._grade_both(baseline, candidate, case, job)

    async def _compared(self, answers: PairedResult, job: Job) -> PairedResult:
        case, (old, new) = answers[0].case, (graded.evaluation for graded in answers)
        if not (old.passed and new.passed):
            return answers
        try:
            score = await self.pairwise.score(case.id, JudgeInput(case, new.answer), JudgeInput(case, old.answer), job)
        except InfrastructureError as error:
            # The candidate may have confused the judge, so a proof must hold with this counted as a loss.
            return answers[0], unscored(case, str(error))
        old, new = old.model_copy(update={"score": 1 - score}), new.model_copy(update={"score": score})
        return CaseResult(case, old), CaseResult(case, new)

    def _width(self, blueprint: Blueprint) -> int:
        """With workers, half as many again wait in line, so that none of them stands idle between two cases."""
        if self.settings.command:
            return self.settings.limits.concurrency
        slots = self.dispatcher.slots if self.dispatcher else 0
        return slots + (slots + 1) // 2 or self.kernel.models.endpoint(blueprint).concurrency

    def setting(self, blueprint: Blueprint) -> str:
        """Everything about a version and its surroundings that can change an answer."""
        if blueprint.fingerprint not in self._known_settings:
            self._known_settings[blueprint.fingerprint] = self._work_out_setting(blueprint)
        return self._known_settings[blueprint.fingerprint]

    @cached_property
    def _known_settings(self) -> dict[str, str]:
        """Every graded case needs its version's."""
        return {}

    def _work_out_setting(self, blueprint: Blueprint) -> str:
        settings, endpoint = self.settings, self.kernel.models.endpoint(blueprint)
        cheaper = self.kernel.models.cheaper_endpoint(blueprint)
        limit = endpoint.default_limit(blueprint.settings.reasoning_effort), endpoint.is_limit_set
        model = endpoint.model, endpoint.base_url, endpoint.base_model, endpoint.context_tokens, limit
        first = cheaper.base_url if cheaper else blueprint.settings.first_model
        tools = endpoint.native_tools, self.tools_fingerprint, self.kernel.toolbox.permission_policy.usable(blueprint)
        bounds = settings.model_dump(
            include={"breakers", "sandbox", "permissions", "mcp", "summarise_history", "shortcuts"}
        )
        return digest(blueprint.fingerprint, model, first, tools, bounds, settings.limits.max_model_calls_a_step)

    async def grade(self, blueprint: Blueprint, case: Case, job: Job, *, here: bool = False) -> CaseResult:
        """Unless it must be done `here`, a worker does it if there is one."""
        if objection := self.scorer.objection(case):
            return unscored(case, f"This case cannot be scored: {objection}.")
        for name in () if self.settings.command else self.kernel.composer.unfilled(blueprint, case.variables):
            job.announce(f"A case has no value for {{{{ {name} }}}}, so it is sent as typed. Add a column {name!r}.")
        scoring = SCORING_REVISION, self.settings.scorer, self.scorer.fingerprint(case, self.scoring)
        served = case if here else await retry_on_store_error(lambda: as_served(case, job, self.store))
        scope = cache_scope(served, job) + (job.origin if self._runs_users_code(blueprint) else "")

        def look_up() -> tuple[int, str, Evaluation | None]:
            with self.store.read() as uow:
                memory = uow.state.get().shared_revision if job.memory_revision is None else job.memory_revision
                key = digest(scope, self.setting(blueprint), scoring, memory, *self.simulation.fingerprint(case))
                raised = uow.results.by_key(key + job.id) if self.settings.is_wrapped else None
                return memory, key, raised or uow.results.by_key(key)

        memory, key, evaluation = await retry_on_store_error(look_up)
        job = replace(job, memory_revision=memory)
        if evaluation is None:
            evaluation = await self.dispatcher.grade(blueprint, served, job) if self.dispatcher and not here else None
            evaluation = evaluation or await self._evaluate_or_fail(blueprint, served, job, key)
            self.hung_tools.note(evaluation, job)
        return CaseResult(case, evaluation)

    async def _evaluate_or_fail(self, blueprint: Blueprint, case: Case, job: Job, key: str) -> Evaluation:
        try:
            return await self._evaluate(blueprint, case, job, key)
        except InfrastructureError as error:
            return unscored(case, str(error)).evaluation.model_copy(update={"hung_tool": error.facts.get("hung_tool")})
        finally:
            if case.label:
                await retry_on_store_error(lambda: self._forget_if_erased(case))

    async def score_reply(self, blueprint: Blueprint, case: Case, reply: Message, job: Job) -> CaseResult:
        """Scores a reply as if the version had given it. No model answers, and nothing is stored."""
        run = Run(
            id=RunId.random(),
            version=blueprint.number,
            version_id=blueprint.id,
            input=case.input,
            images=case.images,
            variables=case.variables,
            status="completed",
            output=reply.text,
            events=tuple(ToolCalled(step="agent", call=call) for call in reply.calls),
        )
        try:
            score = partial(self._score, run, blueprint, case, job)
            return CaseResult(case, await self._in_a_workspace(blueprint, case, job, score))
        except InfrastructureError as error:
            return unscored(case, str(error))

    def _forget_if_erased(self, case: Case) -> None:
        """Its user may have been erased since the job read it, and its replies may quote them."""
        with self.store.read() as uow:
            if uow.cases.by_ids([case.id]):
                return
        with self.store.write() as uow:
            uow.results.forget(case.id)

    async def _evaluate(self, blueprint: Blueprint, case: Case, job: Job, key: str) -> Evaluation:
        if self.settings.plugins.providers:  # An edit to one can change the reply to the same request.
            job = replace(job, cache_scope=job.cache_scope + self.tools_fingerprint)

        async def run_and_score(workspace: Workspace | None) -> tuple[Run, Evaluation]:
            user = self.simulation.user(case, blueprint.tools, job)
            run = await roll_out(self.kernel, blueprint, case, self.simulation.environment, job, user, workspace)
            return run, await self._score(run, blueprint, case, job, workspace)

        run, evaluation = await self._in_a_workspace(blueprint, case, job, run_and_score)
        if run.failure in (EntryRaised.__name__, CommandCrashed.__name__):
            key += job.id  # The cause may be outside the code, as a missing key is. So a resumed job tries again.
        if run.failure == CommandCrashed.__name__:
            evaluation = evaluation.model_copy(update={"score": None, "error": run.error, "crashed": True})
        elif run.failure == EntryRaised.__name__:
            job.announce(run.error or "", kind=digest(re.findall(r'File ".*", line \d+', run.error or "")))
        # An experiment's results stay, or a held-out case could be run twice in one try.
        if self._runs_users_code(blueprint) and not job.cache_scope.startswith(ExperimentId.prefix):
            evaluation = evaluation.model_copy(update={"expires_at": now() + RESUMABLE_FOR})

        def keep() -> None:
            with self.store.write() as uow:
                uow.results.add(key, _storable(evaluation, uow))

        await retry_on_store_error(keep)
        return evaluation

    async def _in_a_workspace(
        self, blueprint: Blueprint, case: Case, job: Job, work: Callable[[Workspace | None], Awaitable[Result]]
    ) -> Result:
        if self.workspaces is None:
            return await work(None)
        return await self.workspaces.use(blueprint, files_of(case), job, work)

    async def release(self, job: Job) -> None:
        """Deletes the copies of the folder that the job's commands ran in."""
        if self.workspaces:
            await self.workspaces.release(job)

    async def _score(
        self, run: Run, blueprint: Blueprint, case: Case, job: Job, workspace: Workspace | None
    ) -> Evaluation:
        if run.error is None:
            specs = {name: tool.spec for name, tool in self.kernel.toolbox.permitted(blueprint).items()}
            specs |= {tool.name: tool for tool in (case.brief.tools if case.brief else ())}
            ask = partial(self.pairwise.ask, run.id, job)
            expected_state = self.simulation.expected_state if self.simulation.definition else None
            context = ScoringContext(
                **vars(self.scoring), tools=specs, ask_judge=ask, expected_state=expected_state, workspace=workspace
            )
            score = await self.scorer.score(case, run, context)
        else:
            score = Score(value=0, reason=run.error)
        read = {name for event in run.events if isinstance(event, FunctionReturned) for name in event.prompts_read}
        return Evaluation(
            id=EvaluationId.random(),
            case_id=case.id,
            score=score.value,
            reason=f"{score.reason} {CUT_SHORT}".strip() if run.cut_short and score.value < 1 else score.reason,
            output=run.output,
            calls=run.calls,
            prompts_read=tuple(sorted(read)),
            usage=run.usage,
            trajectory=run.trajectory,
        )


def _with_crash_scored(result: CaseResult, other: CaseResult) -> CaseResult:
    """A command that crashes under one version, and runs under the other, is that version's failure."""
    if not result.evaluation.crashed or other.evaluation.score is None:
        return result
    return CaseResult(result.case, result.evaluation.model_copy(update={"score": 0.0, "error": None}))


def _storable(evaluation: Evaluation, uow: UnitOfWork) -> Evaluation:
    """Without its prompts, if an example that they showed was removed while the case was running."""
    if (trajectory := evaluation.trajectory) is None:
        return evaluation
    examples = [source for source in trajectory.sources if source.startswith(CaseId.prefix)]
    if len(uow.cases.by_ids(examples)) == len(examples):
        return evaluation
    return evaluation.model_copy(update={"trajectory": trajectory.without_prompts()})


def unscored(case: Case, message: str) -> CaseResult:
    return CaseResult(case, Evaluation(id=EvaluationId.random(), case_id=case.id, error=message))
