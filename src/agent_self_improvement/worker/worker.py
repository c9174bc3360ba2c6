"""The worker: it does queued runs, jobs and evaluation cases, takes over from dead processes, and keeps schedules.

The store is the source of truth. Each worker sweeps it for waiting work, and puts a ticket for each piece on one of the
engine's queues. The engine gives each ticket to one worker that has room, so losing its queues loses no work.
"""

import asyncio
import time
import zlib
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from itertools import count

from agent_self_improvement._util.retry import retry_on_store_error
from agent_self_improvement._util.run_inputs import task_from
from agent_self_improvement.contracts.components.engine import RUNS, Consumer, Engine, Queues, WorkerSpec
from agent_self_improvement.contracts.components.persistence import UnitOfWork
from agent_self_improvement.contracts.errors import AsiError, InputError, Overloaded, StoreError, in_words, unknown
from agent_self_improvement.contracts.ids import RunId
from agent_self_improvement.contracts.jobs import Progress
from agent_self_improvement.contracts.runs import REFLECTION, Run, RunState, Task
from agent_self_improvement.contracts.settings import Settings
from agent_self_improvement.contracts.stored.workers import Heartbeat
from agent_self_improvement.evals.workers.task_runner import EvalTaskRunner
from agent_self_improvement.ops.retention import Retention
from agent_self_improvement.optimize.cycles import Cycles
from agent_self_improvement.reports.webhook.outbox import WebhookOutbox
from agent_self_improvement.runtime.durability.heartbeats import SECONDS_BETWEEN_HEARTBEATS, living_workers
from agent_self_improvement.runtime.durability.leases import is_held
from agent_self_improvement.runtime.runner import Runner
from agent_self_improvement.worker.jobs.runner import JobRunner

SECONDS_BETWEEN_SWEEPS = 0.05
SWEEPS_BETWEEN_RECOVERIES = 20
RUNS_A_SWEEP = 100
JOBS_AT_ONCE = 8
MOST_RUNNING = 10_000
TICKET_SECONDS = 30
GRACE_SECONDS = 20
LONGEST_STOP_SECONDS = GRACE_SECONDS + 8
SECONDS_BETWEEN_TIDIES = 3600
SECONDS_BETWEEN_CYCLE_CHECKS = 5
SECONDS_BETWEEN_ANNOUNCEMENTS = 1


