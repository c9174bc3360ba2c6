"""What one run carries through the kernel."""

from collections.abc import Callable
from dataclasses import dataclass, field

from agent_self_improvement.contracts.artifacts import Blueprint
from agent_self_improvement.contracts.budget import Budget
from agent_self_improvement.contracts.cases import Case
from agent_self_improvement.contracts.llm import CacheScope, Delta, Message, ignore_text
from agent_self_improvement.contracts.runs import Run
from agent_self_improvement.core.journal import Journal


@dataclass(frozen=True)
class Rehearsal:
    """Marks a run as an evaluation: its model calls are cached, and nothing with side effects runs."""

    case: Case
    cache_scope: str


@dataclass
class Execution:
    blueprint: Blueprint
    journal: Journal
    history: tuple[Message, ...] = ()
    budget: Budget = field(default_factory=Budget)
    rehearsal: Rehearsal | None = None
    on_text: Callable[[Delta], None] = ignore_text
    side_effects: int = 0
    """How many calls to tools with side effects have been started."""

    @property
    def run(self) -> Run:
        return self.journal.run

    @property
    def cache_scope(self) -> CacheScope | None:
        if self.rehearsal is None:
            return None
        # The position in the log tells a retry from the attempt before it.
        return CacheScope(f"{self.rehearsal.cache_scope}/{len(self.journal.events)}", self.rehearsal.case.id)
