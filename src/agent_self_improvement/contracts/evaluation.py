"""Scoring runs against cases."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from math import comb
from pathlib import Path
from typing import Protocol

from pydantic import Field, JsonValue

from agent_self_improvement.contracts.artifacts import Blueprint
from agent_self_improvement.contracts.budget import Usage
from agent_self_improvement.contracts.cases import Case, CaseContent
from agent_self_improvement.contracts.components.commands import Workspace
from agent_self_improvement.contracts.components.context import Embedder
from agent_self_improvement.contracts.ids import CaseId, EvaluationId
from agent_self_improvement.contracts.llm import JsonSchema, LlmReply, Message, ToolCall, ToolSpec
from agent_self_improvement.contracts.records import Record
from agent_self_improvement.contracts.runs import Run
from agent_self_improvement.contracts.settings import Settings
from agent_self_improvement.contracts.trajectory import Trajectory
from agent_self_improvement.text.display import Displayable

Ask = Callable[[Sequence[Message], JsonSchema], Awaitable[LlmReply]]

CaseSource = str | Path | Iterable[Mapping[str, object]]
"""A file, or rows such as a JSON Lines file holds."""

SCORING_REVISION = 3
"""Part of every stored score's key. Raise it when a built-in scorer or the judge would score a reply differently."""

TOLERANCE = 0.05
"""Graded scorers waver by this much between answers that are equally good."""


class Score(Record):
    value: float = Field(ge=0, le=1)
    reason: str = ""


class TestRun(Record):
    __test__ = False

    passed: int
    failed: int
    summary: str


class TestRunner(Protocol):
    async def run(self, target: str, files: Mapping[str, str]) -> TestRun:
        """Runs tests in a scratch folder that holds `files`. Raises InfrastructureError when none could run."""


@dataclass(frozen=True)
class Surroundings:
    """What a scorer may use that is the same for every run."""

    settings: Settings
    folder: Path
    embedder: Embedder
    tests: TestRunner


@dataclass(frozen=True)
class ScoringContext(Surroundings):
    tools: Mapping[str, ToolSpec]
    """The tools of the version that made the run, by name."""
    ask_judge: Ask
    """Calls the judge's model, under the job's budget."""
    expected_state: Callable[[Case], Awaitable[JsonValue]] | None = None
    """The state that a case's expected calls leave in a fresh environment. None if the agent has no environment."""
    workspace: Workspace | None = None
    """The copy of the folder that the run was made in, if the agent or the scorer is a command."""


class Scorer(ABC):
    expects_answer = True
    """Whether a case's `expected` is an answer that could be shown as an example, unlike a pattern."""

    def objection(self, case: CaseContent) -> str | None:
        """Why this case cannot be scored, found before any model is paid to answer it."""
        return "it has no expected answer" if case.expected is None else None

    def fingerprint(self, case: Case, context: Surroundings) -> object:
        """Anything beyond the case and the run that the score depends on, for the cache's key."""
        return None

    @abstractmethod
    async def score(self, case: Case, run: Run, context: ScoringContext) -> Score:
        """Scores `run.output`, or the whole of `run.trajectory`.

        Raise InfrastructureError when no score can be had. The case then counts as an error, not as a zero.
        """


class Evaluation(Record):
    """How one version did on one case. It has a score or an error, never both."""

    id: EvaluationId
    case_id: CaseId
    score: float | None = None
    reason: str = ""
    error: str | None = None
    crashed: bool = False
    """The error is that the agent's command failed. That counts against a version only if another does not fail."""
    hung_tool: str | None = None
    """The error is that this tool, or this method of the environment, ran out of time."""
    output: str = ""
    calls: tuple[ToolCall, ...] = ()
    prompts_read: tuple[str, ...] = ()
    """By the user's function or command."""
    usage: Usage = Usage()
    """What the answer costs to make, even when this one came from the cache."""
    trajectory: Trajectory | None = Field(None, repr=False)
    """None if the case was not run, or was run by a release that kept no trajectories."""
    expires_at: datetime | None = Field(None, repr=False)
    """Set if only its own job can reuse it."""

    @property
    def passed(self) -> bool:
        return self.score is not None and self.score >= 1 - TOLERANCE

    @property
    def missed(self) -> bool:
        return self.score is not None and not self.passed

    @property
    def answer(self) -> str:
        """The calls and the output, for a person or a model to read."""
        return "; ".join(filter(None, [*map(str, self.calls), self.output]))


@dataclass(frozen=True)
class CaseResult:
    case: Case
    evaluation: Evaluation
    tries: tuple[Evaluation, ...] = ()
    """Each try, if the case was repeated. `evaluation` is then the worst of them, with their mean score."""

    @classmethod
    def of_tries(cls, case: Case, tries: Sequence[Evaluation]) -> "CaseResult":
        if len(tries) == 1:
            return cls(case, tries[0])
        scores = [each.score for each in tries if each.score is not None]
        worst = min(tries, key=lambda each: (each.score is None, each.score))
        mean = sum(scores) / len(scores) if scores else None
        return cls(case, worst.model_copy(update={"score": mean}), tuple(tries))

    @property
    def every_try(self) -> tuple[Evaluation, ...]:
        return self.tries or (self.evaluation,)

    def pass_chance(self, k: int) -> float | None:
        """The chance that k tries all pass, estimated from the scored ones. None if there are fewer than k."""
        scored = [each for each in self.every_try if each.score is not None]
        return comb(sum(each.passed for each in scored), k) / comb(len(scored), k) if len(scored) >= k else None


