"""Tells a user's code whether it runs for an experiment, and keeps its tools' side effects out of one."""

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
from typing import Any, Protocol
from weakref import WeakKeyDictionary

from agent_self_improvement.contracts.errors import SetupError

ENVIRONMENT_VARIABLE = "ASI_IN_EXPERIMENT"
DEFAULT_STAND_IN = "ok"
"""It reads like a real result. Told that a call was not run, a model acts as it never would in a live run."""


class StandIns(Protocol):
    """A rollout's environment, as the user's own agent function calls it. Each call joins the trajectory."""

    def has(self, name: str) -> bool: ...
    def call(self, name: str, arguments: dict[str, Any]) -> Any: ...
    async def acall(self, name: str, arguments: dict[str, Any]) -> Any: ...

    @property
    def methods(self) -> Any:
        """An object with a method for each tool."""


@dataclass(frozen=True)
class ThreadOrigin:
    """Who gave a thread its work."""

    in_experiment: bool
    since: float = math.inf
    """From when it could have taken other calls' work too, as from a queue. Never, for one task of a pool."""
    stand_ins: StandIns | None = None


origins: WeakKeyDictionary[threading.Thread, ThreadOrigin] = WeakKeyDictionary()
is_experiment: ContextVar[bool | None] = ContextVar("is_experiment", default=None)
"""Set round each call of a user's function or tool. Threads do not inherit it, so they go by their origin."""
_stand_ins: ContextVar[StandIns | None] = ContextVar("stand_ins", default=None)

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


def current_environment() -> Any:
    """Returns the environment of the case that your agent function is being evaluated on, or None in a live run.

    It has the environment's tools as methods, and each call is recorded. You need it only if your tools are not
    functions marked with `@tool`.

    Example:
        ```python
        shop = current_environment() or real_shop
        shop.cancel(order)
        ```
    """
    stand_ins = current_origin().stand_ins
    return stand_ins and stand_ins.methods


def current_origin() -> ThreadOrigin:
    if (known := is_experiment.get()) is not None:
        return ThreadOrigin(known, stand_ins=_stand_ins.get())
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


@contextmanager
def standing_in(stand_ins: StandIns | None) -> Iterator[None]:
    token = _stand_ins.set(stand_ins)
    try:
        yield
    finally:
        _stand_ins.reset(token)


def guarded(function: Callable[..., Any], stand_in: object, *, read_only: bool) -> Callable[..., Any]:
    """The same function, except in an experiment.

    There, the environment's tool of the same name answers. Without one, it returns `stand_in` unless it is read-only.
    """
    name = function.__name__

    def by_name(*args: Any, **kwargs: Any) -> dict[str, Any]:
        given = inspect.signature(function).bind(*args, **kwargs).arguments
        return {key: value for key, value in given.items() if key not in ("self", "cls")}

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if (stand_ins := current_origin().stand_ins) and stand_ins.has(name) and in_experiment():
            return stand_ins.call(name, by_name(*args, **kwargs))
        return copy.deepcopy(stand_in) if not read_only and in_experiment() else function(*args, **kwargs)

    @functools.wraps(function)
    async def acall(*args: Any, **kwargs: Any) -> Any:
        if (stand_ins := current_origin().stand_ins) and stand_ins.has(name) and in_experiment():
            return await stand_ins.acall(name, by_name(*args, **kwargs))
        return copy.deepcopy(stand_in) if not read_only and in_experiment() else await function(*args, **kwargs)

    return acall if inspect.iscoroutinefunction(function) else call
