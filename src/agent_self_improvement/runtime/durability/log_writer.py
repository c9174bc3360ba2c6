"""Stores a live run's log, one write at a time, while the event loop goes on with other runs."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import product

from agent_self_improvement.contracts.components.persistence import UnitOfWork
from agent_self_improvement.contracts.errors import StoreError
from agent_self_improvement.contracts.events import ChildrenSpawned, Event, Guarded, RunResumed
from agent_self_improvement.contracts.ids import RunId
from agent_self_improvement.contracts.runs import Run
from agent_self_improvement.runtime.durability.interrupts import RunInterrupt
from agent_self_improvement.runtime.durability.leases import RunLease, Superseded
from agent_self_improvement.storage import audit

Work = Callable[[UnitOfWork], None]


@dataclass(eq=False)
class Write:
    """One write of the events so far. Branches that come to a call together share it."""

    intents: list[Event] = field(default_factory=list)
    also: list[Work] = field(default_factory=list)
    """These two are left out if the run must stop."""
    release: Work | None = None
    """Ends the lease, if this is the last write."""
    end: int = 0
    """The length of the log when the write began."""
    done: asyncio.Event = field(default_factory=asyncio.Event)
    obstacle: BaseException | None = None


@dataclass(eq=False)
class LogWriter:
    lease: RunLease
    run: Run
    """As it is to be stored, if it is not yet."""
    events: list[Event]
    readers: Sequence[Callable[[Event], None]]
    """They are told of each intent once it is durable, and has its place in `events`."""
    is_stored: bool
    written: int
    _is_in_doubt: bool = False
    _next: Write | None = None
    _under_way: tuple[Write, Future[RunInterrupt | None]] | None = None

    def soon(self) -> Write:
        """The next write. It starts once the caller has yielded, and the write before has ended."""
        if self._next is None:
            self._next = Write()
            asyncio.get_running_loop().call_soon(self._go_on)
        return self._next

    def last(self, release: Work) -> Write:
        """Takes the place of any write that has not begun."""
        if dropped := self._next:
            dropped.obstacle = RunInterrupt("cancelled")
            dropped.done.set()
        self._next = write = Write(release=release)
        self._go_on()
        return write

    async def wait_for(self, write: Write) -> None:
        try:
            await write.done.wait()
        except asyncio.CancelledError:
            self._block_on(write)  # Whoever handles the cancellation must find the log as it is in the store.
            raise
        if write.obstacle:
            raise write.obstacle

    def complete(self, write: Write) -> None:
        """As `wait_for`, but it holds up the event loop."""
        self._block_on(write)
        if write.obstacle:
            raise write.obstacle

    def _block_on(self, write: Write) -> None:
        while not write.done.is_set():
            self._take_outcome()
            self._go_on()

    def _go_on(self) -> None:
        if self._under_way and self._under_way[1].done():
            self._take_outcome()
        if self._next and not self._under_way:
            write, self._next = self._next, None
            self._start(write)

    def _start(self, write: Write) -> None:
        loop, write.end = asyncio.get_running_loop(), len(self.events)

        def wake(_: object) -> None:
            with suppress(RuntimeError):  # The loop has closed, so nobody waits.
                loop.call_soon_threadsafe(self._go_on)

        # Two runs may both be the first to bring an image.
        images = () if self.is_stored else (image.id for image in self.run.every_image if image.id)
        outcome = self.lease.store.start_write(lambda uow: self._store(uow, write), (self.lease.root, *images))
        self._under_way = write, outcome
        if outcome.done():
            self._take_outcome()
        else:
            outcome.add_done_callback(wake)

    def _store(self, uow: UnitOfWork, write: Write) -> RunInterrupt | None:
        """Runs on another thread, perhaps twice. Meanwhile the loop only adds events, beyond `write.end`."""
        lease, run_id, interrupt = self.lease, self.run.id, None
        is_stored = self.is_stored
        if self._is_in_doubt and uow.runs.state(run_id):  # A commit that failed may still have taken effect.
            lease.obstacle(uow, run_id)  # Raises if the log is another process's by now.
            uow.runs.rewind(run_id, self.written)
            is_stored = True
        elif lease.may_be_second and not is_stored and uow.runs.state(run_id):
            raise Superseded("queued")
        if not is_stored:
            uow.runs.add(self.run, lease.state)
        if write.release:
            write.release(uow)
        elif is_stored:
            interrupt = lease.obstacle(uow, run_id)
        append(uow, run_id, self.written, self.events[self.written : write.end] + ([] if interrupt else write.intents))
        for work in () if interrupt else write.also:
            work(uow)
        return interrupt

    def _take_outcome(self) -> None:
        """Blocks until the write under way has ended."""
        if self._under_way is None:
            return
        write, outcome = self._under_way
        if failure := outcome.exception():
            self._is_in_doubt |= isinstance(failure, StoreError)
            write.obstacle = failure  # If nobody waits for this write, the run's next meets the same.
        else:
            write.obstacle = outcome.result()
            intents = [] if write.obstacle else write.intents
            self.events[write.end : write.end] = intents
            self.is_stored, self._is_in_doubt, self.written = True, False, write.end + len(intents)
            for event, note in product(intents, self.readers):
                note(event)
        self._under_way = None
        write.done.set()


def append(uow: UnitOfWork, run_id: RunId, start: int, events: Sequence[Event]) -> None:
    """Stores the events, with audit entries for those that need one."""
    uow.runs.append(run_id, start, events)
    for position, event in enumerate(events, start):
        match event:
            case Guarded():
                audit.record(uow, "kernel", event.action, run_id, guard=event.guard, event=position)
            case ChildrenSpawned():
                audit.record(uow, "kernel", "run.spawned", run_id, children=[*event.runs])
            case RunResumed(switched_from=int()):
                audit.record(uow, "kernel", "run.switched", run_id, old=event.switched_from, new=event.version)
