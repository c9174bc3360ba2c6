"""What a worker needs from a durable queue. Only ids pass through it, so it never holds users' text.

A ticket asks for one stored record to be worked on. Its id is an idempotency key: sending it again does nothing.
"""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from datetime import datetime
from typing import Protocol

from agent_self_improvement.contracts.settings import Schedule

RUNS = "runs"
"""The name of the queue of runs."""


class Processes(Protocol):
    def name(self) -> str:
        """A name for this process that no other process ever has."""

    def has_ended(self, name: str) -> bool:
        """Whether the named process is known to be gone. False for a process on another machine."""


@dataclass(frozen=True)
class Consumer:
    """How a worker handles the tickets of one queue."""

    handle: Callable[[str], Awaitable[None]]
    """Works on the record with this id."""
    concurrency: int


@dataclass(frozen=True)
class WorkerSpec:
    """What one worker does. The callbacks run on the event loop that opened the engine, at least once a ticket."""

    name: str
    consumers: Mapping[str, Consumer]
    """By the name of the queue. The worker takes nothing from any other queue."""
    schedules: Mapping[str, Schedule]
    fire: Callable[[str, datetime], Awaitable[None]]
    """Starts the named schedule's run for this moment."""
    is_dead: Callable[[str], bool]
    """Whether the worker with this name has died."""


class Queues(Protocol):
    async def put(self, queue: str, tickets: Mapping[str, str]) -> None:
        """Enqueues tickets, given as a map from the ticket's id to the record's id."""

    async def recover(self) -> None:
        """Enqueues again the tickets that dead workers had taken."""


class Engine(Protocol):
    def check(self, schedules: Mapping[str, Schedule]) -> None:
        """Raises InputError, naming the schedule, for a wrong cron line or time zone."""

    def open(self, worker: WorkerSpec) -> AbstractAsyncContextManager[Queues]:
        """Checks the schedules, then handles tickets and fires schedules until the block ends."""
