"""The Workbench that a proposer is handed. It is built from learn cases, and holds no others."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

from agent_self_improvement.context.answers import labels_of
from agent_self_improvement.contracts.artifacts import STEP_PREFIX, Blueprint, ChangeSet, Rule, Working, every_step
from agent_self_improvement.contracts.cases import Case
from agent_self_improvement.contracts.components.optimizers import Candidate, Mutation
from agent_self_improvement.contracts.errors import InputError, SetupError
from agent_self_improvement.contracts.evaluation import CaseResult, Evaluation
from agent_self_improvement.contracts.ids import CaseId
from agent_self_improvement.contracts.improvement import Attempt, Draft, SearchConstraints, TextDraft, TextEdit
from agent_self_improvement.contracts.jobs import Job
from agent_self_improvement.contracts.llm import CacheScope, JsonSchema, LlmReply, LlmRequest, Message, ToolSpec
from agent_self_improvement.contracts.stored.search import Cause, Diagnosis
from agent_self_improvement.models.traits import efforts_below
from agent_self_improvement.optimize.search.mutations import added_by, in_words
from agent_self_improvement.optimize.search.pool import Pool
from agent_self_improvement.optimize.services import SearchServices
from agent_self_improvement.optimize.training_data import TrainingData, passes_unpaid
from agent_self_improvement.optimize.workbench.diagnosis import cause_of, diagnose
from agent_self_improvement.optimize.workbench.failures import FailureFinder
from agent_self_improvement.optimize.workbench.provenance import Provenance
from agent_self_improvement.optimize.workbench.replies import Replies, is_an_example
from agent_self_improvement.optimize.workbench.transcripts import transcripts
from agent_self_improvement.prompts.secrets import without_secrets
from agent_self_improvement.text.formatting import estimate_tokens
from agent_self_improvement.text.personal import REDACTED

FEWEST_OUTPUT_TOKENS = 1024
"""A proposer may write this many tokens even where the same model's answers are kept shorter."""
MOST_INPUT_TOKENS = 24_000
"""Beyond the agent's own texts, which are always shown whole."""
WITHHELD = "(withheld, as the run holds a secret)"


