"""Proposals, cycles, the evidence ledger and the audit log."""

from collections.abc import Collection, Iterator

from sqlalchemy import select

from agent_self_improvement.contracts.experiments import Look
from agent_self_improvement.contracts.improvement import AuditEntry, Proposal
from agent_self_improvement.contracts.stored.cycles import Cycle
from agent_self_improvement.storage import tables
from agent_self_improvement.storage.repositories.base import Repository
from agent_self_improvement.storage.tables import audit_log, proposals


class SqlProposals(Repository):
    def save(self, proposal: Proposal) -> None:
        self._upsert(proposals, proposal.id, body=self._dump(proposal))

    def get(self, proposal_id: str) -> Proposal | None:
        return self._one(Proposal, select(proposals.c.body).where(proposals.c.id == proposal_id))

    def all(self) -> list[Proposal]:
        return self._many(Proposal, select(proposals.c.body).order_by(proposals.c.sequence))


class SqlCycles(Repository):
    def save(self, cycle: Cycle) -> None:
        self._upsert(tables.cycles, cycle.id, body=self._dump(cycle))

    def latest(self, limit: int) -> list[Cycle]:
        return self._many(Cycle, select(tables.cycles.c.body).order_by(tables.cycles.c.sequence.desc()).limit(limit))


class SqlLedger(Repository):
    def save(self, look: Look) -> None:
        self._upsert(tables.looks, look.experiment_id, generation=look.generation, body=self._dump(look))

    def looks(self, generation: int) -> list[Look]:
        return self._many(Look, select(tables.looks.c.body).where(tables.looks.c.generation == generation))


class SqlAudit(Repository):
    def append(self, entry: AuditEntry) -> None:
        self._insert(audit_log, [entry.model_dump()])
        self._note(entry.action, entry.subject)

    def entries(self) -> Iterator[AuditEntry]:
        for row in self.connection.execute(select(audit_log).order_by(audit_log.c.sequence)).mappings():
            yield AuditEntry.model_validate(dict(row))

    def after(self, sequence: int, actions: Collection[str]) -> list[AuditEntry]:
        query = select(audit_log).where(audit_log.c.sequence > sequence, audit_log.c.action.in_(actions))
        rows = self.connection.execute(query.order_by(audit_log.c.sequence)).mappings()
        return [AuditEntry.model_validate(dict(row)) for row in rows]
