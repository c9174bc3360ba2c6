"""A worker's side of an evaluation: it grades the cases that the queue hands it, each within its own budget."""

import asyncio
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from agent_self_improvement._util.retry import retry_on_store_error
from agent_self_improvement.contracts.artifacts import Blueprint
from agent_self_improvement.contracts.budget import Budget
from agent_self_improvement.contracts.components.engine import Processes
from agent_self_improvement.contracts.components.persistence import Store
from agent_self_improvement.contracts.errors import BudgetExhausted, StoreError
from agent_self_improvement.contracts.jobs import Job
from agent_self_improvement.contracts.stored.eval_tasks import EvalTask
from agent_self_improvement.evals.evaluator import Evaluator
from agent_self_improvement.evals.jobs import CollectedNotes
from agent_self_improvement.versions.blueprints import Blueprints

BLUEPRINTS_KEPT = 8


@dataclass
class EvalTaskRunner:
    store: Store
    processes: Processes
    blueprints: Blueprints
    evaluator: Callable[[], Evaluator]
    running: set[str] = field(default_factory=set)
    """The ids of the tasks that it is working on."""
    _recent: dict[str, Blueprint] = field(default_factory=dict)

    async def run(self, task_id: str) -> None:
        """The queue may deliver a task twice, but its share of the budget is spent only once."""
        if task_id in self.running:
            return
        self.running.add(task_id)
        try:
            if task := await retry_on_store_error(partial(self._start, task_id)):
                await self._report(await self._grade(task))
        finally:
            self.running.remove(task_id)

    def _start(self, task_id: str) -> EvalTask | None:
        name = self.processes.name()
        with self.store.write() as uow:
            task = uow.eval_tasks.get(task_id)
            if task is None or task.is_done or task.worker not in (None, name):
                return None
            if self.processes.has_ended(task.sender):
                uow.eval_tasks.remove([task_id])
                return None
            uow.eval_tasks.update(task := task.model_copy(update={"worker": name}))
            return task

    async def _grade(self, task: EvalTask) -> EvalTask:
        notes, budget = CollectedNotes(), Budget(task.max_calls, math.inf if task.max_usd is None else task.max_usd)
        job = Job(
            budget, notes, task.cache_scope, memory_revision=task.memory_revision, resumes=task.origin, id=task.job
        )
        result: dict[str, object] = {}
        try:
            blueprint = self._blueprint(task)
            if blueprint.fingerprint == task.version:  # It differs if one of its examples has been edited since.
                graded = await self.evaluator().grade(blueprint, task.case, job, here=True)
                result["evaluation"] = graded.evaluation
        except Exception as error:  # The job meets the same error when it grades the case itself, and reports it.
            result["is_over_budget"] = isinstance(error, BudgetExhausted)
        result |= {"spent": budget.spent, "spent_on_user": job.user_meter.spent}
        return task.model_copy(update={**result, "is_done": True, "notes": tuple(notes.texts)})

    async def _report(self, task: EvalTask) -> None:
        """Waits out any outage of the store, since the job waits for as long as this worker is alive."""
        while True:
            with suppress(StoreError):
                with self.store.write() as uow:
                    uow.eval_tasks.update(task)
                return
            await asyncio.sleep(0.25)

    def _blueprint(self, task: EvalTask) -> Blueprint:
        with self.store.read() as uow:
            key = f"{task.version}/{task.number}/{uow.state.get().case_revision}"
            if key not in self._recent:
                blueprint = self.blueprints.assembled(uow, uow.eval_tasks.artifacts(task.version) or {})
                version = uow.versions.by_number(task.number) if task.number else None
                kept = [*self._recent.items()][1 - BLUEPRINTS_KEPT :]
                self._recent = dict([*kept, (key, replace(blueprint, version=version))])
        return self._recent[key]
