"""The only module that changes what is remembered. Each revision is one transaction, with its audit entry."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from agent_self_improvement.contracts.components.persistence import UnitOfWork
from agent_self_improvement.contracts.ids import FactId
from agent_self_improvement.contracts.records import now
from agent_self_improvement.contracts.stored.memory import NEVER, SHARED, Ending, Entry, Fact
from agent_self_improvement.storage import audit

IDS_IN_AN_AUDIT_ENTRY = 10


@dataclass
class Revision:
    uow: UnitOfWork
    number: int
    added: list[Fact] = field(default_factory=list)
    retired: list[Fact] = field(default_factory=list)

    def add(self, entry: Entry, vector: bytes | None, *, held: bool = False) -> Fact:
        """Adds a fact, superseding any with the same key. A held fact has no effect until a person approves it."""
        if not held and (old := self.uow.memory.in_slot(entry.scope, entry.slot)):
            self.retire(old, "superseded")
        life = {"id": FactId.random(), "added": NEVER if held else self.number, "retired": NEVER, "ending": None}
        fact = Fact(**{**dict(entry), **life, "used_at": now()})
        self.uow.memory.add(fact, vector)
        self.added.append(fact)
        return fact

    def retire(self, fact: Fact, ending: Ending) -> None:
        self.retired.append(retired := fact.model_copy(update={"retired": self.number, "ending": ending}))
        self.uow.memory.retire(retired)

    def restore(self, fact: Fact) -> Fact:
        """Restores a fact by adding a copy, since earlier revisions must not change."""
        revived = fact.model_copy(update={"expires_at": None}) if fact.has_expired else fact
        return self.add(revived, self.uow.memory.vector(fact.id))


@contextmanager
def revising(uow: UnitOfWork, actor: str, action: str) -> Iterator[Revision]:
    """Opens the next revision. It is recorded and audited only if it changes something."""
    revision = Revision(uow, uow.state.get().memory_revision + 1)
    yield revision
    if touched := [*revision.added, *revision.retired]:
        is_shared = any(fact.scope == SHARED and fact.kind != "answer" and fact.added != NEVER for fact in touched)
        uow.state.update(memory_revision=revision.number, **({"shared_revision": revision.number} if is_shared else {}))
        counts = {"added": len(revision.added), "retired": len(revision.retired)}
        named = [fact.id for fact in touched[:IDS_IN_AN_AUDIT_ENTRY]]
        audit.record(uow, actor, f"memory.{action}", str(revision.number), **counts, facts=[*named])
