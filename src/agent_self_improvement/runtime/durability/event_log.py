"""A run's event log. Events gather in memory, and are written before anything slow or irreversible."""

import asyncio
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

from agent_self_improvement._util.retry import retry_on_store_error
from agent_self_improvement.contracts import runs
from agent_self_improvement.contracts.artifacts import Blueprint
from agent_self_improvement.contracts.budget import Usage
from agent_self_improvement.contracts.errors import StoreError
from agent_self_improvement.contracts.ids import RunId
from agent_self_improvement.contracts.llm import LlmRequest
from agent_self_improvement.contracts.persistence import UnitOfWork
from agent_self_improvement.contracts.records import now
from agent_self_improvement.contracts.runs import ENDED, Event, Run, RunState, RunStatus
from agent_self_improvement.contracts.text import as_text
from agent_self_improvement.runtime.answering import replies
from agent_self_improvement.runtime.durability.interrupts import RunInterrupt
from agent_self_improvement.runtime.durability.leases import RunLease, Superseded
from agent_self_improvement.runtime.durability.replay import Replay
from agent_self_improvement.runtime.durability.requests import RequestEncoder
from agent_self_improvement.storage import audit

STOPPED_WITH_PARENT = "It stopped when its parent failed, and goes on if that is resumed."
_PAID_FOR = runs.PaidCall, runs.ToolReturned, runs.StepFinished


@dataclass
class Family:
    """What a run and all its descendants have done between them."""

    children: int = 0
    steps: int = 0
    output_characters: int = 0
    has_asked: bool = False

    def note(self, event: Event) -> None:
        match event:
            case runs.StepStarted():
                self.steps += 1
            case runs.StepFinished():
                self.output_characters += len(as_text(event.output))
            case runs.QuestionAsked():
                self.has_asked = True


@dataclass
class _Batch:
    intents: list[Event] = field(default_factory=list)
    done: asyncio.Event = field(default_factory=asyncio.Event)
    obstacle: BaseException | None = None


