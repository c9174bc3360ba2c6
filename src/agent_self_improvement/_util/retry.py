"""Waits out a short outage of the store, for work that would otherwise be paid for twice."""

import asyncio
import inspect
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar, overload

from agent_self_improvement.contracts.errors import StoreError

Result = TypeVar("Result")

PATIENCE_SECONDS, SECONDS_BETWEEN_TRIES = 20, 0.25


@overload
async def retry_on_store_error(work: Callable[[], Awaitable[Result]]) -> Result: ...
@overload
async def retry_on_store_error(work: Callable[[], Result]) -> Result: ...
async def retry_on_store_error(work: Callable[[], object]) -> object:
    """`work` must be safe to repeat, since a commit can take effect and still report an error."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        try:
            return await result if inspect.isawaitable(result := work()) else result
        except StoreError:
            if time.monotonic() > deadline:
                raise
        await asyncio.sleep(SECONDS_BETWEEN_TRIES)