@dataclass
class LearnWorkbench:
    _parent: Candidate
    _provenance: Provenance
    _pool: Pool
    _replies: Replies
    _data: TrainingData
    _services: SearchServices
    _job: Job
    note: Callable[[str], None]

    def mutations(self, draft: Draft) -> list[Mutation]:
        """The draft with its provenance."""
        with self._services.store.read() as uow:
            stored = {name: uow.versions.sources(rule.id) for name, rule in self.blueprint.named(Rule).items()}
        found_here = self._pool.build(self._parent.mutations)[0].sources
        sources = {name: [*refs, *found_here.get(name, ())] for name, refs in stored.items()}
        return self._provenance.mutations(draft, self._pool.texts(self._pool.task.baseline), sources)

    @property
    def blueprint(self) -> Blueprint:
        return self._parent.blueprint

    @cached_property
    def diagnosis(self) -> Diagnosis:
        return diagnose([*self._parent.results.values()], self._cause_of)

    @property
    def showable_cases(self) -> Sequence[Case]:
        return self._data.showable

    @property
    def study_cases(self) -> Sequence[Case]:
        return self._data.for_study

    @property
    def successes(self) -> Sequence[CaseResult]:
        allowed = {case.id for case in (*self.showable_cases, *self.study_cases)}
        passed = (it for it in self._parent.results.values() if it.evaluation.passed and it.case.id in allowed)
        return [*filter(self._finder.may_show, passed)]

    async def replies(self) -> Mapping[CaseId, tuple[Case, Working]]:
        results, examples = self._results, [it for each in self._pool.candidates for it in each.blueprint.examples]
        self._provenance.note_words([*filter(is_an_example, results)], examples)
        passes = partial(passes_unpaid, self.blueprint, self._services, self._job)
        return await self._replies.without_luck(self._replies.passing(self.blueprint, results), results, passes)

    @property
    def unanswered_cases(self) -> Sequence[Case]:
        return self._replies.unanswered(self._replies.passing(self.blueprint, self._results))

    @property
    def calls_left(self) -> float:
        return self._job.budget.calls_left

    @property
    def unpromoted(self) -> Sequence[ChangeSet]:
        return [*self._pool.task.history.unpromoted, *self._pool.rejected_on(self._parent).recipes]

    @property
    def attempts(self) -> Sequence[Attempt]:
        scored = {each: added for each in self._pool.candidates if each.gains and (added := added_by(each))}
        self._provenance.note_edits([it for added in scored.values() for it in added if it.edit])
        return [self._attempt(each, added) for each, added in scored.items()]

    @property
    def texts(self) -> Mapping[str, str]:
        return self._pool.texts(self.blueprint).by_name

    @property
    def rubric(self) -> str:
        is_judged = any(case.is_open or case.insight for case in self._data.all_learn)
        return (self._services.rubric.confirmed if is_judged else "") or self._services.settings.rubric or ""

    @property
    def constraints(self) -> SearchConstraints:
        settings, catalog, task = self._services.settings, self._services.catalog, self._pool.task
        endpoint = self._services.endpoint(self.blueprint)
        allowed = settings.gates.allowed_models if task.may_change_model else ()
        has_fixed_replies = any(case.brief and case.brief.shapes_the_reply for case in self._data.sound)
        writer = catalog.describe(settings.proposer_model or settings.model)
        effort = self.blueprint.settings.reasoning_effort
        reply = max(writer.default_limit(None), FEWEST_OUTPUT_TOKENS)
        room = writer.context_tokens and max(writer.context_tokens - reply, writer.context_tokens // 2)
        most = MOST_INPUT_TOKENS + sum(map(estimate_tokens, self.texts.values()))
        return SearchConstraints(
            shortcuts=settings.shortcuts and not settings.is_wrapped,
            model_settings=not settings.is_wrapped,
            steps=not (settings.is_wrapped or has_fixed_replies),
            other_models=[name for name in allowed if catalog.describe(name).model != endpoint.model],
            rule_characters=settings.gates.max_rule_characters,
            output_tokens=self.blueprint.settings.max_output_tokens or endpoint.default_limit(effort),
            lower_efforts=efforts_below(endpoint.traits, effort) if task.margin else (),
            takes_temperature=endpoint.traits.takes_temperature(effort),
            only=task.only,
            protected=[STEP_PREFIX + it.name for it in every_step(self.blueprint.workflow.steps) if it.protected],
            writer_input_tokens=min(room or most, most),
            writer_output_tokens=reply,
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
        return [*map(self.blueprint.described, self._pool.tools)]

    async def failures(self, count: int) -> dict[Cause, list[CaseResult]]:
        missed, disliked = await self._finder.find(count)
        groups = defaultdict[Cause, list[CaseResult]](list, {"disliked": disliked} if disliked else {})
        for result in missed:
            groups[self._cause_of(result)].append(result)
        self._provenance.note_shown([*missed, *disliked], self.blueprint.examples)
        return dict(sorted(groups.items(), key=lambda group: -len(group[1])))

    async def successes_beside(self, failures: Sequence[CaseResult]) -> list[CaseResult]:
        found = await self._finder.successes_beside(failures)
        self._provenance.note_shown(found, self.blueprint.examples)
        return found

    def transcripts(self, results: Sequence[CaseResult], tokens: int) -> list[str]:
        written = transcripts([*map(self._without_secrets, results)], self.texts, tokens)
        self._provenance.note_shown(shown := results[: len(written)], self.blueprint.examples)
        self._provenance.times_shown.update({result.case.id for result in shown})
        return written

    def edited(self, edits: Sequence[TextEdit]) -> TextDraft:
        if barred := [edit.part for edit in edits if not self.constraints.allows(edit.part)]:
            raise InputError(f"The part {barred[0]} may not be changed.")
        if any(REDACTED in edit.new and REDACTED not in self.texts.get(edit.part, "") for edit in edits):
            raise InputError(f"{REDACTED} stands for a secret. Leave that passage as it is.")
        draft = TextDraft(change=ChangeSet(changes={}), rationale="Edit the texts.", edits=tuple(edits))
        whole, blueprint = self._pool.build([*self._parent.mutations, *self.mutations(draft)])
        self._pool.check(whole, blueprint)
        return draft.model_copy(update={"change": ChangeSet.between(self.blueprint.artifacts, blueprint.artifacts)})

    async def try_reply(self, case: Case, reply: str) -> CaseResult:
        message = Message(role="assistant", text=reply)
        result = await self._services.evaluator.score_reply(self.blueprint, case, message, self._job)
        self._replies.tried[case.id] = result
        return result

    async def score(self, change: ChangeSet, cases: Sequence[Case]) -> list[CaseResult]:
        self._provenance.studied.update(case.id for case in cases)
        self._provenance.note_cases(cases)
        candidate = self._services.blueprints.candidate(self.blueprint, Draft(change=change, rationale=""))
        self._job.progress.stage("Scoring a proposer's draft", len(cases))
        return await self._services.evaluator.grade_all(candidate, cases, self._job)

    async def ask(self, messages: Sequence[Message], schema: JsonSchema | None) -> LlmReply:
        settings = self._services.settings
        self._job.progress.stage("Waiting for the writer (proposer_model)", 1)
        writer = self._services.catalog.describe(settings.proposer_model or settings.model)
        request = LlmRequest(
            model=writer.model,
            max_output_tokens=FEWEST_OUTPUT_TOKENS if writer.default_limit(None) < FEWEST_OUTPUT_TOKENS else None,
            messages=tuple(map(self._masked, messages)),
            trace_id=f"propose_{self.blueprint.id}",
            budget=self._job.budget,
            output_schema=schema,
            cache=CacheScope(self._job.cache_scope),
        )
        return await self._services.llm.complete(request)

    @property
    def _results(self) -> list[CaseResult]:
        """Of the whole search, with those of this version's own line last."""
        return [it for each in (*self._pool.candidates, *self._parent.lineage) for it in each.results.values()]

    @property
    def _finder(self) -> FailureFinder:
        return FailureFinder(self._parent, self._provenance, self._data, self._services, self._job)

    def _attempt(self, candidate: Candidate, added: Sequence[Mutation]) -> Attempt:
        edits_this = candidate.parents[0] is self._parent and all(it.edit for it in added)
        # A case that is shown can no longer test this proposer's drafts, so no new one is.
        seen = (it for it in candidate.results.values() if edits_this and it.case.id in self._provenance.studied)
        return Attempt(
            change=in_words(added),
            fixed=candidate.fixed,
            broken=candidate.broken,
            cases=len(candidate.gains),
            is_in_use={*added} <= {*self._parent.mutations},
            failures=[it for it in seen if it.evaluation.missed and self._finder.may_show(it)],
        )

    def _masked(self, message: Message) -> Message:
        """A prompt or a tool's description may hold a secret too."""
        finds = self._services.validator.secrets_in
        return (
            message.model_copy(update={"text": without_secrets(message.text, finds)})
            if finds(message.text)
            else message
        )

    def _without_secrets(self, result: CaseResult) -> CaseResult:
        """A run that holds one keeps its place and its score, as the caller goes by its number."""
        if self._finder.may_show(result):
            return result
        case, evaluation = result.case, result.evaluation
        blank = Evaluation(id=evaluation.id, case_id=case.id, score=evaluation.score, output=WITHHELD)
        return CaseResult(Case(id=case.id, group=case.group, input=WITHHELD), blank)

    @cached_property
    def _labels(self) -> list[str]:
        return labels_of(self.showable_cases)

    def _cause_of(self, result: CaseResult) -> Cause:
        return cause_of(result, self._labels, expects_a_reply=result.case.id in self._data.with_a_reply)
