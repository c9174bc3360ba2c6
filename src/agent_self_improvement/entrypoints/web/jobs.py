"""Long work that the page started. What it pays for is in the store, so a job that is lost or cancelled resumes."""

import contextvars
import secrets
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from agent_self_improvement.contracts.budget import Usage
from agent_self_improvement.contracts.errors import Conflict, InputError, NotFound, in_words
from agent_self_improvement.contracts.jobs import Progress
from agent_self_improvement.entrypoints.web.views import Result
from agent_self_improvement.support import loop

JOBS_KEPT = 20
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
        self.futures: list[Future[Any]] = []
        self.refusal: InputError | None = None

    def note(self, text: str, **fields: object) -> None:
        self.view.notes.append(text)

    def stage(self, name: str, total: int) -> None:
        self.view.stage, self.view.done, self.view.total = name, 0, total

    def advance(self, spent: Usage) -> None:
        self.view.done, self.view.usage = self.view.done + 1, spent

    def run(self, work: Callable[[Progress], Result]) -> None:
        loop.awaited.set(self.futures)
        try:
            self.view.result = work(self)
            self.view.status = "done"
        except CancelledError:
            self.view.status = "cancelled"
        except Exception as error:
            self.refusal = error if isinstance(error, InputError) else None
            self.view.error, self.view.status = in_words(error), "failed"


class Jobs:
    def __init__(self) -> None:
        self._jobs: list[_Job] = []
        self._starting = threading.Lock()

    def list(self) -> list[JobView]:
        return [job.view for job in reversed(self._jobs)]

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
        return self._find(job_id).view

    def cancel(self, job_id: str) -> JobView:
        job = self._find(job_id)
        if job.view.status != "running":
            raise Conflict(f"That job has already ended as {job.view.status}.")
        for future in job.futures:
            future.cancel()
        return job.view

    def _find(self, job_id: str) -> _Job:
        for job in self._jobs:
            if job.view.id == job_id:
                return job
        raise NotFound(f"There is no job {job_id!r}. Jobs last only as long as the server that runs them.")
