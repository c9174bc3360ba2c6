"""The Workbench that a proposer is handed. It is built from learn cases, and holds no others."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from agent_self_improvement.contracts.artifacts import Blueprint, ChangeSet
from agent_self_improvement.contracts.cases import Case
from agent_self_improvement.contracts.errors import SetupError
from agent_self_improvement.contracts.evaluation import Evaluation, Graded
from agent_self_improvement.contracts.ids import CaseId, EvaluationId
from agent_self_improvement.contracts.improvement import Draft
from agent_self_improvement.contracts.jobs import Job
from agent_self_improvement.contracts.llm import CacheScope, JsonSchema, LlmReply, LlmRequest, Message
from agent_self_improvement.contracts.prompts import PromptValidator
from agent_self_improvement.core.blueprints import Blueprints
from agent_self_improvement.core.casebook import one_of_each_group
from agent_self_improvement.core.evaluator import Evaluator
from agent_self_improvement.core.gates.safety import case_text
from agent_self_improvement.core.tally import require_working

MOST_CASES_STUDIED = 100
ROOM_TO_REFLECT = 384
"""A proposer may write this many tokens even where the same model's answers are kept shorter."""


@dataclass
class LearnWorkbench:
    blueprint: Blueprint
    unpromoted: Sequence[ChangeSet]
    _learn: Sequence[Case]
    _evaluator: Evaluator
    _blueprints: Blueprints
    _validator: PromptValidator
    _job: Job
    studied: set[CaseId] = field(default_factory=set)

    @cached_property
    def showable_cases(self) -> Sequence[Case]:
        return showable(self._learn, self._validator) if self._evaluator.scorer.expects_answer else []

    @property
    def calls_left(self) -> float:
        return self._job.budget.calls_left

    @property
    def allows_shortcuts(self) -> bool:
        return self._evaluator.scoring.settings.shortcuts

    @cached_property
    def has_embeddings(self) -> bool:
        try:
            self._evaluator.scoring.embedder.embed(["Is there an embedding model?"])
        except SetupError as error:
            self.note(f"Examples are ranked by keywords alone. {error}")
            return False
        return True

    async def failures(self, count: int) -> list[Graded]:
        found = self._disliked[:count]
        self.studied.update(graded.case.id for graded in found)
        return found or await self._missed(count)

    async def _missed(self, count: int) -> list[Graded]:
        found: list[Graded] = []
        errors: list[str] = []
        self._job.progress.stage("Looking for failures to learn from", len(self.study_cases))
        async with self._evaluator.grade_each(self.blueprint, self.study_cases, self._job) as results:
            async for graded in results:
                self.studied.add(graded.case.id)
                if graded.evaluation.error:
                    errors.append(graded.evaluation.error)
                    require_working(errors, len(self.studied) - len(errors))
                elif graded.evaluation.missed:
                    found.append(graded)
                if len(found) == count:
                    break
        return found

    async def score(self, change: ChangeSet, cases: Sequence[Case]) -> list[Graded]:
        self.studied.update(case.id for case in cases)
        candidate = self._blueprints.candidate(self.blueprint, Draft(change=change, rationale=""))
        self._job.progress.stage("Scoring a proposer's idea", len(cases))
        return await self._evaluator.grade_all(candidate, cases, self._job)

    async def ask(self, messages: Sequence[Message], schema: JsonSchema | None) -> LlmReply:
        loop = self._evaluator.kernel.loop
        self._job.progress.stage("Waiting for the proposer's model", 1)
        model = loop.settings.proposer_model or loop.settings.model
        request = LlmRequest(
            model=model,
            max_output_tokens=max(loop.catalog.describe(model).max_output_tokens, ROOM_TO_REFLECT),
            messages=tuple(messages),
            trace_id=f"propose_{self.blueprint.id}",
            budget=self._job.budget,
            output_schema=schema,
            cache=CacheScope(self._job.cache_scope),
        )
        return await loop.llm.complete(request)

    def note(self, text: str) -> None:
        self._job.progress.note(text)

    @cached_property
    def study_cases(self) -> list[Case]:
        """Half of the cases at most, from the far end of the order that races start from."""
        sample = one_of_each_group((case for case in self._learn if not case.is_personal), lambda case: case.id)
        half = sample[::-1][: min(len(sample) // 2, MOST_CASES_STUDIED)]
        return [case for case in half if _is_safe(case, self._validator)]

    @property
    def _disliked(self) -> list[Graded]:
        """Answers that people turned down, the newest first. They cost nothing to find, and need no judge."""
        found = []
        for case in reversed(self._learn):
            heard = case.reception
            if not (heard and heard.is_disliked and heard.version in (None, self.blueprint.number)):
                continue
            reason = f"A person disliked it. {heard.comment}".strip()
            evaluation = Evaluation(
                id=EvaluationId.random(), case_id=case.id, score=0, reason=reason, output=heard.answer
            )
            if not case.is_personal and _is_safe(case, self._validator):
                found.append(Graded(case, evaluation))
        # What is studied cannot speak for the change, so as many that may be bad are left to test it on.
        unrated = sum(not case.reception or case.reception.rating is None for case in self._learn)
        return found[: (len(found) + unrated) // 2]


def showable(cases: Sequence[Case], validator: PromptValidator) -> list[Case]:
    answered = (case for case in cases if (case.expected is not None or case.expected_calls) and not case.is_personal)
    return sorted((case for case in answered if _is_safe(case, validator)), key=lambda case: case.id)


def _is_safe(case: Case, validator: PromptValidator) -> bool:
    text = case_text(case)
    return not validator.secrets_in(text) and not validator.forbidden_in(text)
