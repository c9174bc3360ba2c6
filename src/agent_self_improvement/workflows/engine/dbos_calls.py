"""Carries calls from the event loop that runs DBOS's workflows to the one that opened the engine."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import suppress
from contextvars import copy_context
from datetime import datetime
from functools import partial

from dbos import DBOS

from agent_self_improvement.contracts.components.engine import WorkerSpec

CLOSING_NOTICE_SECONDS = 1


class LoopBridge:
    def __init__(self, worker: WorkerSpec) -> None:
        self._worker = worker
        self._loop = asyncio.get_running_loop()
        self._context = copy_context()
        # DBOS stores one limit for all workers, which the last to start sets.
        self._slots = {queue: asyncio.Semaphore(each.concurrency) for queue, each in worker.consumers.items()}
        self._tasks: set[asyncio.Task[None]] = set()
        self._interrupted: set[asyncio.Task[None]] = set()
        self._closing = False
        self.cut_short: set[str | None] = set()
        """The ids of the workflows whose calls were interrupted by a stop."""

    async def handle(self, queue: str, record_id: str) -> None:
        async def in_a_slot() -> None:
            async with self._slots[queue]:
                await self._worker.consumers[queue].handle(record_id)

        await self._carry(in_a_slot)

    async def fire(self, name: str, moment: datetime) -> None:
        if name in self._worker.schedules:  # A firing can outlive its schedule in the queue.
            await self._carry(partial(self._worker.fire, name, moment))

    async def cancel(self) -> None:
        self._closing = True
        self._interrupted = {task for task in self._tasks if task.cancel()}
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _carry(self, call: Callable[[], Awaitable[None]]) -> None:
        finished: Future[bool] = Future()
        finished.set_running_or_notify_cancel()
        self._loop.call_soon_threadsafe(self._begin, call, finished, context=self._context.copy())
        if not await asyncio.wrap_future(finished):
            self.cut_short.add(DBOS.workflow_id)
            # Waiting until DBOS stops keeps the workflow pending, and keeps DBOS from starting another in its slot.
            await asyncio.Event().wait()

    def _begin(self, call: Callable[[], Awaitable[None]], finished: Future[bool]) -> None:
        async def quietly() -> None:
            with suppress(Exception):  # DBOS would store the message, which may hold users' text.
                await call()

        def report(task: asyncio.Task[None]) -> None:
            self._tasks.discard(task)
            if task.cancelled() and not self._closing:
                # A loop that is shutting down cancels every task, a moment before the engine is closed.
                self._loop.call_later(CLOSING_NOTICE_SECONDS, lambda: finished.set_result(not self._closing))
            else:
                finished.set_result(not task.cancelled() and task not in self._interrupted)

        if self._closing:
            finished.set_result(False)
            return
        task = self._loop.create_task(quietly())
        self._tasks.add(task)
        task.add_done_callback(report)
