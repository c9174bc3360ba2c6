"""Lets sync code wait for async code, even inside a notebook or a web server that runs a loop of its own."""

import asyncio
import os
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from functools import cache
from typing import Any, TypeVar

Result = TypeVar("Result")

CLEAN_UP_SECONDS = 20
"""Work must get to record that it was cancelled. A second Ctrl-C does not wait."""

_starting = threading.Lock()


def start(work: Coroutine[Any, Any, Result]) -> Future[Result]:
    with _starting:
        loop = _background_loop(os.getpid())
    return asyncio.run_coroutine_threadsafe(work, loop)


def wait_for(work: Coroutine[Any, Any, Result]) -> Result:
    ended = threading.Event()

    async def watched() -> Result:
        try:
            return await work
        finally:
            ended.set()

    future = start(watched())
    try:
        return future.result()
    except KeyboardInterrupt:
        future.cancel()
        ended.wait(CLEAN_UP_SECONDS)
        raise


@cache
def _background_loop(process: int) -> asyncio.AbstractEventLoop:
    """One loop that lives on, so that connections are reused. A forked child needs its own."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="asi-loop", daemon=True).start()
    return loop
