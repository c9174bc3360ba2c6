"""Runs work side by side, and hands the results over in order."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Callable, Coroutine, Iterable
from contextlib import aclosing
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
Results = aclosing[AsyncGenerator[Result, None]]


def in_order(work: Callable[[Item], Coroutine[Any, Any, Result]], items: Iterable[Item], width: int) -> Results[Result]:
    """Use as `async with in_order(...) as results`.

    Order matters to a sequential test: quick answers are not a fair sample. When the reader stops early or
    one item raises, those in flight still finish, because they are already being paid for.
    """

    async def results() -> AsyncGenerator[Result, None]:
        window: deque[asyncio.Task[Result]] = deque()
        try:
            for item in items:
                window.append(asyncio.create_task(work(item)))
                if len(window) >= width:
                    yield await window.popleft()
            while window:
                yield await window.popleft()
        except asyncio.CancelledError:
            for task in window:
                task.cancel()
            raise
        finally:
            await asyncio.gather(*window, return_exceptions=True)

    return aclosing(results())
