"""What a person reads to decide on a proposal."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from agent_self_improvement.contracts.proposals import Proposal
from agent_self_improvement.contracts.records import Record
from agent_self_improvement.contracts.stored.history import Activation


class ArtifactDiff(Record):
    name: str
    lines: tuple[str, ...]
    """A unified diff without its file header."""


class Line(Record):
    kind: Literal["user", "call", "result", "agent"]
    text: str


class TurnPair(Record):
    """One turn as each version took it. A side is empty once its conversation has ended."""

    before: tuple[Line, ...]
    after: tuple[Line, ...]


class SideBySide(Record):
    """Two versions' conversations on one case. Turns count from 1."""

    turns: tuple[TurnPair, ...]
    parts_at: int | None
    """The first turn that differs at all."""
    calls_part_at: int | None
    """The first turn in which the tool calls differ."""
    before_reason: str
    after_reason: str

    @property
    def summary(self) -> str:
        if self.parts_at is None:
            return "The two conversations are the same."
        calls = f", and their tool calls at turn {self.calls_part_at}" if self.calls_part_at else ""
        return f"They part at turn {self.parts_at}{calls if self.calls_part_at != self.parts_at else ''}."


class CaseRow(Record):
    case_id: str
    input: str
    expected: str
    before: str
    after: str
    before_score: float
    after_score: float
    conversations: SideBySide | None = None
    before_id: str | None = None
    after_id: str | None = None
    """The two evaluations, while they are stored."""


@dataclass(frozen=True)
class FileEdit:
    path: str
    """From the top of the git repository."""
    before: str | None
    """None for a new file."""
    after: str


@dataclass(frozen=True)
class Report:
    proposal: Proposal
    baseline: int
    candidate: int | None
    """The version that the proposal became."""
    diff: Sequence[ArtifactDiff]
    rows: Sequence[CaseRow]
    """The cases behind the gain."""
    regressions: Sequence[CaseRow]
    """The cases behind a failed safety, golden, required or slice check."""
    files: Sequence[FileEdit] = ()
    """The prompt files that activating the proposal writes."""
    undone_by: Activation | None = None
    """The rollback that took the change out again."""

    @property
    def standing(self) -> str:
        """The outcome, in a few words."""
        proposal = self.proposal
        if self.undone_by:
            return "Rolled back"
        if proposal.status == "approved" and proposal.is_refit:
            return "Refitted"
        if proposal.status == "approved":
            return "Approved and proven" if proposal.proven else "Approved, unproven"
        waiting = {"pending": "Not tested yet", "review": "Waiting for review"}
        return waiting.get(proposal.status, proposal.status.title())

    @property
    def case_groups(self) -> dict[str, list[CaseRow]]:
        """The bad news first."""
        groups = {
            "Failed checks": list(self.regressions),
            "Broken": [row for row in self.rows if row.after_score < row.before_score],
            "Fixed": [row for row in self.rows if row.after_score > row.before_score],
            "Unchanged": [row for row in self.rows if row.after_score == row.before_score],
        }
        return {title: rows for title, rows in groups.items() if rows}

    @property
    def commands(self) -> dict[str, str]:
        """What a person can do next, and how."""
        proposal = self.proposal
        undo = f"asi rollback {self.baseline}"
        if proposal.status == "approved":
            return {} if self.undone_by else {"Roll back": undo}
        if proposal.status == "cancelled":
            return {}
        if proposal.status == "rejected":
            final = proposal.ruling or not (proposal.verdict and proposal.verdict.can_be_overridden)
            return {} if final else {"Override": f"asi approve {proposal.id}"}
        experiment = proposal.experiment
        can_pick = proposal.picks or (
            experiment and (experiment.judge or (experiment.offer and experiment.offer.available))
        )
        return {
            **({"Compare answers blind": f"asi label {proposal.id}"} if can_pick else {}),
            "Approve": f"asi approve {proposal.id}",
            "Reject": f"asi reject {proposal.id}",
            "Roll back after approving": undo,
        }


class ReportRenderer(Protocol):
    def render(self, report: Report) -> str:
        """One self-contained document, in which text from cases and models stays text."""
