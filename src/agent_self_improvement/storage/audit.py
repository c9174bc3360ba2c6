"""The audit log: each entry's hash covers the one before, so a change to any of them shows."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from pydantic import JsonValue

from agent_self_improvement.contracts.components.persistence import Store, UnitOfWork
from agent_self_improvement.contracts.proposals import OPERATOR
from agent_self_improvement.contracts.records import digest, now
from agent_self_improvement.contracts.stored.history import AuditEntry
from agent_self_improvement.contracts.stored.tokens import acting_operator


@dataclass(frozen=True)
class AuditLog:
    _store: Store

    def list(self) -> Sequence[AuditEntry]:
        """Lists the entries, oldest first."""
        with self._store.read() as uow:
            return [*uow.audit.entries()]

    def find_break(self) -> str | None:
        """Describes where the hash chain breaks, or returns None if it is intact."""
        with self._store.read() as uow:
            return find_break(uow)


def record(uow: UnitOfWork, actor: str, action: str, subject: str, **details: JsonValue) -> None:
    if actor == OPERATOR and (name := acting_operator.get()):
        details["by"] = name
    state = uow.state.get()
    entry = AuditEntry(
        sequence=state.audit_length + 1,
        at=now().isoformat(),
        actor=actor,
        action=action,
        subject=subject,
        details=json.dumps(details),
        previous_hash=state.audit_head,
        hash="",
    )
    entry = entry.model_copy(update={"hash": _hash(entry)})
    uow.audit.append(entry)
    uow.state.update(audit_length=entry.sequence, audit_head=entry.hash)


def tombstone(uow: UnitOfWork, user: str) -> str:
    """Returns the pseudonym that stands for an erased user in the log."""
    return digest(uow.state.get().id, user)[:16]


def find_break(uow: UnitOfWork) -> str | None:
    """Describes where the hash chain breaks, or returns None if it is intact."""
    length, head = 0, ""
    for entry in uow.audit.entries():
        if entry.sequence != length + 1:
            return f"entry {length + 1} is missing"
        if entry.hash != _hash(entry):
            return f"entry {entry.sequence} was edited or moved"
        if entry.previous_hash != head:
            return f"entry {entry.sequence} does not follow from the one before"
        length, head = entry.sequence, entry.hash
    state = uow.state.get()
    if (length, head) != (state.audit_length, state.audit_head):
        return f"the log ends at entry {length}, which is not the recorded end (entry {state.audit_length})"
    return None


def _hash(entry: AuditEntry) -> str:
    return digest(entry.model_dump(exclude={"hash"}))
