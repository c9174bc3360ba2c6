"""An `improve` that started by itself."""

from datetime import datetime

from pydantic import Field

from agent_self_improvement.contracts.budget import Usage
from agent_self_improvement.contracts.ids import CycleId, InsightId, ProposalId
from agent_self_improvement.contracts.records import Record, now


class Cycle(Record):
    id: CycleId
    trigger: str
    owner: str
    learn_cases: int
    """How many labelled ones there were when it began."""
    usage: Usage
    """All that it may spend, until it has ended. So one that is killed stays counted."""
    verdict: str | None = None
    error: str | None = None
    """The cause, if the verdict is `error`."""
    insight_id: InsightId | None = None
    proposal_id: ProposalId | None = None
    started_at: datetime = Field(default_factory=now)
    ended_at: datetime | None = None
