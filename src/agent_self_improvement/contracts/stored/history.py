"""The record of each change to the active version, and the audit log."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from agent_self_improvement.contracts.ids import ProposalId
from agent_self_improvement.contracts.records import Record, now
from agent_self_improvement.contracts.stored.tokens import acting_operator
from agent_self_improvement.text.display import Displayable


class Activation(Displayable, Record):
    """The active pointer moved. `previous` is the snapshot to roll back to."""

    version: int
    previous: int | None
    kind: Literal["init", "promotion", "refit", "rollback"]
    actor: str
    by: str | None = Field(default_factory=lambda: acting_operator.get())
    reason: str
    proposal_id: ProposalId | None = None
    proven: bool = False
    at: datetime = Field(default_factory=now)

    def _main_fields(self) -> dict[str, object]:
        return {name: getattr(self, name) for name in ("kind", "version", "previous", "reason")}


class AuditEntry(Record):
    """Holds ids and never users' text, so that erasing text leaves the chain whole."""

    sequence: int
    at: str
    actor: str
    action: str
    subject: str
    details: str
    """JSON, kept as the very text that was hashed."""
    previous_hash: str
    hash: str


class Outbox(Record):
    """How far the webhook has got through the audit log."""

    sent: int
    """The last entry that is dealt with."""
    tries: int = 0
    """At the next announcement."""
    not_before: float = 0
    """A Unix time. Until then another process is sending, or the endpoint is given a rest."""
    fault: str = ""
