"""Lets a job carry on with the last one's results of the user's code.

A job that was killed never ended, so the next one resumes it. After any other ending the user must ask, as they may
have changed something that their code reads.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Literal

from agent_self_improvement.contracts.components.engine import Processes
from agent_self_improvement.contracts.components.persistence import Store
from agent_self_improvement.contracts.errors import StoreError
from agent_self_improvement.contracts.jobs import Job
from agent_self_improvement.contracts.records import digest
from agent_self_improvement.contracts.stored.state import LastJob


@dataclass(frozen=True)
class Resumption:
    store: Store
    processes: Processes
    environment: Mapping[str, str]
    checkout: Callable[[], str]
    """A digest of the files in git, apart from those that a result's key covers."""

    @contextmanager
    def of(self, job: Job, slot: Literal["last_eval", "last_improve"], *, asked: bool) -> Iterator[Job]:
        checkout, variables = self.checkout(), digest(sorted(self.environment.items()))
        with self.store.write() as uow:
            # A stored job is resumed by its own id.
            last: LastJob | None = None if job.record_id else getattr(uow.state.get(), slot)
            if last and last.checkout == checkout and (asked or (last.variables == variables and self._died(last))):
                job = replace(job, resumes=last.origin)
            own = LastJob(origin=job.origin, checkout=checkout, variables=variables, owner=self.processes.name())
            uow.state.update(**{slot: own})
        if job.resumes:
            job.announce("Resuming the last job.")
        elif last and (asked or self._died(last)):
            changed = "Environment variables" if last.checkout == checkout else "Files in git"
            job.announce(f"{changed} have changed since the last job, so any code of yours runs again on every case.")
        try:
            yield job
        finally:
            with suppress(StoreError), self.store.write() as uow:
                if getattr(uow.state.get(), slot) == own:
                    uow.state.update(**{slot: own.model_copy(update={"owner": None})})

    def _died(self, last: LastJob) -> bool:
        return last.owner is not None and self.processes.has_ended(last.owner)