class SliceScore(Record):
    name: str
    score: float
    cases: int


@dataclass(frozen=True, repr=False)
class Scorecard(Displayable):
    blueprint: Blueprint
    results: tuple[CaseResult, ...]
    usage: Usage
    stopped: str | None = None
    """Why the remaining cases were not run."""
    user_usage: Usage = field(default_factory=Usage)
    """The part of `usage` that went on simulated users."""
    stored_trajectory: Callable[[EvaluationId], Trajectory | None] = field(default=lambda _: None, compare=False)
    edited: tuple[str, ...] = ()
    """The prompt files that were scored as they stand, and differ from the active version."""

    @property
    def subject(self) -> str:
        """What was scored, to start a sentence with."""
        return f"The edited {', '.join(self.edited)}" if self.edited else f"Version {self.version}"

    def trajectory(self, evaluation: Evaluation) -> Trajectory | None:
        """What happened in one try. A conversation is read from the store, as thousands would not fit in memory."""
        return evaluation.trajectory or self.stored_trajectory(evaluation.id)

    @property
    def pass_k(self) -> list[float | None]:
        """For k from 1 to the number of repeats, the chance that k tries at a case all pass."""
        means = []
        for k in range(1, max((len(result.every_try) for result in self.results), default=0) + 1):
            chances = [chance for result in self.results if (chance := result.pass_chance(k)) is not None]
            means.append(sum(chances) / len(chances) if chances else None)
        return means

    @property
    def version(self) -> int | None:
        return self.blueprint.number

    @property
    def cases(self) -> int:
        return len(self.results)

    @property
    def errors(self) -> int:
        return sum(result.evaluation.score is None for result in self.results)

    @property
    def score(self) -> float | None:
        """The mean over scored cases, or None when there are none."""
        scores = [result.evaluation.score for result in self.results if result.evaluation.score is not None]
        return sum(scores) / len(scores) if scores else None

    @property
    def slices(self) -> list[SliceScore]:
        """By split, by tag and for golden cases, the weakest first."""
        groups: dict[str, list[float]] = {}
        for result in self.results:
            case, score = result.case, result.evaluation.score
            if score is not None:
                for name in filter(None, {case.split, "golden" if case.golden else None, *case.tags}):
                    groups.setdefault(name, []).append(score)
        slices = (SliceScore(name=name, score=sum(s) / len(s), cases=len(s)) for name, s in groups.items())
        return sorted(slices, key=lambda part: (part.score, part.name))

    def shortfall(self, min_score: float | None) -> str | None:
        """Why a build should fail on this result."""
        if self.stopped or self.score is None or 2 * self.errors > self.cases:
            causes = (result.evaluation.error for result in self.results if result.evaluation.error)
            cause = (self.stopped or next(causes, "")).partition("\n")[0]
            return f"{cause}\n{self.errors} of {self.cases} cases were not scored. Once that is fixed, run it again."
        if min_score is not None and not self.score >= min_score - 1e-9:
            return f"The score, {self.score:.3f}, is under the minimum of {min_score:g}."
        tries = [result.every_try for result in self.results]
        at_worst = sum(sum(it.score or 0 for it in each) / len(each) for each in tries) / self.cases
        if min_score is not None and at_worst < min_score - 1e-9:
            errors = sum(any(it.error for it in each) for each in tries)
            return f"{errors} cases had errors, and could put the score under the minimum. Run it again."
        return None

    def worst(self, count: int) -> list[CaseResult]:
        missed = (result for result in self.results if result.evaluation.missed)
        return sorted(missed, key=lambda result: result.evaluation.score or 0)[:count]

    def _main_fields(self) -> dict[str, object]:
        return {name: getattr(self, name) for name in ("version", "score", "cases", "errors", "stopped", "usage")}

    def _detail_rows(self) -> list[dict[str, object]]:
        return [
            {"input": case.asked, "expected": case.wanted, "got": evaluation.answer, "score": evaluation.score}
            for case, evaluation in ((result.case, result.evaluation) for result in self.worst(10))
        ]


class CaseFile(Record):
    cases: tuple[CaseContent, ...]
    columns: dict[str, str]
    """The part of a case that each of the file's columns was read as."""
    notes: tuple[str, ...] = ()
    """What was left out, or could have been read another way."""


class ReadOptions(Record):
    """How to read a file that is ambiguous. `input` and `expected` name columns."""

    input: str | None = None
    expected: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    scorer: str = "exact"
    """The agent's scorer. To `json` a list is one answer, and to `contains` it is several."""


AS_IT_IS = ReadOptions()


class CaseReader(Protocol):
    def read(self, source: CaseSource, options: ReadOptions = AS_IT_IS) -> CaseFile:
        """Reads the whole file, or raises InputError naming the line."""

    def write(self, cases: Sequence[CaseContent], path: Path) -> None:
        """In the format that the suffix names. `read` gives the same cases back."""

    def revise(self, case: CaseContent, expected: str) -> CaseContent:
        """The case with a new expected answer, read as a file's cell would be."""

    def suggest_scorer(self, cases: Sequence[CaseContent], current: str) -> str | None:
        """A scorer that suits these answers better than the current one."""
