"""What the circuit breakers and rate limits that span runs have counted."""

from datetime import datetime

from agent_self_improvement.contracts.records import Record


class Gauge(Record):
    name: str
    amount: float = 0
    until: datetime
    """When its window or its cool-down ends."""
    tripped: bool = False
    version: int | None = None
    """The version whose failures it counts."""
