"""The worker's durable queues and cron schedules, on DBOS."""

import asyncio
import sqlite3
import threading
import time
from collections import OrderedDict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

from anyio.from_thread import start_blocking_portal
from dbos import DBOS, DBOSClient, DBOSPortableJSONSerializer, EnqueueOptions, WorkflowStatus
from dbos import error as dbos_errors
from sqlalchemy.exc import SQLAlchemyError

from agent_self_improvement.contracts.components.engine import RUNS, Queues, WorkerSpec
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.contracts.settings import Schedule
from agent_self_improvement.workflows.engine.cron import check_schedule, next_firing
from agent_self_improvement.workflows.engine.dbos_calls import LoopBridge
from agent_self_improvement.workflows.engine.queue_database import explain, one_at_a_time, open_engine

APPLICATION = "asi"
VERSION = "1"  # DBOS's default follows the source, and would strand queued tickets at every upgrade.
ADVANCE, FIRE = "advance", "fire"

POLL_SECONDS = 0.25  # Only for other workers' tickets: our own wake the queue.
REFILL_SECONDS = 0.1
SETTLE_SECONDS = 2
TICKETS_PER_COMMIT = 50
TICKETS_REMEMBERED = 20_000
KEEP_TICKETS = timedelta(days=1)
PRUNE_EVERY_SECONDS = 600
PRUNE_AT_ONCE = 500

_dbos_in_use = threading.Lock()


class DbosEngine:
    def __init__(self, url: str) -> None:
        self._url = url

    def check(self, schedules: Mapping[str, Schedule]) -> None:
        for name, schedule in schedules.items():
            check_schedule(name, schedule)

    @asynccontextmanager
    async def open(self, worker: WorkerSpec) -> AsyncIterator[Queues]:
        self.check(worker.schedules)
        calls = LoopBridge(worker)
        queues = _DbosQueues(_Database(self._url, worker, calls))
        if not _dbos_in_use.acquire(blocking=False):
            raise InputError("This process already runs a worker. Stop it first, or start another process.")
        try:
            await queues.start()
            yield queues
        finally:
            try:
                await calls.cancel()
            finally:
                await queues.stop()


class _DbosQueues:
    """Keeps the database off the event loop. One thread does it all, so a stop never overtakes a start or a put."""

    def __init__(self, database: "_Database") -> None:
        self._database = database
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="asi-queue")
        self._already_put: OrderedDict[str, None] = OrderedDict()

    async def start(self) -> None:
        await self._in_thread(self._database.start)

    async def put(self, queue: str, tickets: Mapping[str, str]) -> None:
        if new := [(ticket, record_id) for ticket, record_id in tickets.items() if ticket not in self._already_put]:
            await self._in_thread(partial(self._database.enqueue, queue, new))
        for ticket in tickets:
            self._already_put[ticket] = None
            self._already_put.move_to_end(ticket)
        while len(self._already_put) > TICKETS_REMEMBERED:
            self._already_put.popitem(last=False)

    async def recover(self) -> None:
        await self._in_thread(self._database.recover)
        await self._in_thread(self._database.prune)

    async def stop(self) -> None:
        stopped = self._in_thread(self._database.stop)
        self._thread.shutdown(wait=False)
        await asyncio.shield(stopped)

    def _in_thread(self, work: Callable[[], None]) -> Awaitable[None]:
        def reporting_failure() -> None:
            with self._database.failure_as_store_error():
                work()

        return asyncio.wrap_future(self._thread.submit(reporting_failure))


