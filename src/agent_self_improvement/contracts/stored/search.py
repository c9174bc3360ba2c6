"""What a search found out on learn cases: why the agent fails, and how each idea did."""

from typing import Literal

from agent_self_improvement.contracts.artifacts import ChangeSet
from agent_self_improvement.contracts.budget import Usage
from agent_self_improvement.contracts.records import Record
from agent_self_improvement.contracts.text import counted, points, shorten

Cause = Literal[
    "format",
    "cut short",
    "confused classes",
    "arithmetic",
    "missing knowledge",
    "wrong tool",
    "wrong arguments",
    "disliked",
]


class Diagnosis(Record):
    cases: int = 0
    """0 when there was nothing to score, as with cases that only a judge can compare."""
    causes: dict[Cause, int] = {}
    """How many failures each explains, the commonest first."""

    def allows(self, *causes: Cause) -> bool:
        """Whether a remedy for these could help."""
        return not self.cases or any(cause in self.causes for cause in causes)

    def __str__(self) -> str:
        causes = ", ".join(f"{cause} ({count})" for cause, count in self.causes.items())
        return f"{sum(self.causes.values())} of {counted(self.cases, 'learn case')} failed{causes and ': '}{causes}"


class Idea(Record):
    author: str
    rationale: str
    is_addition: bool
    """It was raced on top of the best idea so far, and its gain is over that."""
    is_kept: bool
    gain: float
    cases: int
    usage: Usage

    @property
    def fate(self) -> str:
        return ("Kept" if self.is_kept else "Tried") + " on top" * self.is_addition

    def __str__(self) -> str:
        return (
            f"{self.fate}: {shorten(self.rationale, 110)} {points(self.gain)} points on "
            f"{counted(self.cases, 'learn case')}, for {counted(self.usage.calls, 'call')}."
        )


class Account(Record):
    """The kept ideas are the parts of the finalist, and their gains are what each contributes."""

    diagnosis: Diagnosis
    ideas: tuple[Idea, ...]
    usage: Usage
    """Of the whole search, with the diagnosis and the drafting."""


class RejectedCandidate(Record):
    """An idea that lost its race. It is not raced again until there is much more to learn from."""

    recipe: ChangeSet
    learn_cases: int
