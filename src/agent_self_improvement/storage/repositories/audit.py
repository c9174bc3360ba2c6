"""The rows of the audit log."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from sqlalchemy import select

from agent_self_improvement.contracts.stored.history import AuditEntry
from agent_self_improvement.storage.repositories.base import NeedsWholeStore, Repository
from agent_self_improvement.storage.tables import audit_log


@dataclass
class SqlAudit(Repository):
    has_keys: bool

    def append(self, entry: AuditEntry) -> None:
        if self.has_keys:
            raise NeedsWholeStore
        self._insert(audit_log, [entry.model_dump()])
        self._note(entry.action, entry.subject)

    def entries(self) -> Iterator[AuditEntry]:
        for row in self.connection.execute(select(audit_log).order_by(audit_log.c.sequence)).mappings():
            yield AuditEntry.model_validate(dict(row))

    def after(self, sequence: int, actions: Collection[str]) -> list[AuditEntry]:
        query = select(audit_log).where(audit_log.c.sequence > sequence, audit_log.c.action.in_(actions))
        rows = self.connection.execute(query.order_by(audit_log.c.sequence)).mappings()
        return [AuditEntry.model_validate(dict(row)) for row in rows]
