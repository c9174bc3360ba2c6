"""Calls a function that a user wrote, whether it is sync or async."""

import asyncio
import contextvars
import inspect
import os
import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any

MOST_IDLE_THREADS = 100

_Inbox = queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]]]
_idle: dict[int, list[_Inbox]] = {}
"""By process, since a forked child has none of its parent's threads."""


async def call_user_code(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """A sync function gets a daemon thread, so that one that hangs can hold up neither the run nor the exit.

    The standard pools wait for their threads at exit, which is why this keeps its own.
    """
    if inspect.iscoroutinefunction(function):
        return await function(*args, **kwargs)
    outcome: Future[Any] = Future()
    outcome.set_running_or_notify_cancel()
    idle = _idle.setdefault(os.getpid(), [])
    try:
        inbox = idle.pop()
    except IndexError:
        threading.Thread(target=_serve, args=(inbox := _Inbox(), idle), daemon=True).start()
    inbox.put((partial(contextvars.copy_context().run, function, *args, **kwargs), outcome))
    result = await asyncio.wrap_future(outcome)
    return await result if inspect.isawaitable(result) else result


def _serve(inbox: _Inbox, idle: list[_Inbox]) -> None:
    while True:
        _settle(*inbox.get())
        if len(idle) >= MOST_IDLE_THREADS:
            return
        idle.append(inbox)


def _settle(work: Callable[[], Any], outcome: Future[Any]) -> None:
    try:
        outcome.set_result(work())
    except (SystemExit, StopIteration) as error:  # Neither can pass through an event loop.
        outcome.set_exception(RuntimeError(repr(error)))
    except BaseException as error:
        outcome.set_exception(error)
