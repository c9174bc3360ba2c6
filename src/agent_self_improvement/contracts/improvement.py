"""Drafts of a change, the proposers that write them, and the gates that judge them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

from pydantic import ValidationError

from agent_self_improvement.contracts.artifacts import Blueprint, ChangeSet, Working
from agent_self_improvement.contracts.cases import Case, CaseRef
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.contracts.evaluation import CaseResult
from agent_self_improvement.contracts.experiments import Experiment
from agent_self_improvement.contracts.ids import CaseId, RunId
from agent_self_improvement.contracts.llm import JsonSchema, LlmReply, Message, ReasoningEffort, ToolSpec
from agent_self_improvement.contracts.records import Record, explain
from agent_self_improvement.contracts.stored.search import Cause, Diagnosis, SearchSummary

GateOutcome = Literal["fail", "review", "pass", "skipped"]
"""The most serious first. `review` asks for a person, and `skipped` means that there was nothing to check."""


class Draft(Record):
    """A change to the agent, and the reason for it."""

    change: ChangeSet
    rationale: str
    expected_benefit: str = ""
    required_tests: tuple[str, ...] = ()
    sources: dict[str, tuple[CaseRef, ...]] = {}
    """The cases that each text was drawn from. Editing or removing one withdraws a rule."""


class TextEdit(Record):
    """Replaces one passage of a text. With no `old` passage it adds to the end, which in a prompt makes a rule."""

    part: str
    old: str = ""
    new: str
    reason: str = ""
    sources: tuple[CaseRef, ...] = ()


class TextDraft(Draft):
    """A draft that remembers its edits, so that each can be merged into another candidate or taken out again."""

    edits: tuple[TextEdit, ...]


class Submission(Draft):
    """A draft, with what the pipeline knows of where it came from."""

    author: str
    studied: frozenset[CaseId] = frozenset()
    """The cases that the author saw. They are left out of its test."""
    runs_seen: frozenset[RunId] = frozenset()
    """The runs that the author could read. Cases made from them are left out of its test too."""
    rivals: int = 1
    """How many candidates this one was chosen from."""
    account: SearchSummary | None = None
    """The search that found it."""
    is_rationed: bool = False
    """A cycle chose it on half of the learn cases. It must win on the other half before a held-out test."""
    is_refit: bool = False
    run_id: RunId | None = None
    """The run in which the agent asked for it."""
    heard_from: str | None = None
    """That run's end user."""
    untrusted: bool = False
    """An end user's words or a tool's output may have steered its author."""
    is_beyond_cases: bool = False
    """No case would exercise it, as cases run only the main workflow. So a person must decide."""


class Reason(NamedTuple):
    code: str
    text: str


class GateResult(Record):
    """What one gate decided about a change."""

    gate: str
    outcome: GateOutcome
    reason: str
    """For people. Its wording may change between releases."""
    code: str | None = None
    """For programs: a stable name for the first reason. A plugin's gate need not give one."""

    @classmethod
    def of(cls, gate: str, outcome: GateOutcome, reasons: Sequence[Reason]) -> "GateResult":
        return cls(gate=gate, outcome=outcome, code=reasons[0].code, reason=" ".join(each.text for each in reasons))

    @property
    def blocks_activation(self) -> bool:
        return self.outcome in ("fail", "review")

    def __str__(self) -> str:
        return f"{self.gate}{' (skipped)' if self.outcome == 'skipped' else ''}: {self.reason}"


@dataclass(frozen=True)
class Dossier:
    """What a gate is given. Each gate runs twice: before the experiment, and again with its results."""

    submission: Submission
    baseline: Blueprint
    candidate: Blueprint
    learn_cases: Sequence[Case]
    review_requested: bool = False
    experiment: Experiment | None = None
    held_because: str = ""
    """Why it must wait for a person even though no review was requested. Empty if it need not."""


class Gate(Protocol):
    def check(self, dossier: Dossier) -> GateResult | None:
        """Returns None to stay out of the verdict, for example until `dossier.experiment` is there."""


@dataclass(frozen=True)
class SearchConstraints:
    """What the operator's settings leave open to a proposer."""

    shortcuts: bool = False
    other_models: Sequence[str] = ()
    rule_characters: int = 2000
    output_tokens: int = 4096
    """The longest that a reply can be today."""
    lower_efforts: Sequence[ReasoningEffort] = ()
    """Those under today's. Empty if the model does not reason, or if too few cases are held out to prove a saving."""
    takes_temperature: bool = True
    model_settings: bool = True
    """Not for a wrapped function, which calls its model itself."""
    steps: bool = True
    """Whether a step may be added. A function would be called twice, and an application's tools would be lost."""
    only: Sequence[str] = ()
    """The parts that may change. Empty allows all."""
    protected: Sequence[str] = ()
    """The parts that may not, whatever `only` says."""
    writer_input_tokens: int = 24_000
    writer_output_tokens: int = 4096
    """The room in one request to the proposer's model, and in its reply."""

    def allows(self, part: str) -> bool:
        """`description` covers `description/TOOL`, and that covers its arguments."""

        def is_in(parts: Sequence[str]) -> bool:
            return any(f"{part}/".startswith(f"{each}/") for each in parts)

        return (not self.only or is_in(self.only)) and not is_in(self.protected)


