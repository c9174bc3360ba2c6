"""A job's side of an evaluation on workers: it stores each case as a task, and waits for the result.

Workers put the tasks on the queue of their set-up. Whatever goes wrong with a task, the job can still grade the case
itself, and every reply that was paid for is cached.
"""

import asyncio
import math
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from agent_self_improvement._util.retry import retry_on_store_error
from agent_self_improvement.contracts.artifacts import Blueprint
from agent_self_improvement.contracts.budget import Budget
from agent_self_improvement.contracts.cases import Case
from agent_self_improvement.contracts.components.engine import Processes
from agent_self_improvement.contracts.components.persistence import Store
from agent_self_improvement.contracts.errors import StoreError
from agent_self_improvement.contracts.evaluation import Evaluation
from agent_self_improvement.contracts.jobs import Job
from agent_self_improvement.contracts.stored.eval_tasks import EvalTask
from agent_self_improvement.runtime.durability.heartbeats import living_workers

POLL_SECONDS, SLOTS_CACHE_SECONDS = 0.02, 1
SHARES_A_SLOT = 4
"""The dollars that are left are split into this many shares for each slot, so a dead worker loses at most a quarter."""
CALLS_A_TURN, TURNS_OF_A_SCENARIO = 3, 10


def _first_share(case: Case, job: Job) -> int:
    """A conversation that runs out of its share starts again, and a wrapped function's calls are not cached."""
    turns = 1 + len(case.follow_ups) + TURNS_OF_A_SCENARIO * bool(case.scenario)
    return int(max(1, min(CALLS_A_TURN * turns, job.budget.calls_left))) if case.is_conversation else 1


@dataclass
class _JobTasks:
    """The tasks that one job is waiting for. They share a poller."""

    waiting: dict[str, asyncio.Future[EvalTask | None]] = field(default_factory=dict)
    poller: asyncio.Task[None] | None = None
    calls_a_case: int = 1
    """The most that a case has needed so far."""


@dataclass
class Dispatcher:
    store: Store
    processes: Processes
    setup: Callable[[], str]
    _jobs: dict[str, _JobTasks] = field(default_factory=dict)
    _slots: int = 0
    _slots_read_at: float = -math.inf

    @property
    def slots(self) -> int:
        """How many cases the workers with this set-up can grade at once."""
        if time.monotonic() - self._slots_read_at > SLOTS_CACHE_SECONDS:
            with suppress(StoreError), self.store.read() as uow:
                workers = living_workers(uow, self.processes).values()
                self._slots = sum(worker.slots for worker in workers if worker.setup == self.setup())
                self._slots_read_at = time.monotonic()
        return self._slots

    async def grade(self, blueprint: Blueprint, case: Case, job: Job) -> Evaluation | None:
        """Has a worker grade the case. None means that the job must grade it itself."""
        if any(image.data for image in case.every_image):  # They are from a file, so no worker could load them.
            return None
        tasks, calls = self._jobs.setdefault(job.id, _JobTasks()), _first_share(case, job)
        while slots := self.slots:
            calls = max(tasks.calls_a_case, calls)
            usd = job.budget.usd_left / (SHARES_A_SLOT * slots)
            if job.budget.calls_left < calls or usd <= 0 or not job.budget.admit(calls, usd):
                return None
            result = await self._send(self._task(blueprint, case, job, calls, usd), blueprint, job.budget)
            if result:
                job.user_meter.charge(result.spent_on_user)
            if result and result.is_over_budget and result.spent.calls >= calls:
                calls *= 2
            elif result:
                for note in result.notes:
                    job.announce(note)
                tasks.calls_a_case = max(tasks.calls_a_case, calls)
                return result.evaluation
        return None

    def _task(self, blueprint: Blueprint, case: Case, job: Job, calls: int, usd: float) -> EvalTask:
        return EvalTask(
            id=secrets.token_hex(10),
            job=job.id,
            origin=job.origin,
            sender=self.processes.name(),
            setup=self.setup(),
            version=blueprint.fingerprint,
            number=blueprint.number,
            case=case,
            cache_scope=job.cache_scope,
            memory_revision=job.memory_revision or 0,
            max_calls=calls,
            max_usd=None if usd == math.inf else usd,
        )

    async def _send(self, task: EvalTask, blueprint: Blueprint, budget: Budget) -> EvalTask | None:
        """None if the task was lost. What its worker spent is then unknown, so the whole share is written off."""

        def add() -> None:
            with self.store.write() as uow:
                uow.eval_tasks.add(task, blueprint.artifacts)

        last: EvalTask | None = None
        try:
            with budget.setting_aside(task.max_calls, task.max_usd or 0):
                await retry_on_store_error(add)
                last = await self._wait_for(task)
        except asyncio.CancelledError:
            with suppress(StoreError), self.store.write() as uow:
                last = next(iter(uow.eval_tasks.remove([task.id])), None)
            raise
        finally:
            result = last if last and (last.is_done or last.worker is None) else None
            if result:
                budget.charge(result.spent)
            else:
                budget.write_off(task.max_calls, task.max_usd or 0)
        return result

    async def _wait_for(self, task: EvalTask) -> EvalTask | None:
        tasks = self._jobs[task.job]
        tasks.waiting[task.id] = result = asyncio.Future[EvalTask | None]()
        if tasks.poller is None or tasks.poller.done():
            tasks.poller = asyncio.create_task(self._poll(task.job, tasks))
        try:
            return await result
        finally:
            del tasks.waiting[task.id]

    async def _poll(self, job_id: str, tasks: _JobTasks) -> None:
        while tasks.waiting:
            await asyncio.sleep(POLL_SECONDS)
            try:
                await retry_on_store_error(lambda: self._collect(job_id, tasks))
            except Exception as error:
                for future in tasks.waiting.values():
                    if not future.done():
                        future.set_exception(error)

    def _collect(self, job_id: str, tasks: _JobTasks) -> None:
        """Takes back the tasks that are done, those whose worker has died, and those that no worker is left to take."""
        has_workers = self.slots > 0
        with self.store.read() as uow:
            progress, living = uow.eval_tasks.progress(job_id), living_workers(uow, self.processes)

        def is_over(task_id: str) -> bool:
            worker, is_done = progress.get(task_id, (None, True))
            return is_done or (worker not in living if worker else not has_workers)

        if over := [task_id for task_id, future in tasks.waiting.items() if not future.done() and is_over(task_id)]:
            with self.store.write() as uow:
                removed = {task.id: task for task in uow.eval_tasks.remove(over)}
            for task_id in over:
                tasks.waiting[task_id].set_result(removed.get(task_id))
