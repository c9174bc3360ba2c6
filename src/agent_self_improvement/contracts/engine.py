"""What a worker needs from a durable queue. Only ids pass through it, so it never holds users' text."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from datetime import datetime
from typing import Protocol

from agent_self_improvement.contracts.settings import Schedule


class Processes(Protocol):
    def name(self) -> str:
        """This process's, which no other process ever has."""

    def has_ended(self, name: str) -> bool:
        """False when it cannot be told, as for a process on another machine."""


@dataclass(frozen=True)
class Duties:
    """Both callbacks run on the event loop that opened the engine. Either may be called twice for one thing."""

    advance: Callable[[str], Awaitable[None]]
    """Takes the run with this id as far as it will go."""
    fire: Callable[[str, datetime], Awaitable[None]]
    """Starts the named schedule's run for this moment."""
    schedules: Mapping[str, Schedule]
    concurrency: int
    worker: str
    """Names this process."""
    has_ended: Callable[[str], bool]
    """Whether the process of that name is gone."""


class Queue(Protocol):
    async def put(self, tickets: Mapping[str, str]) -> None:
        """Has each run advanced, by some worker. It maps tickets to run ids, and a ticket is honoured only once."""

    async def take_over(self) -> None:
        """Puts back what dead workers had taken."""


class Engine(Protocol):
    def check(self, schedules: Mapping[str, Schedule]) -> None:
        """Raises InputError, naming the schedule, for a wrong cron line or time zone."""

    def open(self, duties: Duties) -> AbstractAsyncContextManager[Queue]:
        """Checks the schedules, and works until the block ends."""
