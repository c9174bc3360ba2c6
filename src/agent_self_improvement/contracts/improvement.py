"""Proposals, the gates that judge them, and the record of what was activated."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, NamedTuple, Protocol

from pydantic import Field, ValidationError

from agent_self_improvement.contracts.artifacts import FILE_PREFIX, Blueprint, ChangeSet, Grounds
from agent_self_improvement.contracts.budget import Usage
from agent_self_improvement.contracts.cases import Case, CaseRef
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.contracts.evaluation import CaseResult
from agent_self_improvement.contracts.experiments import BlindPick, Experiment
from agent_self_improvement.contracts.ids import CaseId, ProposalId, RunId, VersionId
from agent_self_improvement.contracts.llm import JsonSchema, LlmReply, Message, ReasoningEffort, ToolSpec
from agent_self_improvement.contracts.records import Record, explain, now
from agent_self_improvement.contracts.stored.search import CandidateSummary, Cause, Diagnosis, SearchSummary
from agent_self_improvement.contracts.stored.tokens import acting_operator
from agent_self_improvement.text.display import Displayable

OPERATOR, AGENT = "operator", "agent"
FINAL_GATES = SAFETY_GATE, PROTECTION_GATE, NO_OP_GATE, CONFLICT_GATE = "safety", "protection", "no-op", "conflict"
"""No approval can override a failure of these."""

Decision = Literal["approved", "rejected", "review"]
ProposalStatus = Literal["pending", "approved", "rejected", "review", "cancelled"]
Risk = Literal["low", "medium", "high"]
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


class Binding(Record):
    """Fingerprints of what a verdict was reached on. If one changes, the verdict is out of date."""

    baseline: str
    candidate: str
    cases: str
    policy: str


class Verdict(Record):
    decision: Decision
    gates: tuple[GateResult, ...]
    binding: Binding
    experiment: Experiment | None = None
    recommendation: str
    notes: tuple[str, ...] = ()
    usage: Usage = Usage()
    decided_at: datetime = Field(default_factory=now)

    @property
    def proven(self) -> bool:
        return self.experiment is not None and self.experiment.conclusion == "proven"

    @property
    def objections(self) -> list[GateResult]:
        return [result for result in self.gates if result.outcome == "fail"]

    @property
    def can_be_overridden(self) -> bool:
        return not any(result.gate in FINAL_GATES for result in self.objections)


class HumanDecision(Record):
    """A person's approval or rejection of a proposal."""

    approved: bool
    actor: str
    by: str | None = Field(default_factory=lambda: acting_operator.get())
    """The operator's token, for a decision made over HTTP."""
    reason: str = ""
    overrode: tuple[str, ...] = ()
    proven: bool = False
    """The verdict held a proof, and nothing that it was bound to had changed."""
    at: datetime = Field(default_factory=now)

    def __str__(self) -> str:
        who = f"the {self.actor}{f' ({self.by})' if self.by else ''}"
        if not self.approved:
            return f"Rejected by {who}. {self.reason}".strip()
        overrode = f", overriding these gates: {', '.join(self.overrode)}" if self.overrode else ""
        standing = "The gain is proven." if self.proven else "History shows it as unproven."
        return f"Approved by {who}{overrode}. {standing} {self.reason}".strip()


class Proposal(Submission):
    id: ProposalId
    base: VersionId
    risk: Risk
    status: ProposalStatus = "pending"
    memory_revision: int = 0
    """It is tested with memory at this revision, so that later facts neither make it stale nor allow a new test."""
    held: bool = False
    """Someone asked to review it. That still applies if a later job finishes the test."""
    was_cancelled: bool = False
    """A job that was testing it was cancelled. It waits for a person, unless the operator proposes it again."""
    verdict: Verdict | None = None
    ruling: HumanDecision | None = None
    picks: tuple[BlindPick, ...] = ()
    users: dict[CaseId, str] = {}
    """A digest of the end user behind each case that it drew on, so that erasure finds it once the case is gone."""
    created_at: datetime = Field(default_factory=now)

    @property
    def is_closed(self) -> bool:
        return self.status in ("approved", "cancelled") or self.ruling is not None

    @property
    def needs_testing(self) -> bool:
        experiment = self.verdict.experiment if self.verdict else None
        return self.status == "pending" or (self.status == "review" and bool(experiment and experiment.unfinished))

    @property
    def grounds(self) -> Grounds:
        experiment = self.verdict.experiment if self.verdict else None
        return "refit" if self.is_refit else "cheaper" if experiment and experiment.margin else "better"

    @property
    def proven(self) -> bool:
        """Whether it was activated on proof, rather than on a person's word."""
        return self.ruling.proven if self.ruling else self.status == "approved"

    @property
    def summary(self) -> str:
        """The verdict in one sentence: what changed, the gain, and what to do next."""
        status, next_step = _STATUSES["pending" if self.needs_testing else self.status]
        return f"{status}: the change to {_name_parts(self.change)} {self._result}, so {next_step.format(id=self.id)}."

    @property
    def _result(self) -> str:
        experiment = self.verdict.experiment if self.verdict else None
        comparison = experiment.comparison if experiment else None
        is_proven = self.proven if self.status == "approved" else bool(self.verdict and self.verdict.proven)
        if experiment and comparison and not experiment.is_biased:
            claim = "proven cheaper and about as good" if experiment.margin else "a proven gain"
            effect = f"{comparison.effect} ({claim if is_proven else 'no proven gain'})"
        elif is_proven:
            effect = "was proven better by live ratings"
        else:
            effect = "cannot be measured fairly on these cases" if comparison else "has no measured gain"
        if self.status == "rejected" and not self.ruling and self.verdict and self.verdict.objections:
            failure = f"failed the {self.verdict.objections[0].gate} gate"
            return f"{effect} and {failure}" if comparison or is_proven else failure
        return effect


