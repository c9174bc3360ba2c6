"""What a search found out on learn cases: why the agent fails, and how each candidate did."""

from typing import Literal

from agent_self_improvement.contracts.artifacts import ChangeSet
from agent_self_improvement.contracts.budget import Usage
from agent_self_improvement.contracts.records import Record
from agent_self_improvement.text.formatting import counted, points, shorten

Cause = Literal[
    "format",
    "cut short",
    "confused classes",
    "arithmetic",
    "missing knowledge",
    "wrong tool",
    "wrong arguments",
    "disliked",
    "other",
]


class Diagnosis(Record):
    cases: int = 0
    """0 when there was nothing to score, as with cases that only a judge can compare."""
    causes: dict[Cause, int] = {}
    """How many failures each explains, the commonest first."""

    def allows(self, *causes: str) -> bool:
        """Whether a fix for any of these causes could help."""
        return not self.cases or any(cause in self.causes for cause in causes)

    def __str__(self) -> str:
        causes = ", ".join(f"{cause} ({count})" for cause, count in self.causes.items())
        return f"{sum(self.causes.values())} of {counted(self.cases, 'learn case')} failed{causes and ': '}{causes}"


class CandidateSummary(Record):
    """How one candidate did on learn cases. Records from before candidates had a lineage lack the first four."""

    id: str = ""
    parents: tuple[str, ...] = ()
    parts: tuple[str, ...] = ()
    """The artifacts in which it differs from the baseline."""
    score: float | None = None
    """Its mean score on the learn cases that it ran on, which differ between candidates."""
    author: str
    rationale: str
    is_addition: bool
    """Its parent is another candidate, not the baseline."""
    is_kept: bool
    gain: float
    """Over its first parent, on `cases` cases."""
    cases: int
    usage: Usage

    @property
    def status(self) -> str:
        status = "Kept" if self.is_kept else "Tried"
        return f"{status} on top" if self.is_addition else status

    def __str__(self) -> str:
        return (
            f"{self.status}: {shorten(self.rationale, 110)} ({points(self.gain)} points on "
            f"{counted(self.cases, 'learn case')}, {counted(self.usage.calls, 'call')})"
        )


class CandidateReport(CandidateSummary):
    """A candidate as it stands, for someone who follows the search."""

    diff: dict[str, tuple[str, ...]]
    """The lines of a unified diff from its first parent, by artifact."""


class EditEffect(Record):
    """One edit of the finalist, and how the finalist did on learn cases beside a copy without it."""

    parts: tuple[str, ...]
    reason: str
    fixed: int = 0
    broken: int = 0
    cases: int = 0
    """0 when the budget ended before it could be measured alone."""

    def __str__(self) -> str:
        effect = f"It fixes {self.fixed} and breaks {self.broken} of {counted(self.cases, 'learn case')}."
        return f"{', '.join(self.parts)}: {self.reason} {effect if self.cases else 'It was not measured alone.'}"


class SearchSummary(Record):
    """How a search arrived at its finalist."""

    diagnosis: Diagnosis
    ideas: tuple[CandidateSummary, ...]
    """The candidates that were scored against their parents. The finalist's ancestors come first."""
    edits: tuple[EditEffect, ...] = ()
    usage: Usage
    """The cost of the whole search, including the diagnosis and the drafting."""


class RejectedCandidate(Record):
    """An edit that did not beat its parent. It is not tried again until the learn cases have doubled."""

    recipe: ChangeSet
    learn_cases: int
