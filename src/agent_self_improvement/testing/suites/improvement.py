"""What every proposer, gate and report renderer must do."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import pytest

from agent_self_improvement.contracts.artifacts import Blueprint, ChangeSet, ExampleSet
from agent_self_improvement.contracts.budget import Usage
from agent_self_improvement.contracts.cases import Case
from agent_self_improvement.contracts.components.reporting import ArtifactDiff, CaseRow, Report, ReportRenderer
from agent_self_improvement.contracts.evaluation import CaseResult, Evaluation
from agent_self_improvement.contracts.experiments import Experiment
from agent_self_improvement.contracts.ids import CaseId, EvaluationId, ExperimentId
from agent_self_improvement.contracts.improvement import (
    Attempt,
    Dossier,
    Gate,
    Proposer,
    SearchConstraints,
    TextDraft,
    TextEdit,
)
from agent_self_improvement.contracts.llm import JsonSchema, LlmReply, Message, ToolSpec
from agent_self_improvement.contracts.stored.search import Cause, Diagnosis
from agent_self_improvement.optimize.texts import Texts
from agent_self_improvement.optimize.workbench.transcripts import transcripts
from agent_self_improvement.testing import samples

CASES = [samples.case(f"Question {number}", f"answer {number % 3}") for number in range(12)]


@dataclass
class FailingAgentBench:
    """A Workbench whose agent gets every case wrong, and whose proposer model always says `reply`."""

    showable_cases: Sequence[Case]
    reply: str = ""
    blueprint: Blueprint = field(default_factory=samples.blueprint)
    unpromoted: Sequence[ChangeSet] = ()
    has_embeddings: bool = False
    constraints: SearchConstraints = field(default_factory=SearchConstraints)
    diagnosis: Diagnosis = field(default_factory=lambda: Diagnosis(cases=12, causes={"missing knowledge": 12}))
    successes: Sequence[CaseResult] = ()
    calls_left: float = 100
    unanswered_cases: Sequence[Case] = ()
    attempts: Sequence[Attempt] = ()
    rubric: str = ""
    notes: list[str] = field(default_factory=list)

    @property
    def study_cases(self) -> Sequence[Case]:
        return self.showable_cases

    @property
    def texts(self) -> Mapping[str, str]:
        return Texts(self.blueprint).by_name

    async def replies(self) -> Mapping[CaseId, tuple[Case, str]]:
        return {}

    async def successes_beside(self, failures: Sequence[CaseResult]) -> list[CaseResult]:
        return []

    def transcripts(self, results: Sequence[CaseResult], tokens: int) -> list[str]:
        return transcripts(results, self.texts, tokens)

    def edited(self, edits: Sequence[TextEdit]) -> TextDraft:
        texts = Texts(self.blueprint)
        for edit in edits:
            texts = texts.after(texts.changes_for(edit))
        change = ChangeSet.between(self.blueprint.artifacts, texts.blueprint.artifacts)
        return TextDraft(change=change, rationale="Edit the texts.", edits=tuple(edits))

    async def try_reply(self, case: Case, reply: str) -> CaseResult:
        return (await self.score(ChangeSet(changes={}), [case]))[0]

    async def tools(self) -> Sequence[ToolSpec]:
        return ()

    async def failures(self, count: int) -> dict[Cause, list[CaseResult]]:
        missed = await self.score(ChangeSet(changes={}), self.showable_cases[:count])
        return {"missing knowledge": missed} if missed else {}

    async def score(self, change: ChangeSet, cases: Sequence[Case]) -> list[CaseResult]:
        return [CaseResult(case, Evaluation(id=EvaluationId.random(), case_id=case.id, score=0)) for case in cases]

    async def ask(self, messages: Sequence[Message], schema: JsonSchema | None) -> LlmReply:
        return LlmReply(message=Message(role="assistant", text=self.reply), usage=Usage(calls=1))

    def note(self, text: str) -> None:
        self.notes.append(text)


class ProposerContract:
    """Needs `proposer`. If it calls a model, override `reply` with one that it would like."""

    @pytest.fixture
    def reply(self) -> str:
        return ""

    def test_drafts_explained_changes_from_the_cases_that_it_was_given(self, proposer: Proposer, reply: str) -> None:
        bench = FailingAgentBench(CASES, reply)
        drafts = asyncio.run(proposer.propose(bench))
        assert drafts
        for draft in drafts:
            assert draft.rationale
            assert draft.change.applied_to(bench.blueprint.artifacts) != bench.blueprint.artifacts
            shown = [part.cases for part in draft.change.changes.values() if isinstance(part, ExampleSet)]
            assert {ref for refs in (*shown, *draft.sources.values()) for ref in refs} <= {c.ref for c in CASES}

    def test_copes_with_having_no_cases(self, proposer: Proposer, reply: str) -> None:
        drafts = asyncio.run(proposer.propose(FailingAgentBench([], reply)))
        assert not any(draft.sources for draft in drafts)


class GateContract:
    """Needs `gate`."""

    def test_answers_the_same_each_time_and_with_a_reason(self, gate: Gate) -> None:
        free = Dossier(samples.proposal("Be kind."), samples.blueprint(), samples.blueprint("Be kind."), CASES)
        untested = Experiment(id=ExperimentId.random(), conclusion="untested", explanation="No cases.")
        for dossier in (free, replace(free, experiment=untested)):
            result = gate.check(dossier)
            assert result == gate.check(dossier)
            assert result is None or (result.gate and result.reason)


class ReportRendererContract:
    """Needs `renderer`."""

    def test_shows_the_change_the_cases_and_the_way_back(self, renderer: ReportRenderer) -> None:
        row = CaseRow(
            case_id="case_1",
            input="Where is it",
            expected="late",
            before="lost",
            after="late",
            before_score=0,
            after_score=1,
        )
        diff = ArtifactDiff(name="backstory", lines=("@@ -1 +1 @@", "-Be brief.", "+Be kind."))
        text = renderer.render(Report(samples.proposal(status="approved"), 3, 4, [diff], [row], []))
        wanted = ("A kinder tone.", "Be brief.", "Be kind.", "Where is it", "lost", "asi rollback 3")
        assert [part for part in wanted if part not in text] == []