_STATUSES: dict[ProposalStatus, tuple[str, str]] = {
    "approved": ("Approved", "there is nothing more to do"),
    "review": ("Waiting for review", "read it and run `asi approve {id}` or `asi reject {id}`"),
    "pending": ("Not fully tested", "run `asi improve` to finish the test"),
    "rejected": ("Rejected", "keep the active version or try another change"),
    "cancelled": ("Cancelled", "propose it again if you still want it"),
}
_PART_NAMES = {
    "backstory": "the prompt",
    "prompt": "a named prompt",
    "rule": "the rules",
    "examples": "the examples",
    "template": "the message template",
    "format": "the reply format",
    "settings": "the model settings",
    "tool": "the tools",
    "description": "the tool descriptions",
    "workflow": "the workflow",
}


def _name_parts(change: ChangeSet) -> str:
    kinds = {name.partition("/")[0] for name in change.changes}
    files = [name.removeprefix(FILE_PREFIX) for name in change.changes if name.startswith(FILE_PREFIX)]
    *others, last = [*files, *(name for kind, name in _PART_NAMES.items() if kind in kinds)] or ["the agent"]
    return f"{', '.join(others)} and {last}" if others else last


class Plan(Record):
    """What a job would cost and what its cases can prove, worked out without calling a model."""

    learn_cases: int
    heldout_cases: int
    attempt: int
    fixes_needed: int
    provable: bool
    fewest_calls: int
    likely_calls: int
    max_calls: int
    likely_usd: float | None
    statements: tuple[str, ...]


class Outcome(Displayable, Record):
    """How `improve`, `propose`, `approve` or `reject` ended."""

    verdict: Decision | Literal["none"]
    reasons: tuple[str, ...]
    version: int
    """The version that is active now."""
    usage: Usage = Usage()
    user_usage: Usage = Usage()
    """The part of `usage` that went on simulated users."""
    proposal: Proposal | None = None
    plan: Plan | None = None
    notes: tuple[str, ...] = ()
    """The reasons that are about the job, and so are not part of the proposal's verdict."""
    candidates: tuple[CandidateSummary, ...] = ()
    """Every candidate of the search, if there was one. The first is the version that it started from."""
    woken: tuple[RunId, ...] = ()
    """The runs that were waiting for this decision, and are now queued."""

    @property
    def proposal_id(self) -> ProposalId | None:
        return self.proposal.id if self.proposal else None

    @property
    def summary(self) -> str:
        """The verdict in one sentence. `reasons` has the details."""
        return self.proposal.summary if self.proposal else f"Nothing changed: version {self.version} stays active."

    def _main_fields(self) -> dict[str, object]:
        return {name: getattr(self, name) for name in ("verdict", "summary", "proposal_id", "version", "usage")}

    def _detail_rows(self) -> list[dict[str, object]]:
        if self.proposal and self.proposal.verdict:
            return [gate.model_dump(include={"gate", "outcome", "reason"}) for gate in self.proposal.verdict.gates]
        return [{"reason": reason} for reason in self.reasons]


class Activation(Displayable, Record):
    """The active pointer moved. `previous` is the snapshot to roll back to."""

    version: int
    previous: int | None
    kind: Literal["init", "promotion", "refit", "rollback"]
    actor: str
    by: str | None = Field(default_factory=lambda: acting_operator.get())
    reason: str
    proposal_id: ProposalId | None = None
    proven: bool = False
    at: datetime = Field(default_factory=now)

    def _main_fields(self) -> dict[str, object]:
        return {name: getattr(self, name) for name in ("kind", "version", "previous", "reason")}


class AuditEntry(Record):
    """Holds ids and never users' text, so that erasing text leaves the chain whole."""

    sequence: int
    at: str
    actor: str
    action: str
    subject: str
    details: str
    """JSON, kept as the very text that was hashed."""
    previous_hash: str
    hash: str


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

    @property
    def replies(self) -> Mapping[CaseId, tuple[Case, str]]:
        """The newest reply that passed the scorer in this search, for each case that everyone may be shown."""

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
