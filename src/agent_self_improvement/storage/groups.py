"""Runs the work of concurrent callers together, in one transaction, off their threads."""

import math
import os
import threading
from collections.abc import Callable, Collection
from concurrent.futures import Future
from contextlib import AbstractContextManager
from contextvars import Context, copy_context
from dataclasses import dataclass, field
from typing import Any, TypeVar

from agent_self_improvement._util import loop
from agent_self_improvement._util.threads import start_in_thread
from agent_self_improvement.contracts.components.persistence import UnitOfWork
from agent_self_improvement.contracts.errors import StoreUnreachable
from agent_self_improvement.storage.repositories.base import NeedsWholeStore

Result = TypeVar("Result")
Begin = Callable[[Collection[str]], AbstractContextManager[UnitOfWork]]

LARGEST_GROUP = 100
"""PostgreSQL has room for only so many locks."""


@dataclass(eq=False)
class _Member:
    work: Callable[[UnitOfWork], Any]
    keys: Collection[str]
    context: Context = field(default_factory=copy_context)
    outcome: Future[Any] = field(default_factory=Future)


class Groups:
    """Nothing waits for company. Groups are made of what came while all `width` transactions were busy."""

    def __init__(self, begin: Begin, width: int) -> None:
        self._begin, self._width = begin, width
        self._reset()

    def _reset(self) -> None:
        self._process, self._lock = os.getpid(), threading.Lock()
        self._waiting: list[_Member] = []
        self._busy = 0

    def submit(self, work: Callable[[UnitOfWork], Result], keys: Collection[str] = ()) -> Future[Result]:
        """The future ends after the transaction does, and cannot be cancelled."""
        if self._process != os.getpid():  # A forked child has none of its parent's threads.
            self._reset()
        member = _Member(work, keys)
        member.outcome.set_running_or_notify_cancel()
        if loop.is_alone():  # A lone run has nothing to gain from the cost of another thread.
            self._finish([member])
            return member.outcome
        with self._lock:
            if self._busy < self._width:
                start_in_thread(self._serve)  # First, so that work which is refused for want of a thread is not kept.
                self._busy += 1
            self._waiting.append(member)
        return member.outcome

    def _serve(self) -> None:
        while group := self._take():
            self._finish(group)

    def _finish(self, group: list[_Member]) -> None:
        parts = [group]
        while parts:
            parts[:1] = filter(None, self._attempt(parts[0]))

    def _take(self) -> list[_Member]:
        with self._lock:
            # A group's statements go one after another, so each transaction takes only its share.
            size = min(math.ceil(len(self._waiting) / self._width), LARGEST_GROUP)
            group, self._waiting = self._waiting[:size], self._waiting[size:]
            if not group:
                self._busy -= 1
            return group

    def _attempt(self, group: list[_Member]) -> list[list[_Member]]:
        """Returns what is left to do, as groups."""
        keys = {key for member in group for key in member.keys} if all(member.keys for member in group) else ()
        results: list[object] = []
        is_at_work = False
        try:
            with self._begin(keys) as uow:
                is_at_work = True
                for member in group:
                    results.append(member.context.run(member.work, uow))
                is_at_work = False
        except NeedsWholeStore:
            group[len(results)].keys = ()
            return [group]
        except BaseException as error:
            is_shared = not is_at_work or isinstance(error, StoreUnreachable)
            if results and not is_shared:  # It may have failed on what the others wrote, which is now undone.
                return [group[: len(results)], group[len(results) :]]
            for member in group if is_shared else group[:1]:
                member.outcome.set_exception(error)
            return [] if is_shared else [group[1:]]
        for member, result in zip(group, results, strict=True):
            member.outcome.set_result(result)
        return []