class _Database:
    """The calls to DBOS. Every method blocks."""

    def __init__(self, url: str, worker: WorkerSpec, calls: LoopBridge) -> None:
        self._url, self._worker, self._calls = url, worker, calls
        self._engine = open_engine(url)
        self._client: DBOSClient
        self._workflow_loop = ExitStack()
        self._launched = False
        self._prune_at = 0.0

    @contextmanager
    def failure_as_store_error(self) -> Iterator[None]:
        try:
            yield
        except (SQLAlchemyError, sqlite3.Error, dbos_errors.DBOSException) as error:
            raise explain(error, self._engine) from None

    def start(self) -> None:
        serializer = DBOSPortableJSONSerializer()
        DBOS(
            config={
                "name": APPLICATION,
                "application_version": VERSION,
                "executor_id": self._worker.name,
                "system_database_engine": self._engine,
                "serializer": serializer,
                "enable_otlp": False,
                "log_level": "CRITICAL",
                "scheduler_polling_interval_sec": 1,
                "notification_listener_polling_interval_sec": 0.1,  # A stop waits this out.
            }
        )
        self._register_workflows()
        self._engine.connect().close()
        # Set up before the launch, which would fire stale schedules and take a second to notice a new queue.
        with one_at_a_time(self._engine):
            DBOS.migrate(self._url)
        self._client = DBOSClient(
            system_database_engine=self._engine, serializer=serializer, application_name=APPLICATION
        )
        for queue, consumer in self._worker.consumers.items():
            self._client.register_queue(
                queue,
                worker_concurrency=consumer.concurrency,
                polling_interval_sec=POLL_SECONDS,
                on_conflict="always_update",
            )
        DBOS.listen_queues(list(self._worker.consumers))
        self._match_schedules()
        # DBOS runs workflows on the loop that launches it. Its own loop would stop before its pollers do, and a
        # poller that was handing over a ticket just then would hang.
        self._workflow_loop.enter_context(start_blocking_portal()).call(DBOS.launch)
        self._launched = True
        self._wake_all()

    def enqueue(self, queue: str, tickets: list[tuple[str, str]]) -> None:
        for first in range(0, len(tickets), TICKETS_PER_COMMIT):
            with self._engine.begin() as connection:
                for ticket, record_id in tickets[first : first + TICKETS_PER_COMMIT]:
                    options = EnqueueOptions(
                        workflow_name=ADVANCE, queue_name=queue, workflow_id=ticket, app_version=VERSION
                    )
                    self._client.enqueue_in_transaction(connection, options, record_id, queue)
            DBOS.wake_queue(queue)

    def recover(self) -> None:
        others = {taken.executor_id for taken in self._list(status="PENDING")} - {self._worker.name}
        if ended := [worker for worker in others if worker and self._worker.is_dead(worker)]:
            DBOS.recover_workflows(ended)
            self._wake_all()

    def prune(self) -> None:
        if time.monotonic() < self._prune_at:
            return
        cutoff = (datetime.now(UTC) - KEEP_TICKETS).isoformat()
        old = self._list(status=["SUCCESS", "ERROR"], completed_before=cutoff, limit=PRUNE_AT_ONCE)
        # Nobody may listen to their queue any more. Work that still waits in the store gets a new ticket.
        old += self._list(status="ENQUEUED", end_time=cutoff, limit=PRUNE_AT_ONCE)
        if old:
            self._client.delete_workflows([ticket.workflow_id for ticket in old])
        if len(old) < PRUNE_AT_ONCE:
            self._prune_at = time.monotonic() + PRUNE_EVERY_SECONDS

    def stop(self) -> None:
        try:
            try:
                if self._launched:
                    self._wait_for_outcomes()
            finally:
                DBOS.destroy(destroy_registry=True)
                self._workflow_loop.close()
            if self._launched:
                self._hand_back()
        finally:
            self._engine.dispose()
            _dbos_in_use.release()

    def _register_workflows(self) -> None:
        refills = {queue: _Refill(queue) for queue in self._worker.consumers}

        @DBOS.workflow(name=ADVANCE, max_recovery_attempts=None)
        async def advance(record_id: str, queue: str = RUNS) -> None:
            if task := asyncio.current_task():  # DBOS frees the slot only after this function has returned.
                refills[queue].after(task)
            await self._calls.handle(queue, record_id)

        @DBOS.workflow(name=FIRE, max_recovery_attempts=None)
        async def fire(moment: datetime, name: str) -> None:
            await self._calls.fire(name, moment)

    def _wake_all(self) -> None:
        for queue in self._worker.consumers:
            DBOS.wake_queue(queue)

    def _match_schedules(self) -> None:
        wanted = self._worker.schedules
        for stored in self._client.list_schedules():
            name, fired = stored["schedule_name"], stored["last_fired_at"]
            # DBOS makes up for the last 30 seconds of a schedule that is behind, but not of a new one.
            if name not in wanted or (
                fired and next_firing(wanted[name], datetime.fromisoformat(fired)) < datetime.now(UTC)
            ):
                self._client.delete_schedule(name)
        # They go on DBOS's internal queue, where long runs cannot hold them up.
        self._client.apply_schedules(
            [
                {
                    "schedule_name": name,
                    "workflow_name": FIRE,
                    "schedule": schedule.cron,
                    "cron_timezone": schedule.timezone,
                    "context": name,
                }
                for name, schedule in wanted.items()
            ]
        )

    def _wait_for_outcomes(self) -> None:
        """Lets DBOS record the calls that have just finished, or they would be made again."""
        deadline = time.monotonic() + SETTLE_SECONDS
        while time.monotonic() < deadline and any(
            taken.workflow_id not in self._calls.cut_short for taken in self._taken_here()
        ):
            time.sleep(0.01)

    def _hand_back(self) -> None:
        """Enqueues unfinished tickets again. Other workers would recover them only once this process had ended."""
        for taken in self._taken_here():
            self._client.resume_workflow(
                taken.workflow_id, queue_name=taken.queue_name if taken.name == ADVANCE else None
            )

    def _taken_here(self) -> list[WorkflowStatus]:
        return self._list(status="PENDING", executor_id=self._worker.name)

    def _list(self, **filters: Any) -> list[WorkflowStatus]:
        return self._client.list_workflows(load_input=False, load_output=False, **filters)


class _Refill:
    """Polls a queue when a slot comes free. A poll costs as much as a short run, so nearby ones are merged."""

    def __init__(self, queue: str) -> None:
        self._queue = queue
        self._busy = 0
        self._timer: asyncio.TimerHandle | None = None

    def after(self, task: asyncio.Task[Any]) -> None:
        self._busy += 1
        task.add_done_callback(self._free)

    def _free(self, task: asyncio.Task[Any]) -> None:
        self._busy -= 1
        if task.cancelled():
            return
        if not self._busy:
            self._wake()
        elif self._timer is None:
            self._timer = task.get_loop().call_later(REFILL_SECONDS, self._wake)

    def _wake(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = None
        with suppress(dbos_errors.DBOSException):  # DBOS may have stopped meanwhile.
            DBOS.wake_queue(self._queue)
