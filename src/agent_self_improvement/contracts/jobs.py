"""What one long command carries with it: its budget, and who is watching."""

from dataclasses import dataclass, field

from agent_self_improvement.contracts.budget import Budget, Usage


class Progress:
    """Hears how a job is going. This base ignores it all."""

    def note(self, text: str) -> None:
        pass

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
    _announced: set[str] = field(default_factory=set)

    def announce(self, text: str) -> None:
        """A note that need be said only once."""
        if text not in self._announced:
            self._announced.add(text)
            self.progress.note(text)

    @property
    def spent(self) -> Usage:
        budget = self.budget
        while budget.parent:
            budget = budget.parent
        return budget.spent
