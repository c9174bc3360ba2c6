"""Submits stored jobs and reads them. A worker finds a submitted job in the store, and enqueues it."""

import math
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from agent_self_improvement.contracts.components.persistence import Store
from agent_self_improvement.contracts.components.prompts import PromptValidator
from agent_self_improvement.contracts.errors import Conflict
from agent_self_improvement.contracts.settings import Limits
from agent_self_improvement.contracts.stored.jobs import EvalRequest, JobRecord, JobRequest, ProposeRequest
from agent_self_improvement.evals.jobs import JobOptions
from agent_self_improvement.proposals.edits import Edit
from agent_self_improvement.versions.history import storable

JOBS_KEPT = 20


@dataclass(frozen=True)
class JobQueue:
    _store: Store
    _limits: Limits
    _validator: PromptValidator
    _setup: Callable[[], str]

    def submit(self, title: str, request: JobRequest) -> JobRecord:
        """Raises Conflict if a job with this title is still running."""
        defaults = None if isinstance(request, EvalRequest) else self._limits
        budget = JobOptions(request.max_calls, request.max_usd).job(defaults).budget
        job = JobRecord(
            id=f"job_{secrets.token_hex(5)}",
            title=title,
            request=self._without_secrets(request) if isinstance(request, ProposeRequest) else request,
            setup=self._setup(),
            calls_left=finite_or_none(budget.max_calls),
            usd_left=finite_or_none(budget.max_usd),
        )
        with self._store.write() as uow:
            if any(other.title == title for other in uow.jobs.all(status="running")):
                raise Conflict(f"“{title}” is already under way. Wait for it, or cancel it.")
            uow.jobs.save(job)
            for old in uow.jobs.all()[:-JOBS_KEPT]:
                if old.status != "running":
                    uow.jobs.remove(old.id)
        return job

    def list(self) -> Sequence[JobRecord]:
        """The newest first."""
        with self._store.read() as uow:
            return uow.jobs.all()[::-1]

    def get(self, job_id: str) -> JobRecord | None:
        with self._store.read() as uow:
            return uow.jobs.get(job_id)

    def remove(self, job_id: str) -> None:
        with self._store.write() as uow:
            uow.jobs.remove(job_id)

    def _without_secrets(self, edit: ProposeRequest) -> ProposeRequest:
        Edit(edit.backstory, edit.workflow, edit.settings, files=edit.files).require_no_secret(self._validator)
        return edit.model_copy(update={"rationale": storable(edit.rationale, self._validator)})


def finite_or_none(limit: float) -> float | None:
    """JSON has no infinity."""
    return None if limit == math.inf else limit
