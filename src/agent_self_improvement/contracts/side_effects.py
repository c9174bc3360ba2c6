"""Tells a user's code whether it runs for an experiment, and holds back the functions that have side effects."""

import copy
import functools
import inspect
import math
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

from agent_self_improvement.contracts.errors import SetupError

ENVIRONMENT_VARIABLE = "ASI_IN_EXPERIMENT"
NOT_RUN = "The call was noted but not run, as this is an evaluation. Carry on as if it had succeeded."


@dataclass(frozen=True)
class ThreadOrigin:
    """Who gave a thread its work."""

    in_experiment: bool
    since: float = math.inf
    """From when it could have taken other calls' work too, as from a queue. Never, for one task of a pool."""


origins: WeakKeyDictionary[threading.Thread, ThreadOrigin] = WeakKeyDictionary()
is_experiment: ContextVar[bool | None] = ContextVar("is_experiment", default=None)
"""Set round each call of a user's function or tool. Threads do not inherit it, so they go by their origin."""

_under_way: list[bool] = []
_last_ended = {True: -math.inf, False: -math.inf}


def in_experiment() -> bool:
    """Tells whether your code was called by an evaluation instead of a live run.

    Your function really runs on each case, so check this to skip side effects. It also works in the threads and
    processes that the function starts.

    Example:
        ```python
        if not in_experiment():
            send_email(reply)
        ```
    """
    origin = current_origin()
    other = not origin.in_experiment
    if origin.since < (time.monotonic() if other in _under_way else _last_ended[other]):
        raise SetupError(
            "in_experiment() cannot tell in this thread, which has been running during both live work and an "
            "experiment. Use a ThreadPoolExecutor, or call it in your agent function and pass the answer to the thread."
        )
    return origin.in_experiment


def current_origin() -> ThreadOrigin:
    if (known := is_experiment.get()) is not None:
        return ThreadOrigin(known)
    if (thread := threading.current_thread()) in origins:
        return origins[thread]
    inherited = os.environ.get(ENVIRONMENT_VARIABLE) == "1"
    return ThreadOrigin(inherited, math.inf if thread is threading.main_thread() else -math.inf)


@contextmanager
def agent_call(*, in_experiment: bool) -> Iterator[None]:
    token = is_experiment.set(in_experiment)
    _under_way.append(in_experiment)
    try:
        yield
    finally:
        _last_ended[in_experiment] = time.monotonic()
        _under_way.remove(in_experiment)
        is_experiment.reset(token)


def held_back(function: Callable[..., Any], stand_in: object) -> Callable[..., Any]:
    """The same function, except that in an experiment it returns `stand_in` and does not run."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        return copy.deepcopy(stand_in) if in_experiment() else function(*args, **kwargs)

    @functools.wraps(function)
    async def acall(*args: Any, **kwargs: Any) -> Any:
        return copy.deepcopy(stand_in) if in_experiment() else await function(*args, **kwargs)

    return acall if inspect.iscoroutinefunction(function) else call
