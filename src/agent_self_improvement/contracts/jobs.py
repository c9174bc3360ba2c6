"""What one long command carries with it: its budget, and who is watching."""

import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Literal

from pydantic import Field

from agent_self_improvement.contracts.budget import Budget, Usage
from agent_self_improvement.contracts.ids import ProposalId
from agent_self_improvement.contracts.records import Record, now
from agent_self_improvement.contracts.stored.search import CandidateReport

JobKind = Literal["search", "cycle", "edit", "decision"]
_TITLES = {"search": "A search", "cycle": "A cycle", "edit": "The test of an edit", "decision": "A decision's test"}


class Lease(Record):
    """A running job's right to change the agent. It lapses unless the job renews it."""

    id: str
    kind: JobKind
    owner: str
    expires: float
    started_at: datetime = Field(default_factory=now)
    filed: ProposalId | None = None
    testing: ProposalId | None = None
    stopped: str = ""
    """Why the job must stop."""
    record_id: str | None = None
    """As on the `Job`."""

    @property
    def title(self) -> str:
        return _TITLES[self.kind]

    def __str__(self) -> str:
        host, pid, _ = self.owner.rsplit("/", 2)
        testing = f" It is testing {self.testing}." if self.testing else ""
        where = f"in process {pid} on {host.partition('~')[0]}"
        return f"{self.title} has been running since {self.started_at:%H:%M:%S} UTC, {where}.{testing}"


class Progress:
    """Hears how a job is going. This base ignores it all."""

    def note(self, text: str, **fields: object) -> None:
        """`fields` repeat some of it, for a structured log."""

    def stage(self, name: str, total: int) -> None:
        """A stage starts, of at most `total` cases."""

    def advance(self, spent: Usage) -> None:
        """One more case is done."""

    def search(self, candidates: Callable[[], Sequence[CandidateReport]]) -> None:
        """A search starts. Called on the job's event loop, `candidates` says how they stand at that moment."""


@dataclass(frozen=True)
class Job:
    budget: Budget = field(default_factory=Budget)
    progress: Progress = field(default_factory=Progress)
    cache_scope: str = ""
    """Jobs in the same scope share results. A new scope ignores all that came before."""
    review: bool = False
    """Even a proven change waits for a person."""
    is_rationed: bool = False
    """Nobody is there to stop a series of hopeless tries, so each must first pass a test of its own."""
    memory_revision: int | None = None
    """None follows the store, which a job of several cases must not."""
    is_leased: bool = False
    record_id: str | None = None
    """The stored job that this is one attempt at. Such a job outlives its process."""
    resumes: str | None = None
    """The origin of an earlier job, which this one carries on."""
    keeps_pairs_for: str = ""
    """Names a test that later jobs may carry on. They reuse the pairs that it has finished."""
    id: str = field(default_factory=lambda: secrets.token_hex(8))
    pinned: dict[str, str] = field(default_factory=dict)
    """What the job looked up once, and must see the same for all its cases."""
    user_meter: Budget = field(default_factory=Budget)
    """Counts the part of the spending that went on simulated users."""
    _announced: set[str] = field(default_factory=set)

    def announce(self, text: str, kind: str = "") -> None:
        """A note that need be said only once. With a `kind`, only the first of that kind is."""
        if (kind or text) not in self._announced:
            self._announced.add(kind or text)
            self.progress.note(text)

    def repetition(self, number: int) -> "Job":
        """The job for another try at the same cases. Each try has its own cached results, and 0 is the usual one."""
        return replace(self, cache_scope=f"{self.cache_scope}#{number}") if number else self

    @property
    def origin(self) -> str:
        """Jobs of one origin share the results that depend on the user's code."""
        return self.resumes or self.record_id or self.id

    @property
    def spent(self) -> Usage:
        budget = self.budget
        while budget.parent:
            budget = budget.parent
        return budget.spent