class EventLog:
    def __init__(self, run: Run, lease: RunLease | None = None, *, stored: bool = False, family: Family | None = None):
        """With no lease, as in an experiment, the log stays in memory."""
        self.run = run
        self.lease = lease
        self.family = family or Family()
        self.children: dict[RunId, EventLog] = {}
        self.events: list[Event] = []
        self.replay = Replay()
        self._requests = RequestEncoder()
        self.interrupt: RunInterrupt | None = None
        for event in run.events:
            self._note(event)
        self._is_stored, self._written = stored, len(self.events)
        self._batch: _Batch | None = None
        self._is_in_doubt = False

    @classmethod
    def restore(cls, uow: UnitOfWork, root: Run, lease: RunLease | None = None) -> "EventLog":
        event_logs = {root.id: cls(root, lease, stored=True)}
        for child in uow.runs.descendants(root.id):
            event_logs[child.id] = event_logs[child.parent or root.id].adopt(child)
        return event_logs[root.id]

    def following(self, run: Run) -> "EventLog":
        """The log of a rollout's next turn. It holds no message that this one has, so the two can be read as one."""
        event_log = EventLog(run)
        event_log._requests = self._requests
        return event_log

    def adopt(self, child: Run) -> "EventLog":
        self.family.children += 1
        self.children[child.id] = EventLog(child, self.lease, stored=True, family=self.family)
        return self.children[child.id]

    def reopen(self, uow: UnitOfWork, blueprint: Blueprint, state: RunState, *, after_crash: bool = False) -> None:
        """Takes a stored run up again on this version, with the children that it had not seen to their end."""
        for child in self.children.values():
            if child.run.status not in ENDED or child.run.error == STOPPED_WITH_PARENT:
                child.reopen(uow, blueprint, RunState("queued"))
        if self.events or after_crash:
            old = None if self.run.version == blueprint.number else self.run.version
            self._note(runs.RunResumed(version=blueprint.number, switched_from=old, after_crash=after_crash))
        pinned = {
            "version": blueprint.number,
            "version_id": blueprint.id,
            "memory_revision": uow.state.get().memory_revision,
        }
        self.run = self.with_status(state.status).model_copy(update={**pinned, "error": None})
        uow.runs.update(self.run, state)
        self._written = self._write(uow)

    def with_descendants(self) -> Iterator["EventLog"]:
        yield self
        for child in self.children.values():
            yield from child.with_descendants()

    @property
    def is_stored(self) -> bool:
        return self._is_stored

    @property
    def usage(self) -> Usage:
        events = (event for event_log in self.with_descendants() for event in event_log.events)
        return sum((event.usage for event in events if isinstance(event, runs.PaidCall)), Usage())

    def record(self, event: Event) -> None:
        self._note(event)
        if self.lease and isinstance(event, _PAID_FOR):
            self._next_commit()  # A branch that has finished makes no further call that would write it.

    def record_request(
        self,
        step: str,
        request: LlmRequest,
        earlier_turns: Mapping[int, runs.EarlierTurn],
        sources: Collection[str],
        **fields: object,
    ) -> None:
        self.record(self._requests.encode(step, request, earlier_turns, sources).model_copy(update=fields))

    async def proceed(self, *intent: Event) -> None:
        """As `commit`, but branches that come to a call together share one transaction."""
        if self.lease is None:
            self.commit(*intent)
            return
        batch = self._next_commit()
        batch.intents += intent
        await batch.done.wait()
        if isinstance(batch.obstacle, StoreError) and self._is_stored:
            await retry_on_store_error(lambda: self.commit(*intent))
        elif batch.obstacle:
            raise batch.obstacle

    def commit(self, *intent: Event, also: Callable[[UnitOfWork], None] | None = None) -> None:
        """Writes the log and what is about to be done. If the run must stop, raises RunInterrupt and omits `intent`."""
        if lease := self.lease:
            with self._writing(lease) as uow:
                interrupt = lease.obstacle(uow, self.run.id) if self._is_stored else None
                if not self._is_stored:
                    uow.runs.add(self.run, lease.state)
                written = self._write(uow, () if interrupt else intent)
                if also and not interrupt:
                    also(uow)
            self._is_stored, self._written = True, written
            if interrupt:
                raise interrupt
        for event in intent:
            self._note(event)

    def close(self, ending: RunStatus | RunInterrupt, *, output: str = "", error: str | None = None) -> Run:
        self.interrupt, status = (ending, ending.status) if isinstance(ending, RunInterrupt) else (None, ending)
        self._batch = None
        for child in self.children.values() if status in ENDED else ():
            if child.run.status not in ENDED:
                is_resumable = status == "failed"
                child.close(
                    "failed" if is_resumable else "cancelled", error=STOPPED_WITH_PARENT if is_resumable else None
                )
        self.run = self.with_status(status).model_copy(update={"output": output, "error": error})
        if self.lease:
            try:
                with self._writing(self.lease) as uow:
                    written = self._release(uow, self.lease)
                self._is_stored, self._written = True, written
            except Superseded:
                with self.lease.store.read() as uow:
                    self.run = uow.runs.get(self.run.id) or self.run
        return self.run

    async def end(self, ending: RunStatus | RunInterrupt, *, output: str = "", error: str | None = None) -> Run:
        """As `close`, but it waits out a short outage of the store."""
        close = partial(self.close, ending, output=output, error=error)
        # A run that was never stored has cost nothing and was promised to nobody, so it fails at once.
        return await retry_on_store_error(close) if self._is_stored else close()

    @contextmanager
    def _writing(self, lease: RunLease) -> Iterator[UnitOfWork]:
        """A commit that failed may still have taken effect, so the next write first undoes whatever it left."""
        try:
            with lease.store.write() as uow:
                if self._is_in_doubt and uow.runs.state(self.run.id):
                    lease.obstacle(uow, self.run.id)  # Raises if the log is another process's by now.
                    uow.runs.rewind(self.run.id, self._written)
                    self._is_stored = True
                elif lease.may_be_second and not self._is_stored and uow.runs.state(self.run.id):
                    raise Superseded("queued")
                yield uow
        except StoreError:
            self._is_in_doubt = True
            raise
        self._is_in_doubt = False

    def with_status(self, status: RunStatus) -> Run:
        ended_at = now() if status in ENDED else None
        update = {"status": status, "usage": self.usage, "ended_at": ended_at, "events": tuple(self.events)}
        of_the_answer = {"confidence": self.replay.confidence, "cut_short": replies.any_cut(self.events)}
        return self.run.model_copy(update={**update, **of_the_answer})

    def _release(self, uow: UnitOfWork, lease: RunLease) -> int:
        if not self._is_stored:
            uow.runs.add(self.run, lease.state)
        state = lease.release(uow, self.run, self.interrupt)
        if state.status != self.run.status:
            self.run = self.with_status(state.status)
        uow.runs.update(self.run, state)
        if self.family.has_asked and state.status in ("waiting", *ENDED):
            self._withdraw_stale_questions(uow, lease)
        return self._write(uow)

    def _withdraw_stale_questions(self, uow: UnitOfWork, lease: RunLease) -> None:
        awaited = self.interrupt.questions if self.interrupt and self.run.status == "waiting" else ()
        ours = {event_log.run.id for event_log in self.with_descendants()}
        for question in uow.questions.all(status="open", root=lease.root):
            if question.run_id in ours and question.id not in awaited:
                uow.questions.save(question.model_copy(update={"status": "withdrawn"}))

    def _note(self, event: Event) -> None:
        self.events.append(event)
        self.replay.note(event)
        self.family.note(event)
        if isinstance(event, runs.ModelRequested):
            self._requests.note(event)

    def _next_commit(self) -> _Batch:
        if self._batch is None:
            self._batch = _Batch()
            asyncio.get_running_loop().call_soon(self._commit_batch, self._batch)
        return self._batch

    def _commit_batch(self, batch: _Batch) -> None:
        if batch is not self._batch:
            return  # The run was closed meanwhile.
        self._batch = None
        try:
            self.commit(*batch.intents)
        except (RunInterrupt, Exception) as obstacle:
            batch.obstacle = obstacle  # If nobody waits for this batch, the run's next write meets the same.
        batch.done.set()

    def _write(self, uow: UnitOfWork, intent: Sequence[Event] = ()) -> int:
        events = [*self.events[self._written :], *intent]
        uow.runs.append(self.run.id, self._written, events)
        for position, event in enumerate(events, self._written):
            match event:
                case runs.Guarded():
                    audit.record(uow, "kernel", event.action, self.run.id, guard=event.guard, event=position)
                case runs.ChildrenSpawned():
                    audit.record(uow, "kernel", "run.spawned", self.run.id, children=[*event.runs])
                case runs.RunResumed(switched_from=int()):
                    audit.record(uow, "kernel", "run.switched", self.run.id, old=event.switched_from, new=event.version)
        return self._written + len(events)
