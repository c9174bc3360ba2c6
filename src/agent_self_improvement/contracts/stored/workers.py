"""Heartbeats, by which processes tell which workers are alive."""

import time
from typing import Protocol

from pydantic import Field

from agent_self_improvement.contracts.records import Record


class Heartbeat(Record):
    worker: str
    slots: int
    """How many cases the worker grades at once. It is 0 while the worker stops."""
    setup: str
    """A digest of the worker's settings and of the user's code."""
    at: float = Field(default_factory=time.time)


class HeartbeatRepository(Protocol):
    def save(self, heartbeat: Heartbeat) -> None: ...
    def remove(self, worker: str) -> None: ...
    def since(self, moment: float) -> list[Heartbeat]: ...
    def drop_before(self, moment: float) -> None: ...
