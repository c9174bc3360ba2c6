"""The Workbench that a proposer is handed. It is built from learn cases, and holds no others."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from agent_self_improvement.context.answers import labels_of
from agent_self_improvement.contracts.artifacts import Blueprint, ChangeSet, Rule
from agent_self_improvement.contracts.cases import Case, CaseRef
from agent_self_improvement.contracts.errors import SetupError
from agent_self_improvement.contracts.evaluation import CaseResult, Evaluation
from agent_self_improvement.contracts.ids import CaseId, EvaluationId
from agent_self_improvement.contracts.improvement import Draft, SearchConstraints, Submission
from agent_self_improvement.contracts.jobs import Job
from agent_self_improvement.contracts.llm import CacheScope, JsonSchema, LlmReply, LlmRequest, Message, ToolSpec
from agent_self_improvement.contracts.stored.search import Cause, Diagnosis
from agent_self_improvement.experiments.paired_scores import require_working
from agent_self_improvement.optimize.services import SearchServices
from agent_self_improvement.optimize.training_data import TrainingData, is_safe
from agent_self_improvement.traces.diagnosis import cause_of

FEWEST_OUTPUT_TOKENS = 384
"""A proposer may write this many tokens even where the same model's answers are kept shorter."""


@dataclass
class CasesSeen:
    """The cases that one author has been shown."""

    studied: set[CaseId] = field(default_factory=set)
    end_users: list[CaseRef] = field(default_factory=list)


