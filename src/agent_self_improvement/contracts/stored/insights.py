"""Insights: the faults that recur in an agent's runs. And what a model made of each conversation that it read."""

from datetime import datetime
from typing import Literal, get_args

from pydantic import Field

from agent_self_improvement.contracts.ids import InsightId, ProposalId, RunId
from agent_self_improvement.contracts.records import Record, now

Signal = Literal["tool-error", "loop", "failure", "cut-short", "empty"]
"""What a run's own record shows, with no model."""
Symptom = Literal["disliked", "repeated", "corrected"]
"""How a user showed that something was wrong, without saying what."""
InsightKind = Signal | Symptom | Literal["fault"]
"""A model names and finds a `fault`."""
InsightStatus = Literal["open", "fixed", "reopened", "dismissed"]


class Frequency(Record):
    """How many conversations have a fault. If only some were read, `low` and `high` are the 95% range."""

    conversations: int = 0
    count: int = 0
    low: int = 0
    high: int = 0

    @property
    def share(self) -> float:
        return self.count / max(self.conversations, 1)

    @property
    def is_estimate(self) -> bool:
        return self.low < self.high


class VersionFrequency(Frequency):
    version: int
    """For an imported run, the version that was active when it took place."""


class Insight(Frequency):
    """One cause of trouble, as of the last time that the runs were looked at."""

    id: InsightId
    kind: InsightKind
    title: str
    """Empty once its words have been erased."""
    subject: str = ""
    """What tells it from others of its kind, such as an error's wording. Its check looks for this."""
    status: InsightStatus = "open"
    run_ids: tuple[RunId, ...] = ()
    """A run that shows it from each conversation, newest first."""
    trend: tuple[VersionFrequency, ...] = ()
    fixed_in: int | None = None
    """The version that brought its fix, while that is in use."""
    before_fix: Frequency | None = None
    since_fix: Frequency | None = None
    """Among the latest conversations."""
    proposal_ids: tuple[ProposalId, ...] = ()
    tried_at_count: int = 0
    """Its count when a search last worked on it."""
    owners: tuple[str, ...] = ()
    """A digest of each end user whose runs its words were drawn from."""
    first_seen: datetime = Field(default_factory=now)

    @property
    def is_a_symptom(self) -> bool:
        return self.kind in get_args(Symptom)


class Reading(Record):
    """It belongs to a conversation's last run, so a conversation that goes on is read again."""

    run_id: RunId
    note: str | None = None
    """What went wrong, in the model's words. Empty if nothing did, and None if it was not asked."""
    knew_of_a_complaint: bool = False
    """If not, a later complaint has it described again."""
    is_grouped: bool = False
    """Faults have been named from its note."""
    faults: dict[str, RunId | None] = {}
    """For each insight that it was checked for, the run that shows it."""
