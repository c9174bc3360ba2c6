"""A worker's side of stored jobs: it claims the job that the queue hands it, does it, and records how it ended."""

import asyncio
from collections.abc import Callable, Coroutine, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from pydantic_core import to_jsonable_python

from agent_self_improvement._util.retry import retry_on_store_error
from agent_self_improvement.contracts.components.engine import Processes
from agent_self_improvement.contracts.components.persistence import Store, UnitOfWork
from agent_self_improvement.contracts.errors import Conflict, InputError, NotFound, StoreError, in_words
from agent_self_improvement.contracts.jobs import Job
from agent_self_improvement.contracts.stored.jobs import WAITING, JobRecord, Refusal
from agent_self_improvement.contracts.stored.workers import Heartbeat
from agent_self_improvement.proposals import job_leases
from agent_self_improvement.runtime.durability.heartbeats import living_workers
from agent_self_improvement.views.base import View
from agent_self_improvement.worker.jobs.attempt import JobAttempt

SECONDS_BETWEEN_SAVES = 0.25
MOST_CRASHES = 5
"""A job that keeps killing its worker must not take every other worker down too."""


@dataclass
class JobRunner:
    store: Store
    processes: Processes
    setup: Callable[[], str]
    perform: Callable[[JobRecord, Job], Coroutine[Any, Any, View | None]]
    attempts: dict[str, JobAttempt] = field(default_factory=dict)
    """Those under way in this process, by the job's id."""

    def waiting(self, uow: UnitOfWork) -> dict[str, int]:
        """The jobs that this worker could take, each with the number of its attempts so far."""
        jobs = [job for job in uow.jobs.all(status="running") if job.id not in self.attempts]
        workers = living_workers(uow, self.processes) if jobs else {}
        return {job.id: job.attempts for job in jobs if self._may_take(job, workers)}

    def pause(self) -> None:
        """Lets the calls in flight finish and starts no more, so that a stop wastes none."""
        for attempt in self.attempts.values():
            attempt.is_paused = True

    @property
    def has_calls_in_flight(self) -> bool:
        return any(attempt.job.budget.has_reservations for attempt in self.attempts.values())

    async def run(self, job_id: str) -> None:
        """Does the job, unless another worker has it. Cancelling this hands the job back, for a later attempt."""
        if (record := await retry_on_store_error(partial(self._claim, job_id))) is None:
            return
        attempt = self.attempts[job_id] = JobAttempt(self.store, record)
        work = asyncio.create_task(self.perform(record, attempt.job))
        try:
            while attempt.is_current and not work.done():
                with suppress(StoreError):
                    attempt.save()
                await asyncio.wait([work], timeout=SECONDS_BETWEEN_SAVES)
        finally:
            try:
                work.cancel()
                await asyncio.wait([work])
                await retry_on_store_error(partial(attempt.save, **_ending(work)))
            finally:
                del self.attempts[job_id]

    def _may_take(self, job: JobRecord, workers: Mapping[str, Heartbeat]) -> bool:
        if job.worker in workers and job.worker != self.processes.name():
            return False
        return job.setup == self.setup() or not any(each.setup == job.setup for each in workers.values())

    def _claim(self, job_id: str) -> JobRecord | None:
        with self.store.write() as uow:
            if job_id not in self.waiting(uow) or (job := uow.jobs.get(job_id)) is None:
                return None
            # The last attempt's worker may only seem dead. Without these it can neither activate nor spend.
            job_leases.release(uow, job.attempt_id)
            uow.eval_tasks.remove(uow.eval_tasks.progress(job.attempt_id))
            crashes = job.crashes + (job.worker is not None)
            claim = {"worker": self.processes.name(), "attempts": job.attempts + 1, "crashes": crashes}
            if crashes == MOST_CRASHES:
                error = f"It was cut off {crashes} times, so it was given up. The workers' logs may say why."
                uow.jobs.save(job.model_copy(update={**claim, "status": "failed", "error": error}))
                return None
            uow.jobs.save(job := job.model_copy(update=claim))
            return job


def _ending(work: asyncio.Task[View | None]) -> dict[str, object]:
    """The fields of the job's record that say how this attempt ended."""
    try:
        return {"status": "done", "result": (view := work.result()) and view.model_dump(mode="json")}
    except asyncio.CancelledError:
        return {"worker": None, "stage": WAITING}
    except StoreError:
        return {"stage": WAITING}  # It is tried again, as after a crash.
    except InputError as error:
        kind = "not_found" if isinstance(error, NotFound) else "conflict" if isinstance(error, Conflict) else "invalid"
        facts = to_jsonable_python(error.facts)
        refusal = Refusal.model_validate({"kind": kind, "code": error.code, "facts": facts})
        return {"status": "failed", "error": str(error), "refusal": refusal}
    except Exception as error:
        return {"status": "failed", "error": in_words(error)}
