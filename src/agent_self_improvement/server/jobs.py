"""The jobs that the page shows: its own stored ones, and the cycles and commands that hold a lease."""

import time
from dataclasses import dataclass

from agent_self_improvement.contracts.budget import Usage
from agent_self_improvement.contracts.errors import Conflict, InputError, NotFound
from agent_self_improvement.contracts.jobs import Lease
from agent_self_improvement.contracts.stored.jobs import JobRequest, JobStatus
from agent_self_improvement.ops.jobs.queue import JobQueue
from agent_self_improvement.proposals.job_leases import Leases
from agent_self_improvement.views.base import View
from agent_self_improvement.views.evals import ScorecardView
from agent_self_improvement.views.proposals import OutcomeView

SECONDS_TO_START, SECONDS_TO_BE_REFUSED, POLL_SECONDS = 5, 0.5, 0.02
REFUSALS = {"not_found": NotFound, "conflict": Conflict, "invalid": InputError}


class JobView(View):
    id: str
    title: str
    status: JobStatus = "running"
    stage: str
    done: int = 0
    total: int = 0
    notes: tuple[str, ...] = ()
    usage: Usage = Usage()
    result: OutcomeView | ScorecardView | None = None
    error: str | None = None

    @classmethod
    def of_lease(cls, lease: Lease) -> "JobView":
        return cls(id=lease.id, title=lease.title, stage=str(lease))


@dataclass(frozen=True)
class Jobs:
    _queue: JobQueue
    _leases: Leases

    def list(self) -> list[JobView]:
        others = [lease for lease in self._leases.elsewhere() if lease.record_id is None]
        return [*map(JobView.copy_from, self._queue.list()), *map(JobView.of_lease, others)]

    def start(self, title: str, request: JobRequest) -> JobView:
        """Bad input fails a job as soon as it starts. That is raised here, so that the request is refused."""
        job, deadline = self._queue.submit(title, request), time.monotonic() + SECONDS_TO_START
        while job.status == "running" and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)
            if (job := self._queue.get(job.id) or job).attempts:
                deadline = min(deadline, time.monotonic() + SECONDS_TO_BE_REFUSED)
        if refusal := job.refusal:
            self._queue.remove(job.id)
            raise REFUSALS[refusal.kind](job.error or "", code=refusal.code, **refusal.facts)
        return JobView.copy_from(job)

    def get(self, job_id: str) -> JobView:
        for view in self.list():
            if view.id == job_id:
                return view
        raise NotFound(f"There is no job {job_id!r}. Only the latest jobs are kept: GET /api/jobs lists them.")

    def cancel(self, job_id: str) -> JobView:
        view = self.get(job_id)
        self._leases.cancel(job_id)
        job = self._queue.get(job_id)
        return JobView.copy_from(job) if job else view.model_copy(update={"status": "cancelled"})
