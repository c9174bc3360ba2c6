"""A worker's side of other processes' jobs: it says that it is alive, and grades their cases when it has room."""

import asyncio
import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace

from agent_self_improvement._util.retry import retry_on_store_error
from agent_self_improvement.contracts.artifacts import Blueprint
from agent_self_improvement.contracts.budget import Budget
from agent_self_improvement.contracts.errors import BudgetExhausted, StoreError
from agent_self_improvement.contracts.jobs import Job, Progress
from agent_self_improvement.contracts.persistence import UnitOfWork
from agent_self_improvement.contracts.stored.workers import SILENT_SECONDS, Errand, Heartbeat
from agent_self_improvement.evals.evaluator import Evaluator
from agent_self_improvement.runtime.runner import Runner

SECONDS_BETWEEN_BEATS = SILENT_SECONDS / 8
BUSY_SECONDS, IDLE_SECONDS, BUSY_FOR_SECONDS = 0.02, 0.2, 5
"""It looks for errands often while they keep coming."""
BLUEPRINTS_KEPT = 8


@dataclass
class _Notes(Progress):
    said: list[str] = field(default_factory=list)

    def note(self, text: str, **fields: object) -> None:
        self.said.append(text)


@dataclass
class Errands:
    runner: Runner
    slots: int
    evaluator: Callable[[], Evaluator]
    setup: Callable[[], str]
    _tasks: dict[str, asyncio.Task[None]] = field(default_factory=dict)
    _blueprints: dict[str, Blueprint] = field(default_factory=dict)
    _is_stopping: bool = False

    def is_silent(self, worker: str) -> bool:
        """Whether a worker, perhaps on another machine, counts as dead."""
        with self.runner.store.read() as uow:
            heard = {each.worker for each in uow.crew.heard_since(time.time() - SILENT_SECONDS)}
        return worker not in heard or self.runner.processes.has_ended(worker)

    def beat(self) -> None:
        heartbeat = Heartbeat(worker=self._name, slots=0 if self._is_stopping else self.slots, setup=self.setup())
        with self.runner.store.write() as uow:
            uow.crew.beat(heartbeat)

    async def serve(self) -> None:
        self._is_stopping, beaten, busy_until = False, time.monotonic(), 0.0
        while True:
            with suppress(StoreError):  # The worker's sweep reports it.
                if time.monotonic() - beaten > SECONDS_BETWEEN_BEATS:
                    self.beat()
                    beaten = time.monotonic()
                for errand in self._claim():
                    self._tasks[errand.id] = asyncio.create_task(self._do(errand))
            busy_until = time.monotonic() + BUSY_FOR_SECONDS if self._tasks else busy_until
            await asyncio.sleep(BUSY_SECONDS if time.monotonic() < busy_until else IDLE_SECONDS)

    async def leave(self, grace_seconds: float) -> None:
        self._is_stopping = True
        with suppress(StoreError):
            self.beat()
        if self._tasks:
            await asyncio.wait(self._tasks.values(), timeout=grace_seconds)
        for task in self._tasks.values():
            task.cancel()

    def sign_off(self) -> None:
        with suppress(StoreError), self.runner.store.write() as uow:
            uow.crew.leave(self._name)

    @property
    def _name(self) -> str:
        return self.runner.processes.name()

    def _claim(self) -> list[Errand]:
        """Live runs go first: they take up slots too, and while any are queued it starts no more than one case."""
        room = max(self.slots - len(self.runner.claims), 1) - len(self._tasks)
        if room <= 0 or self._is_stopping:
            return []
        with self.runner.store.read() as uow:
            if not uow.crew.open(self._name, self.setup(), self._tasks, 1):
                return []
            room = min(room, 1 - len(self._tasks)) if uow.runs.has_queued(1) else room
        if room <= 0:
            return []
        with self.runner.store.write() as uow:
            found = uow.crew.open(self._name, self.setup(), self._tasks, room)
            taken = [errand.model_copy(update={"worker": self._name}) for errand in found]
            for errand in taken:
                uow.crew.update(errand)
        return taken

    async def _do(self, errand: Errand) -> None:
        notes, budget = _Notes(), Budget(errand.max_calls, math.inf if errand.max_usd is None else errand.max_usd)
        job = Job(budget, notes, errand.cache_scope, memory_revision=errand.memory_revision, id=errand.job)
        outcome: dict[str, object] = {}
        try:
            with self.runner.store.read() as uow:
                blueprint = self._blueprint(uow, errand)
            if blueprint.fingerprint == errand.version:  # Or one of its examples has been edited since.
                outcome["evaluation"] = (
                    await self.evaluator().grade(blueprint, errand.case, job, here=True)
                ).evaluation
        except Exception as error:  # The job meets the same when it grades the case itself, and can tell its user.
            outcome["ran_short"] = isinstance(error, BudgetExhausted)
        done = errand.model_copy(update={**outcome, "is_done": True, "spent": budget.spent, "notes": tuple(notes.said)})
        try:
            while not await self._has_reported(done):
                pass
        finally:
            del self._tasks[errand.id]

    async def _has_reported(self, errand: Errand) -> bool:
        def report() -> None:
            with self.runner.store.write() as uow:
                uow.crew.update(errand)

        with suppress(StoreError):
            await retry_on_store_error(report)
            return True
        return False

    def _blueprint(self, uow: UnitOfWork, errand: Errand) -> Blueprint:
        key = f"{errand.version}/{errand.number}/{uow.state.get().case_revision}"
        if key not in self._blueprints:
            blueprint = self.runner.blueprints.assembled(uow, uow.crew.artifacts(errand.version) or {})
            version = uow.versions.by_number(errand.number) if errand.number else None
            recent = [*self._blueprints.items()][1 - BLUEPRINTS_KEPT :]
            self._blueprints = dict([*recent, (key, replace(blueprint, version=version))])
        return self._blueprints[key]