@dataclass(frozen=True)
class Attempt:
    """A change that this search has scored, and how it did beside the version that it changed."""

    change: str
    fixed: int
    broken: int
    cases: int
    is_in_use: bool
    """It is part of the version that is being edited."""
    failures: Sequence[CaseResult] = ()
    """If it edited this version's texts: its failed runs, on cases that this proposer has already studied."""


class Workbench(Protocol):
    """All that a proposer can reach. No held-out case, score or gate reason is behind it."""

    @property
    def blueprint(self) -> Blueprint:
        """The version to edit: the active one, or a candidate that the optimizer is building on."""

    @property
    def diagnosis(self) -> Diagnosis: ...

    @property
    def successes(self) -> Sequence[CaseResult]:
        """The showable and study cases that this version has got right in this search."""

    async def replies(self) -> Mapping[CaseId, tuple[Case, Working]]:
        """The newest reply or run that passed the scorer in this search, for each case that everyone may be shown.

        A case that wrong replies pass too is left out.
        """

    @property
    def unanswered_cases(self) -> Sequence[Case]:
        """Those that could be examples, but have no reply that passes, and have not been given to `try_reply`."""

    @property
    def showable_cases(self) -> Sequence[Case]:
        """The learn cases that could be shown to the agent as examples."""

    @property
    def study_cases(self) -> Sequence[Case]:
        """The cases to try drafts on: at most half of the learn cases, so that the rest can test the result."""

    @property
    def calls_left(self) -> float:
        """The model calls left for the whole search, including the scoring of the drafts."""

    @property
    def unpromoted(self) -> Sequence[ChangeSet]:
        """Changes that were tried on this version and not promoted."""

    @property
    def attempts(self) -> Sequence[Attempt]:
        """The changes that this search has scored, the oldest first."""

    @property
    def texts(self) -> Mapping[str, str]:
        """Each text that the agent is told, by the part's name: prompts, descriptions, and the prompts of steps."""

    @property
    def rubric(self) -> str:
        """What a judge goes by. Empty if there is none."""

    @property
    def has_embeddings(self) -> bool: ...

    @property
    def constraints(self) -> SearchConstraints: ...

    async def tools(self) -> Sequence[ToolSpec]:
        """The agent's tools, as its model sees them."""

    async def failures(self, count: int) -> dict[Cause, list[CaseResult]]:
        """Up to `count` learn cases that the agent gets wrong, the commonest cause first. Errors are not among them."""

    async def successes_beside(self, failures: Sequence[CaseResult]) -> list[CaseResult]:
        """Tries a few of the failed conversations again, and gives the tries that pass."""

    def transcripts(self, results: Sequence[CaseResult], tokens: int) -> list[str]:
        """What happened in each run, for a model to read. The last ones are left out if there is no room for them."""

    def edited(self, edits: Sequence[TextEdit]) -> TextDraft:
        """Applies edits in order. Raises InputError, saying why, if one does not apply or a gate refuses it."""

    async def try_reply(self, case: Case, reply: str) -> CaseResult:
        """Scores a text as if the agent had replied with it. One that passes joins `replies`."""

    async def score(self, change: ChangeSet, cases: Sequence[Case]) -> list[CaseResult]:
        """Scores a change on some of `study_cases`. Those are then left out when this proposer's drafts are tested."""

    async def ask(self, messages: Sequence[Message], schema: JsonSchema | None) -> LlmReply:
        """Calls the proposer's model, under the job's budget."""

    def note(self, text: str) -> None:
        """Adds a line to the job's outcome."""


class Proposer(Protocol):
    """Drafts changes. It may also declare any field of `ProposerTraits` as an attribute."""

    async def propose(self, workbench: Workbench) -> list[Draft]: ...


class ProposerTraits(Record):
    """What a proposer declares about itself, with the defaults for what it leaves out."""

    treats: tuple[str, ...] | None = None
    """The causes of failure that it can fix. It is not asked when the diagnosis shows none of them."""
    is_costly: bool = False
    """It spends model calls, so the default optimizer asks it only about what free edits did not fix."""
    adds_calls: bool = False
    """Its candidates make more calls for each answer, so it is asked only when the others have stopped gaining."""
    is_optional: bool = False
    """It runs only when `proposers` in asi.toml names it."""

    @classmethod
    def of(cls, proposer: Proposer) -> "ProposerTraits":
        try:
            return cls.model_validate(proposer, from_attributes=True)
        except ValidationError as error:
            raise InputError(f"Correct the attributes of {type(proposer).__name__}. {explain(error)}.") from None
