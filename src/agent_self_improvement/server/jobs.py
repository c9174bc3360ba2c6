"""Long work that the page started, beside the cycles and searches that it did not."""

import contextvars
import secrets
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError
from typing import Literal

from pydantic import BaseModel, ConfigDict

from agent_self_improvement._util import loop
from agent_self_improvement.contracts.budget import Usage
from agent_self_improvement.contracts.errors import Conflict, InputError, NotFound, in_words
from agent_self_improvement.contracts.jobs import Lease, Progress
from agent_self_improvement.proposals.job_leases import JobStopped, Leases
from agent_self_improvement.views.evals import ScorecardView
from agent_self_improvement.views.proposals import OutcomeView

Result = OutcomeView | ScorecardView

JOBS_KEPT = 20
SECONDS_TO_CANCEL = 2
SECONDS_TO_BE_REFUSED = 0.5
"""Bad input fails at once, and is then a refusal of the request and not a failed job."""


class JobView(BaseModel):
    model_config = ConfigDict(json_schema_serialization_defaults_required=True)

    id: str
    title: str
    status: Literal["running", "done", "failed", "cancelled"] = "running"
    stage: str = "Starting"
    done: int = 0
    total: int = 0
    notes: list[str] = []
    usage: Usage = Usage()
    result: Result | None = None
    error: str | None = None


class _Job(Progress):
    def __init__(self, title: str) -> None:
        self.view = JobView(id=f"job_{secrets.token_hex(5)}", title=title)
        self.cancellation, self.ended = loop.Cancellation(), threading.Event()
        self.refusal: InputError | None = None

    def note(self, text: str, **fields: object) -> None:
        self.view.notes.append(text)

    def stage(self, name: str, total: int) -> None:
        self.view.stage, self.view.done, self.view.total = name, 0, total

    def advance(self, spent: Usage) -> None:
        self.view.done, self.view.usage = self.view.done + 1, spent

    def run(self, work: Callable[[Progress], Result]) -> None:
        loop.cancellation.set(self.cancellation)
        try:
            self.view.result = work(self)
            self.view.status = "done"
        except CancelledError:
            self.view.status = "cancelled"
        except JobStopped as stopped:
            self.view.error, self.view.status = str(stopped), "cancelled" if stopped.was_cancelled else "failed"
        except Exception as error:
            self.refusal = error if isinstance(error, InputError) else None
            self.view.error, self.view.status = in_words(error), "failed"
        finally:
            self.ended.set()


def _view_of(lease: Lease) -> JobView:
    return JobView(id=lease.id, title=lease.title, stage=str(lease))


class Jobs:
    def __init__(self, leases: Leases) -> None:
        self._leases = leases
        self._jobs: list[_Job] = []
        self._starting = threading.Lock()

    def list(self) -> list[JobView]:
        return [*(job.view for job in reversed(self._jobs)), *map(_view_of, self._leases.elsewhere())]

    def start(self, title: str, work: Callable[[Progress], Result]) -> JobView:
        with self._starting:
            if any(job.view.title == title and job.view.status == "running" for job in self._jobs):
                raise Conflict(f"“{title}” is already under way. Wait for it, or cancel it.")
            kept = self._jobs[1 - JOBS_KEPT :]
            self._jobs = [*(it for it in self._jobs if it in kept or it.view.status == "running"), job := _Job(title)]
        thread = threading.Thread(target=contextvars.copy_context().run, args=(job.run, work), daemon=True)
        thread.start()
        thread.join(SECONDS_TO_BE_REFUSED)
        if job.refusal:
            self._jobs.remove(job)
            raise job.refusal
        return job.view

    def get(self, job_id: str) -> JobView:
        for view in self.list():
            if view.id == job_id:
                return view
        raise NotFound(f"There is no job {job_id!r}. Jobs last only as long as the server that runs them.")

    def cancel_all(self) -> None:
        """Those that the page started, or a later cycle would finish them with nobody there."""
        for job in self._jobs:
            job.cancellation.cancel()
        for job in self._jobs:
            job.ended.wait(SECONDS_TO_CANCEL)

    def cancel(self, job_id: str) -> JobView:
        if (view := self.get(job_id)).status != "running":
            raise Conflict(f"That job has already ended as {view.status}.")
        if job := next((job for job in self._jobs if job.view is view), None):
            job.cancellation.cancel()
            job.ended.wait(SECONDS_TO_CANCEL)
            return view
        self._leases.cancel(job_id)
        return view.model_copy(update={"status": "cancelled"})
