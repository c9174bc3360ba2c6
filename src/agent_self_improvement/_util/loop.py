"""Lets sync code wait for async code, even inside a notebook or a web server that runs a loop of its own."""

import asyncio
import os
import threading
from collections.abc import Coroutine
from concurrent.futures import CancelledError, Future
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar

Result = TypeVar("Result")

CLEAN_UP_SECONDS = 20
"""Work must get to record that it was cancelled. A second Ctrl-C does not wait."""

_starting = threading.Lock()


class Cancellation:
    """Lets another thread cancel whatever `wait_for` waits for, now or later."""

    def __init__(self) -> None:
        self._signal: Future[None] = Future()

    def cancel(self) -> None:
        self._signal.cancel()

    def cover(self, future: Future[Any]) -> None:
        self._signal.add_done_callback(lambda _: future.cancel())


cancellation: ContextVar[Cancellation | None] = ContextVar("cancellation", default=None)


def start(work: Coroutine[Any, Any, Result]) -> Future[Result]:
    with _starting:
        loop = _background_loop(os.getpid())
    return asyncio.run_coroutine_threadsafe(work, loop)


def wait_for(work: Coroutine[Any, Any, Result]) -> Result:
    ended, results = threading.Event(), list[Result]()

    async def watched() -> Result:
        try:
            results.append(await work)
            return results[0]
        finally:
            ended.set()

    future = start(watched())
    if covering := cancellation.get():
        covering.cover(future)
    try:
        return future.result()
    except (KeyboardInterrupt, CancelledError) as interruption:
        future.cancel()
        ended.wait(CLEAN_UP_SECONDS)
        if results and isinstance(interruption, CancelledError):
            return results[0]  # It came too late, and what was done must not pass for cancelled.
        raise


@cache
def _background_loop(process: int) -> asyncio.AbstractEventLoop:
    """One loop that lives on, so that connections are reused. A forked child needs its own."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="asi-loop", daemon=True).start()
    return loop
