"""One process's lease on a run and its children.

Every write checks the lease, and a write comes before every call. So a process that was wrongly taken for dead stops
before it can repeat anything.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import ClassVar

from agent_self_improvement.contracts.components.engine import Processes
from agent_self_improvement.contracts.components.persistence import Store, UnitOfWork
from agent_self_improvement.contracts.errors import StoreError
from agent_self_improvement.contracts.ids import RunId
from agent_self_improvement.contracts.runs import ENDED, Run, RunState, RunStatus
from agent_self_improvement.runtime.durability.interrupts import RunInterrupt

LEASE_SECONDS = 30
SECONDS_BETWEEN_LOOKS = 0.25


class Superseded(RunInterrupt):
    """Another process has the run now, so this one may write no more."""


def is_held(state: RunState, processes: Processes) -> bool:
    return state.owner is not None and state.lease > time.time() and not processes.has_ended(state.owner)


def state_of(uow: UnitOfWork, run_id: RunId) -> RunState:
    state = uow.runs.state(run_id)
    if state is None:
        raise StoreError(f"{run_id} is gone from the store. Restore the store from a backup.")
    return state


@dataclass(eq=False)
class RunLease:
    store: Store
    root: RunId
    owner: str
    turn: int = 0
    may_be_second: bool = False
    """Its id comes from an idempotency key, so another request may have stored the run first."""
    is_yielding: bool = False
    """This process is stopping, so the run goes back in the queue before its next call."""

    @property
    def state(self) -> RunState:
        return RunState("running", self.turn, self.owner, time.time() + LEASE_SECONDS)

    def obstacle(self, uow: UnitOfWork, run_id: RunId) -> RunInterrupt | None:
        """Why this run, the root or a descendant, must stop now. None if it may go on."""
        root = self._root_state(uow)
        own = root if run_id == self.root else state_of(uow, run_id)
        if "cancelled" in (root.status, own.status):
            return RunInterrupt("cancelled")
        if root.status == "paused":
            return RunInterrupt("paused")
        if own.status != "running":
            uow.runs.set_state(run_id, replace(own, status="running"))
        return RunInterrupt("queued") if self.is_yielding else None

    def release(self, uow: UnitOfWork, run: Run, cause: RunInterrupt | None) -> RunState:
        """The run's status once the lease ends. A person may have paused, cancelled or answered it meanwhile."""
        root = self._root_state(uow)
        if run.id != self.root:
            return RunState("cancelled" if state_of(uow, run.id).status == "cancelled" else run.status)
        status: RunStatus = run.status
        if root.status == "cancelled" or (root.status == "paused" and status not in ENDED):
            status = root.status
        elif (
            cause
            and status == "waiting"
            and cause.questions - {asked.id for asked in uow.questions.all(status="open", root=run.id)}
        ):
            status = "queued"
        return RunState(status, self.turn + 1, follows_active=bool(cause and cause.follows_active))

    @asynccontextmanager
    async def watching(self, run_id: RunId) -> AsyncIterator[None]:
        """Keeps the lease through a slow call, and cuts that call off when the run is cancelled."""
        try:
            async with asyncio.timeout(None) as switch:
                with _LeaseMonitor.of(self.store).watching(switch, self, run_id):
                    yield
        except TimeoutError:
            if switch.expired():
                raise RunInterrupt("cancelled") from None
            raise

    def renew(self, uow: UnitOfWork) -> None:
        if (root := state_of(uow, self.root)).turn == self.turn:
            uow.runs.set_state(self.root, replace(root, lease=self.state.lease))

    def _root_state(self, uow: UnitOfWork) -> RunState:
        state = state_of(uow, self.root)
        if state.turn != self.turn:
            raise Superseded("queued")
        return state


@dataclass
class _LeaseMonitor:
    """Renews leases and notices cancellations, for all the runs on one event loop in one query."""

    store: Store
    watched: dict[asyncio.Timeout, tuple[RunLease, RunId]] = field(default_factory=dict)
    _looking: asyncio.Task[None] | None = None
    running: ClassVar[dict[tuple[asyncio.AbstractEventLoop, int], "_LeaseMonitor"]] = {}

    @classmethod
    def of(cls, store: Store) -> "_LeaseMonitor":
        if (key := (asyncio.get_running_loop(), id(store))) not in cls.running:
            cls.running[key] = cls(store)
            cls.running[key]._look_later()
        return cls.running[key]

    @contextmanager
    def watching(self, switch: asyncio.Timeout, lease: RunLease, run_id: RunId) -> Iterator[None]:
        self.watched[switch] = lease, run_id
        try:
            yield
        finally:
            self.watched.pop(switch, None)
            key = asyncio.get_running_loop(), id(self.store)
            if not self.watched and self.running.get(key) is self:
                self._timer.cancel()
                del self.running[key]

    def _look_later(self) -> None:
        self._timer = asyncio.get_running_loop().call_later(SECONDS_BETWEEN_LOOKS, self._start_looking)

    def _start_looking(self) -> None:
        self._look_later()
        if self._looking is None or self._looking.done():
            self._looking = asyncio.create_task(self._look())

    async def _look(self) -> None:
        watched = self.watched.copy()  # What is read would be out of date for a run that starts meanwhile.
        ids = {each for lease, run_id in watched.values() for each in (lease.root, run_id)}
        with suppress(StoreError):  # A run's next write will report it.
            states = await self.store.read_async(lambda uow: uow.runs.states(ids))
            due = self._due_for_renewal(watched.keys() & self.watched.keys(), states)
            renewals = [asyncio.wrap_future(self.store.start_write(lease.renew, [lease.root])) for lease in due]
            await asyncio.gather(*renewals, return_exceptions=True)

    def _due_for_renewal(self, switches: set[asyncio.Timeout], states: Mapping[RunId, RunState]) -> set[RunLease]:
        """The leases that are near their end. Also stops the runs that were cancelled or taken by another process."""
        due = set()
        for switch in switches:
            lease, run_id = self.watched[switch]
            root, own = states.get(lease.root), states.get(run_id)
            if root and own and (root.turn != lease.turn or own.status == "cancelled"):
                del self.watched[switch]
                switch.reschedule(0)
            elif root and root.lease - time.time() < LEASE_SECONDS * 0.75:
                due.add(lease)
        return due
