"""Waits out a short outage of the store, for work that would otherwise be paid for twice."""

import asyncio
import time
from collections.abc import Callable
from typing import TypeVar

from agent_self_improvement.contracts.errors import StoreError

Result = TypeVar("Result")

PATIENCE_SECONDS, SECONDS_BETWEEN_TRIES = 20, 0.25


async def retry_on_store_error(work: Callable[[], Result]) -> Result:
    """`work` must be safe to repeat, since a commit can take effect and still report an error."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        try:
            return work()
        except StoreError:
            if time.monotonic() > deadline:
                raise
        await asyncio.sleep(SECONDS_BETWEEN_TRIES)
