"""The worker: it runs what is queued, takes over what a dead process left, and keeps the schedules.

The store is the source of truth. The engine only shares the work out, so losing its queue loses no run.
"""

import asyncio
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from itertools import count

from agent_self_improvement._util.retry import PATIENCE_SECONDS
from agent_self_improvement._util.run_inputs import task_from
from agent_self_improvement.contracts.engine import RUNS, Consumer, Engine, Queues, WorkerSpec
from agent_self_improvement.contracts.errors import AsiError, InputError, Overloaded, StoreError, in_words, unknown
from agent_self_improvement.contracts.ids import RunId
from agent_self_improvement.contracts.jobs import Progress
from agent_self_improvement.contracts.runs import REFLECTION, Run, Standing, Task
from agent_self_improvement.contracts.settings import Settings
from agent_self_improvement.evals.errands import Errands
from agent_self_improvement.ops.retention import Retention
from agent_self_improvement.optimize.cycles import Cycles
from agent_self_improvement.reports.webhook.outbox import WebhookOutbox
from agent_self_improvement.runtime.durability.leases import is_held
from agent_self_improvement.runtime.runner import Runner

SECONDS_BETWEEN_SWEEPS = 0.05
SWEEPS_BETWEEN_TAKEOVERS = 20
RUNS_A_SWEEP = 100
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
    _upkeep: Retention
    _cycles: Cycles
    _announcer: WebhookOutbox | None
    _errands: Errands
    _progress: Progress = field(default_factory=Progress)
    _is_stopping: bool = False
    _held_until: datetime | None = None
    _stuck: set[RunId] = field(default_factory=set)

    async def work(
        self, stop: asyncio.Event | None = None, *, until_idle: bool = False, progress: Progress | None = None
    ) -> None:
        """Once `stop` is set, calls in flight get a short while to finish, and their runs go back in the queue."""
        self._progress, self._is_stopping, stop = progress or Progress(), False, stop or asyncio.Event()
        self.check()
        name, limit = self._runner.processes.name(), self._settings.limits.runs_a_worker
        consumers = {RUNS: Consumer(self._advance, limit)}
        spec = WorkerSpec(name, consumers, self._settings.schedules, self._fire, self._errands.is_silent)
        self._errands.beat()
        chores = [asyncio.create_task(self._errands.serve())]
        try:
            async with self._engine().open(spec) as queue:
                self._progress.note(f"Ready. Schedules: {', '.join(self._settings.schedules) or 'none'}.")
                cycling = asyncio.create_task(self._keep_improving(once=until_idle))
                chores += [cycling, *map(asyncio.create_task, (self._keep_tidy(), self._keep_announcing()))]
                await self._sweep(queue, stop, cycling if until_idle else None)
                for chore in chores[1:]:
                    chore.cancel()
                await asyncio.gather(
                    cycling, self._hand_back(), self._errands.leave(GRACE_SECONDS), return_exceptions=True
                )
        finally:
            for chore in chores:
                chore.cancel()
            self._errands.sign_off()

    async def _sweep(self, queue: Queues, stop: asyncio.Event, last_chore: asyncio.Task[None] | None) -> None:
        """Hands runs to the engine until it is stopped, or with a `last_chore` until nothing is left to do."""
        fault = ""
        for sweep in count():
            is_thorough = sweep % SWEEPS_BETWEEN_TAKEOVERS == 0
            try:
                runnable = self._runnable(with_orphans=is_thorough or last_chore is not None)
                await queue.put(RUNS, _tickets(runnable))
                if is_thorough:
                    await queue.recover()
            except StoreError as error:
                if fault != (fault := str(error)):
                    self._progress.note(fault, event="store_failed")
                await asyncio.sleep(1)
            else:
                if fault:
                    self._progress.note("The store answers again.", event="store_recovered")
                fault = ""
                if last_chore and last_chore.done() and runnable.keys() <= self._stuck and not self._runner.claims:
                    return
            if stop.is_set():
                return
            await asyncio.sleep(SECONDS_BETWEEN_SWEEPS)

    async def _keep_improving(self, *, once: bool) -> None:
        while True:
            try:
                if cycle := await self._cycles.run_if_due(self._progress):
                    self._progress.note(f"The cycle's verdict: {cycle.verdict}. It spent {cycle.usage}.")
            except Exception as error:
                self._progress.note(f"The cycle stopped. {in_words(error)}")
            if once:
                return
            await asyncio.sleep(SECONDS_BETWEEN_CYCLE_CHECKS)

    async def _keep_announcing(self) -> None:
        """For retries, and for what other processes left."""
        while self._announcer:
            self._announcer.nudge()
            await asyncio.sleep(SECONDS_BETWEEN_ANNOUNCEMENTS)

    async def _keep_tidy(self) -> None:
        while True:
            try:
                await asyncio.to_thread(self._upkeep.tidy)
            except StoreError as error:
                self._progress.note(str(error))
            await asyncio.sleep(SECONDS_BETWEEN_TIDIES)

    def check(self) -> None:
        """Raises for whatever would keep it from working."""
        self._engine().check(self._settings.schedules)
        active = self._runner.blueprints.active()
        self._runner.kernel().require_loadable(active)
        for name, schedule in self._settings.schedules.items():
            if schedule.workflow and schedule.workflow not in (known := [*active.saved_workflows, REFLECTION]):
                fault = unknown("saved workflow", schedule.workflow, known)
                raise InputError(f"[schedules.{name}] in asi.toml: {fault}")

    def _runnable(self, with_orphans: bool) -> dict[RunId, Standing]:
        """Nothing while the failures breaker is open: the queue should wait, not fail."""
        runner = self._runner
        with runner.store.read() as uow:
            found = uow.runs.roots("queued", RUNS_A_SWEEP)
            running = uow.runs.roots("running", MOST_RUNNING) if with_orphans else {}
            found |= {run_id: each for run_id, each in running.items() if not is_held(each, runner.processes)}
            failures = runner.breakers.reading(runner.breakers.failures(uow, uow.state.get().active)) if found else None
        if failures and failures.open_until and failures.open_until != self._held_until:
            self._held_until = failures.open_until
            self._progress.note(f"Runs stay in the queue. {failures}")
        return {} if failures and failures.open_until else found

    async def _advance(self, run_id: str) -> None:
        if self._is_stopping:
            await asyncio.Future()  # The engine cancels this, and keeps the ticket for another worker.
        try:
            if run := await self._take_up(RunId(run_id)):
                said = f"{run.id} {run.status}{f': {run.error}' if run.error else ''}"
                self._progress.note(said, event="run", run_id=run.id, status=run.status, version=run.version)
        except Exception as error:
            self._stuck.add(RunId(run_id))
            self._progress.note(f"{run_id}: {in_words(error)}")

    async def _take_up(self, run_id: RunId) -> Run | None:
        """It keeps the ticket through a short outage of the store, as the next would be a while coming."""
        for _ in range(PATIENCE_SECONDS):
            with suppress(StoreError):
                return await self._runner.advance(run_id, can_wait=True)
            await asyncio.sleep(1)
        return await self._runner.advance(run_id, can_wait=True)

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
        """A firing comes only once, so it waits for the store and for room."""
        while True:
            with suppress(StoreError, Overloaded):
                return self._runner.enqueue(task, run_id)
            await asyncio.sleep(1)

    async def _hand_back(self) -> None:
        self._is_stopping = True
        for claim in self._runner.claims.copy():
            claim.is_yielding = True
        if self._runner.claims:
            self._progress.note(f"Stopping. Calls in flight have {GRACE_SECONDS} s to finish.")
        with suppress(TimeoutError):
            async with asyncio.timeout(GRACE_SECONDS):
                while self._runner.claims:
                    await asyncio.sleep(SECONDS_BETWEEN_SWEEPS)


def _tickets(runnable: Mapping[RunId, Standing]) -> dict[str, str]:
    """One for each turn of a run. They lapse, so a run whose ticket came to nothing gets another."""
    period = int(time.time() // TICKET_SECONDS)
    return {f"{run_id}/{standing.turn}/{period}": run_id for run_id, standing in runnable.items()}
