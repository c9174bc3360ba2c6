"""Puts a job's cases out to the workers that share its store, each with a share of its budget.

Whatever goes wrong with one, the job can still grade that case itself, and every reply that was paid for is cached.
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
from agent_self_improvement.contracts.cases import Case
from agent_self_improvement.contracts.engine import Processes
from agent_self_improvement.contracts.errors import StoreError
from agent_self_improvement.contracts.evaluation import Evaluation
from agent_self_improvement.contracts.jobs import Job
from agent_self_improvement.contracts.persistence import Store, UnitOfWork
from agent_self_improvement.contracts.stored.workers import SILENT_SECONDS, Errand, Heartbeat

SECONDS_BETWEEN_LOOKS, SECONDS_BETWEEN_ROLL_CALLS = 0.02, 1
SHARES_OF_THE_DOLLARS = 4
"""For each slot. It is also the most that one dead worker can cost a job."""


@dataclass
class _Watch:
    """One job's errands, which share one poller."""

    waiting: dict[str, asyncio.Future[Errand | None]] = field(default_factory=dict)
    poller: asyncio.Task[None] | None = None
    calls_a_case: int = 1
    """The most that a case has needed."""


@dataclass
class Dispatcher:
    store: Store
    processes: Processes
    setup: Callable[[], str]
    _watches: dict[str, _Watch] = field(default_factory=dict)
    _crew: tuple[float, list[Heartbeat]] = (-math.inf, [])

    @property
    def slots(self) -> int:
        return sum(each.slots for each in self._roll_call())

    async def grade(self, blueprint: Blueprint, case: Case, job: Job) -> Evaluation | None:
        """None means that the job must grade it itself."""
        watch, calls = self._watches.setdefault(job.id, _Watch()), 1
        while slots := self.slots:
            calls = max(watch.calls_a_case, calls)
            usd = job.budget.usd_left / (SHARES_OF_THE_DOLLARS * slots)
            if job.budget.calls_left < calls or usd <= 0:
                return None
            done = await self._send(self._errand(blueprint, case, job, calls, usd), blueprint, job, watch)
            if done and done.ran_short and done.spent.calls >= calls:
                calls *= 2
            elif done:
                for note in done.notes:
                    job.announce(note)
                watch.calls_a_case = max(watch.calls_a_case, calls)
                return done.evaluation
        return None

    def _errand(self, blueprint: Blueprint, case: Case, job: Job, calls: int, usd: float) -> Errand:
        return Errand(
            id=secrets.token_hex(10),
            job=job.id,
            setup=self.setup(),
            version=blueprint.fingerprint,
            number=blueprint.number,
            case=case,
            cache_scope=job.cache_scope,
            memory_revision=job.memory_revision or 0,
            max_calls=calls,
            max_usd=None if usd == math.inf else usd,
        )

    async def _send(self, errand: Errand, blueprint: Blueprint, job: Job, watch: _Watch) -> Errand | None:
        """None if it was lost. Nobody knows then what its worker spent, so all of its share is written off."""

        def post() -> None:
            with self.store.write() as uow:
                if errand.id not in uow.crew.progress(job.id):
                    uow.crew.post(errand, blueprint.artifacts)

        with job.budget.setting_aside(errand.max_calls, errand.max_usd or 0):
            await retry_on_store_error(post)
            watch.waiting[errand.id] = returned = asyncio.Future[Errand | None]()
            if watch.poller is None or watch.poller.done():
                watch.poller = asyncio.create_task(self._poll(job.id, watch))
            try:
                back = await returned
            except asyncio.CancelledError:
                with suppress(StoreError), self.store.write() as uow:
                    uow.crew.take_back([errand.id])
                raise
            finally:
                del watch.waiting[errand.id]
        if back and (back.is_done or back.worker is None):
            job.budget.charge(back.spent)
            return back
        job.budget.write_off(errand.max_calls, errand.max_usd or 0)
        return None

    async def _poll(self, job_id: str, watch: _Watch) -> None:
        while watch.waiting:
            await asyncio.sleep(SECONDS_BETWEEN_LOOKS)
            try:
                await retry_on_store_error(lambda: self._collect(job_id, watch))
            except Exception as error:
                for future in watch.waiting.values():
                    if not future.done():
                        future.set_exception(error)

    def _collect(self, job_id: str, watch: _Watch) -> None:
        alive, has_takers = {each.worker for each in self._roll_call()}, self.slots > 0
        with self.store.read() as uow:
            progress = uow.crew.progress(job_id)
            if any(worker and worker not in alive for worker, _ in progress.values()):
                alive = {each.worker for each in self._living(uow)}  # It may have joined a moment ago.

        def is_over(errand_id: str) -> bool:
            worker, is_done = progress.get(errand_id, (None, True))
            return is_done or (worker not in alive if worker else not has_takers)

        if over := [key for key, future in watch.waiting.items() if not future.done() and is_over(key)]:
            with self.store.write() as uow:
                back = {errand.id: errand for errand in uow.crew.take_back(over)}
            for key in over:
                watch.waiting[key].set_result(back.get(key))

    def _roll_call(self) -> list[Heartbeat]:
        if time.monotonic() - self._crew[0] > SECONDS_BETWEEN_ROLL_CALLS:
            with suppress(StoreError), self.store.read() as uow:
                self._crew = time.monotonic(), self._living(uow)
        return self._crew[1]

    def _living(self, uow: UnitOfWork) -> list[Heartbeat]:
        heard = uow.crew.heard_since(time.time() - SILENT_SECONDS)
        return [each for each in heard if not self.processes.has_ended(each.worker) and each.setup == self.setup()]
