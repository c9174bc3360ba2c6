"""Tells which workers are alive, on any machine. The queue itself does not notice a dead one."""

import time

from agent_self_improvement.contracts.components.engine import Processes
from agent_self_improvement.contracts.components.persistence import UnitOfWork
from agent_self_improvement.contracts.stored.workers import Heartbeat

SILENT_SECONDS = 20
"""A worker with no heartbeat for this long counts as dead."""
SECONDS_BETWEEN_HEARTBEATS = SILENT_SECONDS / 8


def living_workers(uow: UnitOfWork, processes: Processes) -> dict[str, Heartbeat]:
    """Each one's latest heartbeat, by its name."""
    recent = uow.heartbeats.since(time.time() - SILENT_SECONDS)
    return {heartbeat.worker: heartbeat for heartbeat in recent if not processes.has_ended(heartbeat.worker)}
