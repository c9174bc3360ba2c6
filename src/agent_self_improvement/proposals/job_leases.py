"""Says which jobs may change the agent now, across processes and machines.

One search runs at a time, and a cycle only while nothing else does. The transactions that file and activate a proposal
check the lease, so a job that was stopped, or wrongly taken for dead, changes nothing.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, replace

from agent_self_improvement.contracts.components.engine import Processes
from agent_self_improvement.contracts.components.persistence import Store, UnitOfWork
from agent_self_improvement.contracts.errors import AsiError, Conflict, NotFound, StoreError
from agent_self_improvement.contracts.jobs import Job, JobKind, Lease
from agent_self_improvement.contracts.proposals import OPERATOR
from agent_self_improvement.contracts.stored.jobs import JobRecord
from agent_self_improvement.runtime.durability.leases import LEASE_SECONDS, SECONDS_BETWEEN_LOOKS
from agent_self_improvement.storage import audit
from agent_self_improvement.versions import live_tests

SECONDS_TO_STOP = 3
_CANCELLED = "a person cancelled it"
_LAPSED = "it was silent for too long, and was taken for dead"

_kept_here: set[str] = set()
"""A lease of this process's that is not among these outlived its job, because the store was down at the time."""


class JobStopped(AsiError):
    def __init__(self, why: str) -> None:
        super().__init__(f"The job stopped, as {why}. It activated nothing, and what it paid for is stored.")
        self.was_cancelled = why == _CANCELLED


@dataclass(frozen=True)
class Leases:
    store: Store
    processes: Processes

    def running(self) -> list[Lease]:
        with self.store.read() as uow:
            return self.running_in(uow)

    def running_in(self, uow: UnitOfWork) -> list[Lease]:
        return [lease for lease in uow.state.get().leases if self._is_alive(lease) and not lease.stopped]

    def elsewhere(self) -> list[Lease]:
        """Those that nobody in this process asked for."""
        return [lease for lease in self.running() if lease.kind == "cycle" or lease.owner != self.processes.name()]

    @asynccontextmanager
    async def holding(self, kind: JobKind, job: Job) -> AsyncIterator[Job]:
        """For a person's job. It stops any cycle, and raises Conflict if it would be a second search."""
        with self.store.write() as uow:
            job = self.take(uow, kind, job)
        async with self.keeping(job):
            try:
                await self._wait_for_stopped_jobs()
                yield job
            except asyncio.CancelledError:
                if job.record_id is None:  # A stored job is only interrupted, and a worker will resume it.
                    with self.store.write() as uow:
                        if (lease := _find(uow, job.id)) and not lease.stopped:
                            _cancel(uow, lease)
                raise

    def take(self, uow: UnitOfWork, kind: JobKind, job: Job) -> Job:
        """The job must go on to `keeping`."""
        if job.record_id and not any(record.attempt_id == job.id for record in uow.jobs.all(status="running")):
            raise JobStopped(_CANCELLED)
        kept = []
        for lease in uow.state.get().leases:
            if not self._is_alive(lease):
                if lease.kind == "edit" and lease.record_id is None:  # Its author may have killed it on purpose.
                    _withdraw_proposal(uow, lease)
            elif lease.kind == "cycle" and not lease.stopped:
                kept.append(lease.model_copy(update={"stopped": "a person started a job"}))
            elif lease.kind == kind == "search" and not lease.stopped:
                raise Conflict(f"{lease} Only one runs at a time, so nothing was spent. Wait for it, or cancel it.")
            else:
                kept.append(lease)
        expires = time.time() + LEASE_SECONDS
        own = Lease(id=job.id, kind=kind, owner=self.processes.name(), expires=expires, record_id=job.record_id)
        uow.state.update(leases=(*kept, own))
        _kept_here.add(job.id)
        return replace(job, is_leased=True)

    @asynccontextmanager
    async def keeping(self, job: Job) -> AsyncIterator[None]:
        """Renews the lease, and cuts the work off with JobStopped once it is lost."""
        try:
            async with asyncio.timeout(None) as switch:
                watch = asyncio.create_task(self._watch(job, switch))
                try:
                    yield
                finally:
                    watch.cancel()
        except TimeoutError:
            if switch.expired():
                raise watch.result() from None
            raise
        finally:
            _kept_here.discard(job.id)
            with suppress(StoreError), self.store.write() as uow:
                release(uow, job.id)

    def cancel(self, job_id: str) -> None:
        """Cancels a job from any process, and withdraws the proposal that it filed."""
        with self.store.write() as uow:
            lease = next((each for each in self.running_in(uow) if each.id == job_id), None)
            if record := uow.jobs.get(lease.record_id if lease and lease.record_id else job_id):
                _cancel_stored(uow, record)
            elif lease:
                _cancel(uow, lease)
            else:
                raise NotFound(f"No job {job_id!r} is running. `asi status` shows those that are.")

    @contextmanager
    def with_jobs_stopped(self, why: str) -> Iterator[UnitOfWork]:
        """A transaction that begins once every job has ended, so that none writes later what it read before."""
        while True:
            with self.store.write() as uow:
                if not (alive := [*filter(self._is_alive, uow.state.get().leases)]):
                    yield uow
                    return
                for lease in (each for each in alive if not each.stopped):
                    _update(uow, lease, stopped=why)
            time.sleep(SECONDS_BETWEEN_LOOKS)  # A stopped lease is not renewed, so the wait ends.

    async def _watch(self, job: Job, switch: asyncio.Timeout) -> JobStopped:
        while True:
            await asyncio.sleep(SECONDS_BETWEEN_LOOKS)
            try:
                with self.store.read() as uow:
                    lease = _held(uow, job)
                if lease.expires - time.time() < LEASE_SECONDS * 0.75:
                    with self.store.write() as uow:
                        _update(uow, _held(uow, job), expires=time.time() + LEASE_SECONDS)
            except StoreError:
                continue  # The job's next write will report it.
            except JobStopped as stopped:
                switch.reschedule(0)
                return stopped

    async def _wait_for_stopped_jobs(self) -> None:
        """So that two never pay for the same call."""
        deadline = time.monotonic() + SECONDS_TO_STOP
        while time.monotonic() < deadline:
            with self.store.read() as uow:
                if not any(lease.stopped for lease in uow.state.get().leases):
                    return
            await asyncio.sleep(SECONDS_BETWEEN_LOOKS / 5)

    def _is_alive(self, lease: Lease) -> bool:
        if lease.owner == self.processes.name() and lease.id not in _kept_here:
            return False
        return lease.expires > time.time() and not self.processes.has_ended(lease.owner)