@dataclass
class LearnWorkbench:
    blueprint: Blueprint
    diagnosis: Diagnosis
    unpromoted: Sequence[ChangeSet]
    _results: Sequence[CaseResult]
    _seen: CasesSeen
    _data: TrainingData
    _may_change_model: bool
    _services: SearchServices
    _job: Job

    def submission(self, draft: Draft, author: str) -> Submission:
        """Adds provenance to a draft. Review and erasure cannot rely on the sources that a model cites.

        So a new rule's sources also include each end user's case that was shown, and those of the rule it replaces.
        """
        changes, old = draft.change.changes, self.blueprint.named(Rule)
        with self._services.store.read() as uow:
            inherited = [ref for name in changes.keys() & old.keys() for ref in uow.versions.sources(old[name].id)]
        sources = {
            name: tuple(dict.fromkeys((*draft.sources.get(name, ()), *self._seen.end_users, *inherited)))
            for name, part in changes.items()
            if isinstance(part, Rule)
        }
        fields = {**dict(draft), "sources": {name: refs for name, refs in sources.items() if refs}}
        return Submission(**fields, author=author, studied=frozenset(self._seen.studied))

    @property
    def showable_cases(self) -> Sequence[Case]:
        return self._data.showable

    @property
    def study_cases(self) -> Sequence[Case]:
        return self._data.for_study

    @property
    def successes(self) -> Sequence[CaseResult]:
        showable = {case.id for case in self.showable_cases}
        return [result for result in self._results if result.evaluation.passed and result.case.id in showable]

    @property
    def calls_left(self) -> float:
        return self._job.budget.calls_left

    @property
    def constraints(self) -> SearchConstraints:
        settings, catalog = self._services.settings, self._services.catalog
        endpoint = self._services.endpoint(self.blueprint)
        allowed = settings.gates.allowed_models if self._may_change_model else ()
        has_fixed_replies = any(case.brief and case.brief.shapes_the_reply for case in self._data.sound)
        return SearchConstraints(
            shortcuts=settings.shortcuts and not settings.entry,
            model_settings=not settings.entry,
            steps=not (settings.entry or has_fixed_replies),
            other_models=[name for name in allowed if catalog.describe(name).model != endpoint.model],
            rule_characters=settings.gates.max_rule_characters,
            output_tokens=self.blueprint.settings.max_output_tokens or endpoint.max_output_tokens,
        )

    @cached_property
    def has_embeddings(self) -> bool:
        try:
            self._services.embedder.embed(["Is there an embedding model?"])
        except SetupError as error:
            self._job.announce(f"Examples are ranked by keywords alone. {error}")
            return False
        return True

    async def tools(self) -> Sequence[ToolSpec]:
        tools = self._services.toolbox.permitted(self.blueprint).values()
        for tool in tools:
            await tool.prepare()
        return [self.blueprint.described(tool.spec) for tool in tools]

    async def failures(self, count: int) -> dict[Cause, list[CaseResult]]:
        groups, labels = defaultdict[Cause, list[CaseResult]](list), labels_of(self.showable_cases)
        disliked = self._disliked[:count]
        missed = [] if disliked else await self._missed(count)
        causes: list[tuple[Cause, CaseResult]] = [(cause_of(result, labels), result) for result in missed]
        # Corrections take the places that failures leave, and at least half.
        corrected = self._rated_badly(self._data.corrected)[: max(count - len(missed), count // 2)]
        causes = causes[: count - len(corrected)]
        causes += [("disliked", result) for result in disliked or corrected]
        for cause, result in causes:
            groups[cause].append(result)
            self._seen.studied.add(result.case.id)
            if not result.case.is_the_operators:
                self._seen.end_users.append(result.case.ref)
        return dict(sorted(groups.items(), key=lambda group: -len(group[1])))

    async def _missed(self, count: int) -> list[CaseResult]:
        found: list[CaseResult] = []
        errors: list[str] = []
        self._job.progress.stage("Looking for failures to learn from", len(self.study_cases))
        async with self._services.evaluator.grade_each(self.blueprint, self.study_cases, self._job) as results:
            async for result in results:
                self._seen.studied.add(result.case.id)
                if result.evaluation.error:
                    errors.append(result.evaluation.error)
                    require_working(errors, len(self._seen.studied) - len(errors))
                elif result.evaluation.missed:
                    found.append(result)
                if len(found) == count:
                    break
        return found

    async def score(self, change: ChangeSet, cases: Sequence[Case]) -> list[CaseResult]:
        self._seen.studied.update(case.id for case in cases)
        candidate = self._services.blueprints.candidate(self.blueprint, Draft(change=change, rationale=""))
        self._job.progress.stage("Scoring a proposer's draft", len(cases))
        return await self._services.evaluator.grade_all(candidate, cases, self._job)

    async def ask(self, messages: Sequence[Message], schema: JsonSchema | None) -> LlmReply:
        settings, catalog = self._services.settings, self._services.catalog
        self._job.progress.stage("Waiting for the proposer's model", 1)
        model = settings.proposer_model or settings.model
        request = LlmRequest(
            model=model,
            max_output_tokens=max(catalog.describe(model).max_output_tokens, FEWEST_OUTPUT_TOKENS),
            messages=tuple(messages),
            trace_id=f"propose_{self.blueprint.id}",
            budget=self._job.budget,
            output_schema=schema,
            cache=CacheScope(self._job.cache_scope),
        )
        return await self._services.llm.complete(request)

    def note(self, text: str) -> None:
        self._job.progress.note(text)

    @property
    def _disliked(self) -> list[CaseResult]:
        """Answers that people rated badly, the newest first. They cost nothing to find, and need no judge."""
        learn, version = self._data.sound, self.blueprint.number
        found = self._rated_badly([it for it in learn if it.reception and it.reception.version in (None, version)])
        # Studied cases are left out of the change's test, so half of those that may be bad are kept for it.
        unrated = sum(not case.reception or case.reception.rating is None for case in learn)
        return found[: (len(found) + unrated) // 2]

    def _rated_badly(self, cases: Sequence[Case]) -> list[CaseResult]:
        found = []
        for case in reversed(cases):
            if not ((heard := case.reception) and heard.is_disliked):
                continue
            reason = f"A person disliked it. {heard.comment}".strip()
            evaluation = Evaluation(
                id=EvaluationId.random(), case_id=case.id, score=0, reason=reason, output=heard.answer
            )
            if not case.is_personal and is_safe(case, self._services.validator):
                found.append(CaseResult(case, evaluation))
        return found
