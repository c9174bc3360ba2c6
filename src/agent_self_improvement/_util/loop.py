"""Lets sync code wait for async code, even inside a notebook or a web server that runs a loop of its own."""

import asyncio
import os
import threading
from collections.abc import Coroutine, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar

from agent_self_improvement.contracts.errors import InputError

Result = TypeVar("Result")

CLEAN_UP_SECONDS = 20
"""Work must get to record that it was cancelled. A second Ctrl-C does not wait."""
WAKE_SECONDS = 0.2
"""A Ctrl-C that the system gives to another thread is raised only when the main thread next wakes."""

DEFAULT_THREAD = "asi-loop"

_starting = threading.Lock()
_importing = ContextVar("importing", default="")


def start(work: Coroutine[Any, Any, Result], thread: str = DEFAULT_THREAD) -> Future[Result]:
    """Runs the work on the event loop of the background thread with this name."""
    with _starting:
        loop = _background_loop(thread, os.getpid())
    return asyncio.run_coroutine_threadsafe(work, loop)


def wait_for(work: Coroutine[Any, Any, Result]) -> Result:
    try:
        require_free_to_wait()
    except InputError:
        work.close()
        raise
    ended = threading.Event()

    async def watched() -> Result:
        try:
            return await work
        finally:
            ended.set()

    future = start(watched())
    try:
        while not future.done():
            wait([future], WAKE_SECONDS)
        return future.result()
    except KeyboardInterrupt:
        future.cancel()
        ended.wait(CLEAN_UP_SECONDS)
        raise


@contextmanager
def importing(module: str) -> Iterator[None]:
    token = _importing.set(module)
    try:
        yield
    finally:
        _importing.reset(token)


def require_free_to_wait() -> None:
    """Refuses where the work would in turn wait for its caller: for a module to load, or for the loop."""
    if module := _importing.get():
        raise InputError(
            f'The module {module} runs the agent as it is imported. Put that call under if __name__ == "__main__":',
            code="runs_on_import",
        )
    if threading.current_thread().name == DEFAULT_THREAD:
        raise InputError(
            "Async code that an agent runs cannot wait for a sync call to an agent. Await it with asyncio.to_thread.",
            code="sync_call_in_async_code",
        )


def is_alone() -> bool:
    """Whether this is the only work on the loop that sync callers use. To block then holds nothing else up."""
    return threading.current_thread().name == DEFAULT_THREAD and len(asyncio.all_tasks()) <= 1


@cache
def _background_loop(thread: str, process: int) -> asyncio.AbstractEventLoop:
    """One loop that lives on, so that connections are reused. A forked child needs its own."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=_keep_running, args=(loop,), name=thread, daemon=True).start()
    return loop


def _keep_running(loop: asyncio.AbstractEventLoop) -> None:
    """These two stop a loop, and every caller would then wait for ever. The task that raised one still passes it on."""
    while True:
        with suppress(SystemExit, KeyboardInterrupt):
            return loop.run_forever()
