"""A proposal, with the verdict on it and a person's decision."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from agent_self_improvement.contracts.artifacts import FILE_PREFIX, ChangeSet, Grounds
from agent_self_improvement.contracts.budget import Usage
from agent_self_improvement.contracts.experiments import BlindPick, Experiment
from agent_self_improvement.contracts.ids import CaseId, ProposalId, VersionId
from agent_self_improvement.contracts.improvement import GateResult, Submission
from agent_self_improvement.contracts.records import Record, now
from agent_self_improvement.contracts.stored.tokens import acting_operator

OPERATOR, AGENT = "operator", "agent"
FINAL_GATES = SAFETY_GATE, PROTECTION_GATE, NO_OP_GATE, CONFLICT_GATE = "safety", "protection", "no-op", "conflict"
"""No approval can override a failure of these."""

Decision = Literal["approved", "rejected", "review"]
ProposalStatus = Literal["pending", "approved", "rejected", "review", "cancelled"]
Risk = Literal["low", "medium", "high"]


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
    def experiment(self) -> Experiment | None:
        return self.verdict.experiment if self.verdict else None

    @property
    def is_closed(self) -> bool:
        return self.status in ("approved", "cancelled") or self.ruling is not None

    @property
    def needs_testing(self) -> bool:
        experiment = self.experiment
        return self.status == "pending" or (self.status == "review" and bool(experiment and experiment.unfinished))

    @property
    def grounds(self) -> Grounds:
        experiment = self.experiment
        return "refit" if self.is_refit else "cheaper" if experiment and experiment.margin else "better"

    @property
    def proven(self) -> bool:
        """Whether it was activated on proof, rather than on a person's word."""
        return self.ruling.proven if self.ruling else self.status == "approved"

    @property
    def summary(self) -> str:
        """The verdict in one sentence: what changed, the gain, and what to do next."""
        status, next_step = _STATUSES["pending" if self.needs_testing else self.status]
        result = f"{status}: the change to {_name_parts(self.change)} {self._result}"
        if self.ruling and self.ruling.actor == OPERATOR:
            return f"{result}, and a person {self.status} it."
        return f"{result}, so {next_step.format(id=self.id)}."

    @property
    def _result(self) -> str:
        experiment = self.experiment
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
    "approved": ("Approved", "it was activated"),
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
