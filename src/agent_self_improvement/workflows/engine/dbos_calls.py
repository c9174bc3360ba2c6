"""Carries calls from DBOS's own event loop to the one that opened the engine."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import suppress
from contextvars import copy_context
from datetime import datetime
from functools import partial

from dbos import DBOS

from agent_self_improvement.contracts.engine import Duties

CLOSING_NOTICE_SECONDS = 1


class Calls:
    def __init__(self, duties: Duties) -> None:
        self._duties = duties
        self._loop = asyncio.get_running_loop()
        self._context = copy_context()
        # DBOS stores one limit for all workers, which the last to start sets.
        self._slots = asyncio.Semaphore(duties.concurrency)
        self._tasks: set[asyncio.Task[None]] = set()
        self._interrupted: set[asyncio.Task[None]] = set()
        self._closing = False
        self.cut_short: set[str | None] = set()

    async def advance(self, run_id: str) -> None:
        async def in_a_slot() -> None:
            async with self._slots:
                await self._duties.advance(run_id)

        await self._carry(in_a_slot)

    async def fire(self, name: str, moment: datetime) -> None:
        if name in self._duties.schedules:  # A firing can outlive its schedule in the queue.
            await self._carry(partial(self._duties.fire, name, moment))

    async def cancel(self) -> None:
        self._closing = True
        self._interrupted = {task for task in self._tasks if task.cancel()}
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _carry(self, call: Callable[[], Awaitable[None]]) -> None:
        used_up: Future[bool] = Future()
        used_up.set_running_or_notify_cancel()
        self._loop.call_soon_threadsafe(self._begin, call, used_up, context=self._context.copy())
        if not await asyncio.wrap_future(used_up):
            self.cut_short.add(DBOS.workflow_id)
            # Until DBOS stops, so that the workflow stays pending and no other is taken in its place.
            await asyncio.Event().wait()

    def _begin(self, call: Callable[[], Awaitable[None]], used_up: Future[bool]) -> None:
        async def quietly() -> None:
            with suppress(Exception):  # DBOS would store the message, which may hold users' text.
                await call()

        def report(task: asyncio.Task[None]) -> None:
            self._tasks.discard(task)
            if task.cancelled() and not self._closing:
                # A loop that is shutting down cancels every task, a moment before the engine is closed.
                self._loop.call_later(CLOSING_NOTICE_SECONDS, lambda: used_up.set_result(not self._closing))
            else:
                used_up.set_result(not task.cancelled() and task not in self._interrupted)

        if self._closing:
            used_up.set_result(False)
            return
        task = self._loop.create_task(quietly())
        self._tasks.add(task)
        task.add_done_callback(report)
