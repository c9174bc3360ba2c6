"""Reading and checking the audit log."""

from collections.abc import Sequence
from dataclasses import dataclass

from agent_self_improvement.contracts.improvement import AuditEntry
from agent_self_improvement.contracts.persistence import Store
from agent_self_improvement.storage import audit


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
            return audit.find_break(uow)