@dataclass
class Worker:
    _runner: Runner
    _settings: Settings
    _engine: Callable[[], Engine]
    _retention: Retention
    _cycles: Cycles
    _outbox: WebhookOutbox | None
    _setup: Callable[[], str]
    """A digest of the settings and the user's code."""
    _eval_tasks: EvalTaskRunner
    _jobs: JobRunner
    _progress: Progress = field(default_factory=Progress)
    _is_stopping: bool = False
    _held_until: datetime | None = None
    _stuck: set[RunId] = field(default_factory=set)

    async def work(
        self, stop: asyncio.Event | None = None, *, until_idle: bool = False, progress: Progress | None = None
    ) -> None:
        """Processes queued, scheduled and interrupted work.

        Args:
            stop: Set this to stop. Calls in progress get a short time to finish, and their runs return to the queue.
            until_idle: Return once there is nothing to run.
            progress: Receives notes and progress as the work goes on.
        """
        self._progress, self._is_stopping, stop = progress or Progress(), False, stop or asyncio.Event()
        self.check()
        self._beat()
        background = [asyncio.create_task(self._keep_beating())]
        try:
            async with self._engine().open(self._spec()) as queues:
                self._progress.note(f"Ready. Schedules: {', '.join(self._settings.schedules) or 'none'}.")
                cycling = asyncio.create_task(self._keep_improving(once=until_idle))
                background += [cycling, *map(asyncio.create_task, (self._keep_tidy(), self._keep_announcing()))]
                await self._sweep(queues, stop, cycling if until_idle else None)
                for task in background[1:]:
                    task.cancel()
                await asyncio.gather(cycling, self._drain(), return_exceptions=True)
        finally:
            for task in background:
                task.cancel()
            with suppress(StoreError), self._runner.store.write() as uow:
                uow.heartbeats.remove(self._name)

    @property
    def _name(self) -> str:
        return self._runner.processes.name()

    @property
    def _cases_queue(self) -> str:
        """Only workers that would grade a case alike share it."""
        return f"cases-{self._setup()}"

    @property
    def _jobs_queue(self) -> str:
        return f"jobs-{self._setup()}"

    def _spec(self) -> WorkerSpec:
        limits = self._settings.limits
        ahead = limits.concurrency // 2  # Cases are short, so a slot would often wait for the next poll.
        consumers = {
            RUNS: self._consumer(self._advance, limits.runs_a_worker),
            self._cases_queue: self._consumer(self._eval_tasks.run, limits.concurrency, ahead),
            self._jobs_queue: self._consumer(self._jobs.run, JOBS_AT_ONCE),
        }
        return WorkerSpec(self._name, consumers, self._settings.schedules, self._fire, self._is_dead)

    def _consumer(self, handle: Callable[[str], Awaitable[None]], concurrency: int, ahead: int = 0) -> Consumer:
        """It takes `ahead` more tickets than it works on."""
        slots = asyncio.Semaphore(concurrency)

        async def unless_stopping(record_id: str) -> None:
            async with slots:
                if self._is_stopping:
                    await asyncio.Future()  # The engine cancels this, and keeps the ticket for another worker.
                await handle(record_id)

        return Consumer(unless_stopping, concurrency + ahead)

    async def _sweep(self, queues: Queues, stop: asyncio.Event, only_cycle: asyncio.Task[None] | None) -> None:
        """Enqueues waiting work until it is stopped. Given `only_cycle`, it returns once that and all work are done."""
        fault = ""
        for sweep in count():
            is_thorough = sweep % SWEEPS_BETWEEN_RECOVERIES == 0
            try:
                waiting = self._waiting(with_orphans=is_thorough or only_cycle is not None)
                for queue, turns in waiting.items():
                    await queues.put(queue, _tickets(queue, turns))
                if is_thorough:
                    await queues.recover()
            except StoreError as error:
                if fault != (fault := str(error)):
                    self._progress.note(fault, event="store_failed")
                await asyncio.sleep(1)
            else:
                if fault:
                    self._progress.note("The store answers again.", event="store_recovered")
                fault = ""
                is_waiting = any(turns.keys() - self._stuck for turns in waiting.values())
                if only_cycle and only_cycle.done() and not (is_waiting or self._is_busy or self._jobs.attempts):
                    return
            if stop.is_set():
                return
            await asyncio.sleep(SECONDS_BETWEEN_SWEEPS)

    def _waiting(self, with_orphans: bool) -> dict[str, dict[str, int]]:
        """For each queue, the ids of the records that wait for a worker, each with the number of its next turn."""
        with self._runner.store.read() as uow:
            return {
                RUNS: {run_id: state.turn for run_id, state in self._runnable(uow, with_orphans).items()},
                self._cases_queue: dict.fromkeys(self._cases_to_enqueue(uow, with_orphans), 0),
                self._jobs_queue: self._jobs.waiting(uow),
            }

    def _cases_to_enqueue(self, uow: UnitOfWork, with_orphans: bool) -> list[str]:
        """Between thorough sweeps a worker enqueues only its share, as a repeated ticket costs as much as a new one."""
        waiting = uow.eval_tasks.unfinished(self._setup(), self._name)
        if with_orphans or not waiting:
            return waiting
        alike = (it for it in living_workers(uow, self._runner.processes).values() if it.setup == self._setup())
        names = sorted({self._name, *(it.worker for it in alike if it.slots)})
        return [task_id for task_id in waiting if names[zlib.crc32(task_id.encode()) % len(names)] == self._name]

    @property
    def _is_busy(self) -> bool:
        return bool(self._runner.leases or self._eval_tasks.running or self._jobs.has_calls_in_flight)

    def _is_dead(self, worker: str) -> bool:
        with self._runner.store.read() as uow:
            return worker not in living_workers(uow, self._runner.processes)

    def _beat(self) -> None:
        slots = 0 if self._is_stopping else self._settings.limits.concurrency
        heartbeat = Heartbeat(worker=self._name, slots=slots, setup=self._setup())
        with self._runner.store.write() as uow:
            uow.heartbeats.save(heartbeat)

    async def _keep_beating(self) -> None:
        pause = SECONDS_BETWEEN_HEARTBEATS
        while True:
            await asyncio.sleep(pause)
            try:
                self._beat()
                pause = SECONDS_BETWEEN_HEARTBEATS
            except StoreError:  # The sweep reports it. Once it is over, others must soon hear that this one is alive.
                pause = SECONDS_BETWEEN_HEARTBEATS / 10

    async def _keep_improving(self, *, once: bool) -> None:
        while True:
            try:
                with self._runner.store.read() as uow:
                    # A cycle would take up the proposal of one that is about to resume.
                    jobs = uow.jobs.all(status="running")
                if not jobs and (cycle := await self._cycles.run_if_due(self._progress)):
                    self._progress.note(f"The cycle's verdict: {cycle.verdict}. It spent {cycle.usage}.")
            except Exception as error:
                self._progress.note(f"The cycle stopped. {in_words(error)}")
            if once:
                return
            await asyncio.sleep(SECONDS_BETWEEN_CYCLE_CHECKS)

    async def _keep_announcing(self) -> None:
        """Sends the webhook's retries, and the events that other processes left unsent."""
        while self._outbox:
            self._outbox.nudge()
            await asyncio.sleep(SECONDS_BETWEEN_ANNOUNCEMENTS)

    async def _keep_tidy(self) -> None:
        while True:
            try:
                await asyncio.to_thread(self._retention.tidy)
            except StoreError as error:
                self._progress.note(str(error))
            await asyncio.sleep(SECONDS_BETWEEN_TIDIES)

    def check(self) -> None:
        """Raises InputError or SetupError if the schedules or the active version would keep it from working."""
        self._engine().check(self._settings.schedules)
        active = self._runner.blueprints.active()
        self._runner.kernel.require_loadable(active)
        for name, schedule in self._settings.schedules.items():
            if schedule.workflow and schedule.workflow not in (known := [*active.saved_workflows, REFLECTION]):
                fault = unknown("saved workflow", schedule.workflow, known)
                raise InputError(f"[schedules.{name}] in asi.toml: {fault}")

    def _runnable(self, uow: UnitOfWork, with_orphans: bool) -> dict[RunId, RunState]:
        """The runs to enqueue. There are none while the failures breaker is open, as they should wait and not fail."""
        runner = self._runner
        found = uow.runs.roots("queued", RUNS_A_SWEEP)
        running = uow.runs.roots("running", MOST_RUNNING) if with_orphans else {}
        found |= {run_id: each for run_id, each in running.items() if not is_held(each, runner.processes)}
        failures = runner.breakers.reading(runner.breakers.failures(uow, uow.state.get().active)) if found else None
        if failures and failures.open_until and failures.open_until != self._held_until:
            self._held_until = failures.open_until
            self._progress.note(f"Runs stay in the queue. {failures}")
        return {} if failures and failures.open_until else found

    async def _advance(self, run_id: str) -> None:
        try:
            # The run's next ticket may be half a minute away, so this waits out a short outage.
            if run := await retry_on_store_error(lambda: self._runner.advance(RunId(run_id), can_wait=True)):
                said = f"{run.id} {run.status}{f': {run.error}' if run.error else ''}"
                self._progress.note(said, event="run", run_id=run.id, status=run.status, version=run.version)
        except Exception as error:
            self._stuck.add(RunId(run_id))
            self._progress.note(f"{run_id}: {in_words(error)}")

    async def _fire(self, name: str, moment: datetime) -> None:
        schedule = self._settings.schedules[name]
        try:
            task = Task(input=schedule.input, workflow=schedule.workflow)
            if not task.is_reflection:
                task = task_from(schedule.input, schedule.variables, user=schedule.user, workflow=schedule.workflow)
            run = await self._enqueue(task, RunId.of("schedule", name, moment.timestamp()))
            self._progress.note(f"{run.id} queued by the schedule {name}")
        except AsiError as error:
            self._progress.note(f"The schedule {name} could not start its run. {error}")

    async def _enqueue(self, task: Task, run_id: RunId) -> Run:
        """A schedule fires only once, so this waits until the store answers and the queue has room."""
        while True:
            with suppress(StoreError, Overloaded):
                return self._runner.enqueue(task, run_id)
            await asyncio.sleep(1)

    async def _drain(self) -> None:
        """Starts nothing new, and gives the calls in flight a short while to finish."""
        self._is_stopping = True
        self._jobs.pause()
        for lease in self._runner.leases.copy():
            lease.is_yielding = True
        with suppress(StoreError):
            self._beat()
        if self._is_busy:
            self._progress.note(f"Stopping. Calls in flight have {GRACE_SECONDS} s to finish.")
        with suppress(TimeoutError):
            async with asyncio.timeout(GRACE_SECONDS):
                while self._is_busy:
                    await asyncio.sleep(SECONDS_BETWEEN_SWEEPS)


def _tickets(queue: str, turns: Mapping[str, int]) -> dict[str, str]:
    """One ticket for each turn of a record. The ids change over time, so work whose ticket was lost gets another."""
    period = int(time.time() // TICKET_SECONDS)
    return {f"{queue}/{record_id}/{turn}/{period}": record_id for record_id, turn in turns.items()}