def require(uow: UnitOfWork, job: Job, **news: object) -> None:
    """Raises JobStopped unless the job may still change things. `news` goes on its lease."""
    if job.is_leased:
        lease = _held(uow, job)
        if news:
            _update(uow, lease, **news)
        if news.get("testing") and job.record_id and (record := uow.jobs.get(job.record_id)):
            uow.jobs.save(record.model_copy(update=news))


def release(uow: UnitOfWork, job_id: str) -> None:
    uow.state.update(leases=tuple(lease for lease in uow.state.get().leases if lease.id != job_id))


def _find(uow: UnitOfWork, job_id: str) -> Lease | None:
    return next((lease for lease in uow.state.get().leases if lease.id == job_id), None)


def _held(uow: UnitOfWork, job: Job) -> Lease:
    lease = _find(uow, job.id)
    if lease is None or lease.stopped:
        raise JobStopped(lease.stopped if lease else _LAPSED)
    return lease


def _update(uow: UnitOfWork, lease: Lease, **fields: object) -> None:
    updated = lease.model_copy(update=fields)
    uow.state.update(leases=tuple(updated if each.id == lease.id else each for each in uow.state.get().leases))


def _cancel(uow: UnitOfWork, lease: Lease) -> None:
    _update(uow, lease, stopped=_CANCELLED)
    _withdraw_proposal(uow, lease)


def _cancel_stored(uow: UnitOfWork, record: JobRecord) -> None:
    """It holds whether or not a worker has the job just now."""
    if record.status != "running":
        raise Conflict(f"That job has already ended as {record.status}.")
    if record.testing and (proposal := uow.proposals.get(record.testing)) and proposal.status == "approved":
        error = f"The job was stopped, but only after {proposal.id} had gone live. Roll back to undo that."
        uow.jobs.save(record.model_copy(update={"status": "failed", "error": error}))
    else:
        uow.jobs.save(record.model_copy(update={"status": "cancelled"}))
    if lease := _find(uow, record.attempt_id):
        _update(uow, lease, stopped=_CANCELLED)
    _withdraw_proposal(uow, record)


def _withdraw_proposal(uow: UnitOfWork, job: Lease | JobRecord) -> None:
    """One that the job only took up has another author, who may be waiting. It stays open, for a person to decide."""
    proposal = uow.proposals.get(job.testing) if job.testing else None
    if proposal is None or proposal.is_closed:
        return
    if job.filed != proposal.id:
        uow.proposals.save(proposal.model_copy(update={"was_cancelled": True}))
    elif proposal.status in ("pending", "review"):
        uow.proposals.save(cancelled := proposal.model_copy(update={"status": "cancelled", "was_cancelled": True}))
        audit.record(uow, OPERATOR, "proposal.cancelled", proposal.id)
        live_tests.end_trial_if_decided(uow, cancelled, OPERATOR)
