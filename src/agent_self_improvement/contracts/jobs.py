"""What one long command carries with it: its budget, and who is watching."""

import secrets
from dataclasses import dataclass, field

from agent_self_improvement.contracts.budget import Budget, Usage


class Progress:
    """Hears how a job is going. This base ignores it all."""

    def note(self, text: str, **fields: object) -> None:
        """`fields` repeat some of it, for a structured log."""

    def stage(self, name: str, total: int) -> None:
        """A stage starts, of at most `total` cases."""

    def advance(self, spent: Usage) -> None:
        """One more case is done."""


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
    id: str = field(default_factory=lambda: secrets.token_hex(8))
    _announced: set[str] = field(default_factory=set)

    def announce(self, text: str, kind: str = "") -> None:
        """A note that need be said only once. With a `kind`, only the first of that kind is."""
        if (kind or text) not in self._announced:
            self._announced.add(kind or text)
            self.progress.note(text)

    @property
    def spent(self) -> Usage:
        budget = self.budget
        while budget.parent:
            budget = budget.parent
        return budget.spent
