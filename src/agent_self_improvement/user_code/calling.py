"""Calls a function that a user wrote, whether it is sync or async."""

import asyncio
import contextvars
import inspect
import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import closing
from functools import partial
from typing import Any

from agent_self_improvement._util.threads import start_in_thread


async def call_user_code(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """A sync function gets a daemon thread, so that one that hangs can hold up neither the run nor the exit."""
    if inspect.iscoroutinefunction(function):
        return await function(*args, **kwargs)
    outcome: Future[Any] = Future()
    outcome.set_running_or_notify_cancel()
    start_in_thread(partial(_settle, partial(contextvars.copy_context().run, function, *args, **kwargs), outcome))
    result = await asyncio.wrap_future(outcome)
    return await result if inspect.isawaitable(result) else result


class OwnThread:
    """Runs calls one at a time, on one thread with one event loop. A SQLite connection, for one, needs that."""

    def __init__(self) -> None:
        self._inbox = queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None]()
        self._runner = asyncio.Runner()
        threading.Thread(target=self._serve, daemon=True).start()

    def submit(self, work: Callable[[], Any]) -> Future[Any]:
        """If the work gives an awaitable, the future has what that gives."""
        outcome: Future[Any] = Future()
        outcome.set_running_or_notify_cancel()
        self._inbox.put((partial(self._finish, work), outcome))
        return outcome

    def stop(self) -> None:
        self._inbox.put(None)

    def _finish(self, work: Callable[[], Any]) -> Any:
        async def wait() -> Any:
            return await result

        return self._runner.run(wait()) if inspect.isawaitable(result := work()) else result

    def _serve(self) -> None:
        with closing(self._runner):  # Not its own `with`, which would make a loop that sync code never needs.
            for task in iter(self._inbox.get, None):
                _settle(*task)


def _settle(work: Callable[[], Any], outcome: Future[Any]) -> None:
    try:
        outcome.set_result(work())
    except (SystemExit, StopIteration) as error:  # Neither can pass through an event loop.
        outcome.set_exception(RuntimeError(repr(error)))
    except BaseException as error:
        outcome.set_exception(error)
