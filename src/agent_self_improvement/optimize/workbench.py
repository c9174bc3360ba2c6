"""The Workbench that a proposer is handed. It is built from learn cases, and holds no others."""

from collections import defaultdict
from collections.abc import Collection, Sequence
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
from agent_self_improvement.contracts.prompts import PromptValidator
from agent_self_improvement.contracts.stored.search import Cause, Diagnosis
from agent_self_improvement.evals.dataset import one_of_each_group
from agent_self_improvement.evals.evaluator import Evaluator
from agent_self_improvement.experiments.paired_scores import require_working
from agent_self_improvement.proposals.gates.safety import case_text
from agent_self_improvement.traces.diagnosis import cause_of
from agent_self_improvement.versions.blueprints import Blueprints
from agent_self_improvement.versions.examples import for_everyone

MOST_CASES_STUDIED = 100
ROOM_TO_REFLECT = 384
"""A proposer may write this many tokens even where the same model's answers are kept shorter."""


@dataclass(frozen=True)
class TrainingData:
    """The cases that every proposer of one search may use."""

    learn: Sequence[Case]
    suspect: Collection[CaseId]
    """Their labels look wrong. One among many examples does little harm, and a rule drawn from it would."""
    evaluator: Evaluator
    validator: PromptValidator
    may_move: bool
    corrected: Sequence[Case] = ()
    """Runs that someone found fault with, which no rubric can score yet."""

    @cached_property
    def showable(self) -> Sequence[Case]:
        return self._showable(with_end_users=self.evaluator.kernel.loop.settings.feedback.share_cases)

    @cached_property
    def withheld(self) -> int:
        """How many more could be examples, if end users' cases were shared."""
        if not any(case.is_an_end_users for case in self.learn):
            return 0
        return len(self._showable(with_end_users=True)) - len(self.showable)

    def _showable(self, *, with_end_users: bool) -> list[Case]:
        cases = self.learn if self.evaluator.scorer.expects_answer else ()
        return showable(cases, self.validator, with_end_users=with_end_users)

    @cached_property
    def for_study(self) -> list[Case]:
        """Half of the cases at most, from the far end of the order that races start from."""
        sample = one_of_each_group((case for case in self.learn if not case.is_personal), lambda case: case.id)
        half = sample[::-1][: min(len(sample) // 2, MOST_CASES_STUDIED)]
        return [case for case in half if case.id not in self.suspect and _is_safe(case, self.validator)]


@dataclass
class LearnWorkbench:
    blueprint: Blueprint
    diagnosis: Diagnosis
    unpromoted: Sequence[ChangeSet]
    _seen: Sequence[CaseResult]
    _training_data: TrainingData
    _blueprints: Blueprints
    _job: Job
    studied: set[CaseId] = field(default_factory=set)

    def __post_init__(self) -> None:
        self._evaluator = self._training_data.evaluator
        self._end_users_shown: list[CaseRef] = []

    def submission(self, draft: Draft, author: str) -> Submission:
        """A model's word on where a rule came from is not enough for review or erasure to rest on.

        So each new rule is also put down to every end user's case that was shown, and to the rules that it replaces.
        """
        changes, old = draft.change.changes, self.blueprint.named(Rule)
        with self._evaluator.store.read() as uow:
            inherited = [ref for name in changes.keys() & old.keys() for ref in uow.versions.sources(old[name].id)]
        sources = {
            name: tuple(dict.fromkeys((*draft.sources.get(name, ()), *self._end_users_shown, *inherited)))
            for name, part in changes.items()
            if isinstance(part, Rule)
        }
        fields = {**dict(draft), "sources": {name: refs for name, refs in sources.items() if refs}}
        return Submission(**fields, author=author, studied=frozenset(self.studied))

    @property
    def showable_cases(self) -> Sequence[Case]:
        return self._training_data.showable

    @property
    def study_cases(self) -> Sequence[Case]:
        return self._training_data.for_study

    @property
    def successes(self) -> Sequence[CaseResult]:
        showable = {case.id for case in self.showable_cases}
        return [graded for graded in self._seen if graded.evaluation.passed and graded.case.id in showable]

    @property
    def calls_left(self) -> float:
        return self._job.budget.calls_left

    @property
    def constraints(self) -> SearchConstraints:
        loop = self._evaluator.kernel.loop
        endpoint, gates = loop.endpoint(self.blueprint), loop.settings.gates
        allowed = gates.allowed_models if self._training_data.may_move else ()
        return SearchConstraints(
            shortcuts=loop.settings.shortcuts and not loop.entry,
            model_settings=not loop.entry,
            steps=not loop.entry
            and not any(case.brief and case.brief.shapes_the_reply for case in self._training_data.learn),
            other_models=[name for name in allowed if loop.catalog.describe(name).model != endpoint.model],
            rule_characters=gates.max_rule_characters,
            output_tokens=self.blueprint.settings.max_output_tokens or endpoint.max_output_tokens,
        )

    @cached_property
    def has_embeddings(self) -> bool:
        try:
            self._evaluator.scoring.embedder.embed(["Is there an embedding model?"])
        except SetupError as error:
            self._job.announce(f"Examples are ranked by keywords alone. {error}")
            return False
        return True

    async def tools(self) -> Sequence[ToolSpec]:
        tools = self._evaluator.kernel.loop.toolbox.permitted(self.blueprint).values()
        for tool in tools:
            await tool.prepare()
        return [self.blueprint.described(tool.spec) for tool in tools]

    async def failures(self, count: int) -> dict[Cause, list[CaseResult]]:
        groups, labels = defaultdict[Cause, list[CaseResult]](list), labels_of(self.showable_cases)
        disliked = self._disliked[:count]
        missed = [] if disliked else await self._missed(count)
        causes: list[tuple[Cause, CaseResult]] = [(cause_of(graded, labels), graded) for graded in missed]
        # Corrections take the places that failures leave, and at least half.
        corrected = self._turned_down(self._training_data.corrected)[: max(count - len(missed), count // 2)]
        causes = causes[: count - len(corrected)]
        causes += [("disliked", graded) for graded in disliked or corrected]
        for cause, graded in causes:
            groups[cause].append(graded)
            self.studied.add(graded.case.id)
            self._end_users_shown += [graded.case.ref] * (not graded.case.is_the_operators)
        return dict(sorted(groups.items(), key=lambda group: -len(group[1])))

    async def _missed(self, count: int) -> list[CaseResult]:
        found: list[CaseResult] = []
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

    async def score(self, change: ChangeSet, cases: Sequence[Case]) -> list[CaseResult]:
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

    @property
    def _disliked(self) -> list[CaseResult]:
        """Answers that people turned down, the newest first. They cost nothing to find, and need no judge."""
        learn, version = self._training_data.learn, self.blueprint.number
        found = self._turned_down([it for it in learn if it.reception and it.reception.version in (None, version)])
        # What is studied cannot speak for the change, so as many that may be bad are left to test it on.
        unrated = sum(not case.reception or case.reception.rating is None for case in learn)
        return found[: (len(found) + unrated) // 2]

    def _turned_down(self, cases: Sequence[Case]) -> list[CaseResult]:
        found = []
        for case in reversed(cases):
            if not ((heard := case.reception) and heard.is_disliked):
                continue
            reason = f"A person disliked it. {heard.comment}".strip()
            evaluation = Evaluation(
                id=EvaluationId.random(), case_id=case.id, score=0, reason=reason, output=heard.answer
            )
            if not case.is_personal and _is_safe(case, self._training_data.validator):
                found.append(CaseResult(case, evaluation))
        return found


def showable(cases: Sequence[Case], validator: PromptValidator, *, with_end_users: bool) -> list[Case]:
    answered = (case for case in cases if (case.expected, case.expected_calls) != (None, None))
    safe = (case for case in answered if _is_safe(case, validator))
    return sorted(for_everyone(safe, with_end_users=with_end_users), key=lambda case: case.id)


def _is_safe(case: Case, validator: PromptValidator) -> bool:
    text = case_text(case)
    return not validator.secrets_in(text) and not validator.forbidden_in(text)
