"""How a run stops short of its end: it unwinds, and later walks back to the same place through its log."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from agent_self_improvement.contracts.ids import QuestionId
from agent_self_improvement.contracts.runs import RunStatus

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_URGENT_FIRST = ("cancelled", "queued", "paused", "waiting")


@dataclass(eq=False)
class RunInterrupt(BaseException):
    """Not an Exception, so that neither a tool's `except` nor a step's retry can swallow it."""

    status: RunStatus
    questions: frozenset[QuestionId] = frozenset()
    follows_active: bool = False

    @classmethod
    def merged(cls, interrupts: Sequence["RunInterrupt"]) -> "RunInterrupt":
        return cls(
            min((interrupt.status for interrupt in interrupts), key=_MOST_URGENT_FIRST.index),
            frozenset().union(*(interrupt.questions for interrupt in interrupts)),
            any(interrupt.follows_active for interrupt in interrupts),
        )


async def side_by_side(work: Callable[[Item], Awaitable[Result]], items: Sequence[Item], width: int) -> list[Result]:
    """An item that waits for a person holds up no other.

    After a failure nothing new starts, but what has started finishes: cutting it off would leave its calls in doubt.
    """
    results: dict[int, Result] = {}
    interrupts: list[RunInterrupt] = []
    failures: list[Exception] = []
    remaining = enumerate(items)

    async def lane() -> None:
        for position, item in remaining:
            if failures or any(interrupt.status != "waiting" for interrupt in interrupts):
                return
            try:
                results[position] = await work(item)
            except RunInterrupt as interrupt:
                interrupts.append(interrupt)
            except Exception as failure:
                failures.append(failure)

    async with asyncio.TaskGroup() as lanes:
        for _ in range(min(width, len(items))):
            lanes.create_task(lane())
    if failures or interrupts:
        raise failures[0] if failures else RunInterrupt.merged(interrupts)
    return [results[position] for position in range(len(items))]
