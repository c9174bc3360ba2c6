"""A run's event log. Events gather in memory, and are written before anything slow or irreversible."""

from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from agent_self_improvement._util.retry import retry_on_store_error
from agent_self_improvement.contracts.artifacts import Blueprint
from agent_self_improvement.contracts.budget import Usage
from agent_self_improvement.contracts.components.persistence import UnitOfWork
from agent_self_improvement.contracts.events import (
    EarlierTurn,
    Event,
    ModelRequested,
    PaidCall,
    QuestionAsked,
    RunResumed,
    StepFinished,
    StepStarted,
    ToolReturned,
)
from agent_self_improvement.contracts.ids import RunId
from agent_self_improvement.contracts.llm import LlmRequest
from agent_self_improvement.contracts.records import now
from agent_self_improvement.contracts.runs import ENDED, Run, RunState, RunStatus
from agent_self_improvement.runtime.answering import replies
from agent_self_improvement.runtime.durability.interrupts import RunInterrupt
from agent_self_improvement.runtime.durability.leases import RunLease, Superseded
from agent_self_improvement.runtime.durability.log_writer import LogWriter, Work, Write, append
from agent_self_improvement.runtime.durability.replay import Replay
from agent_self_improvement.runtime.durability.requests import RequestEncoder
from agent_self_improvement.text.formatting import as_text

STOPPED_WITH_PARENT = "It stopped when its parent failed, and goes on if that is resumed."
_PAID_FOR = PaidCall, ToolReturned, StepFinished


@dataclass
class Family:
    """What a run and all its descendants have done between them."""

    children: int = 0
    steps: int = 0
    output_characters: int = 0
    has_asked: bool = False

    def note(self, event: Event) -> None:
        match event:
            case StepStarted():
                self.steps += 1
            case StepFinished():
                self.output_characters += len(as_text(event.output))
            case QuestionAsked():
                self.has_asked = True


class EventLog:
    def __init__(self, run: Run, lease: RunLease | None = None, *, stored: bool = False, family: Family | None = None):
        """With no lease, as in an experiment, the log stays in memory."""
        self.run = run
        self.lease = lease
        self.family = family or Family()
        self.children: dict[RunId, EventLog] = {}
        self.events = [*run.events]
        self.replay = Replay()
        self._requests = RequestEncoder()
        self.interrupt: RunInterrupt | None = None
        for event in run.events:
            self._note(event)
        readers = self.replay.note, self.family.note
        self._writer = LogWriter(lease, run, self.events, readers, stored, len(self.events)) if lease else None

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
        start = len(self.events)
        if self.events or after_crash:
            old = None if self.run.version == blueprint.number else self.run.version
            self.record(RunResumed(version=blueprint.number, switched_from=old, after_crash=after_crash))
        pinned = {
            "version": blueprint.number,
            "version_id": blueprint.id,
            "memory_revision": uow.state.get().memory_revision,
        }
        self.run = self.with_status(state.status).model_copy(update={**pinned, "error": None})
        uow.runs.update(self.run, state)
        append(uow, self.run.id, start, self.events[start:])
        if self._writer:
            self._writer.written = len(self.events)

    def with_descendants(self) -> Iterator["EventLog"]:
        yield self
        for child in self.children.values():
            yield from child.with_descendants()

    @property
    def is_stored(self) -> bool:
        return self._writer is not None and self._writer.is_stored

    @property
    def usage(self) -> Usage:
        events = (event for event_log in self.with_descendants() for event in event_log.events)
        return sum((event.usage for event in events if isinstance(event, PaidCall)), Usage())

    def record(self, event: Event) -> None:
        self.events.append(event)
        self._note(event)
        if self._writer and isinstance(event, _PAID_FOR):
            self._writer.soon()  # A branch that has finished makes no further call that would write it.

    def record_request(
        self,
        step: str,
        request: LlmRequest,
        earlier_turns: Mapping[int, EarlierTurn],
        sources: Collection[str],
        **fields: object,
    ) -> None:
        self.record(self._requests.encode(step, request, earlier_turns, sources).model_copy(update=fields))

    async def proceed(self, *intent: Event, also: Work | None = None) -> None:
        """Writes the log and what is about to be done. If the run must stop, raises RunInterrupt and omits `intent`.

        It waits out a short outage of the store, so `also` must be safe to repeat. It may change only this run's rows.
        """
        if writer := self._writer:
            await self._patiently(lambda: writer.wait_for(_with(writer.soon(), intent, also)))
        else:
            self.commit(*intent)

    def commit(self, *intent: Event, also: Work | None = None) -> None:
        """As `proceed`, but it tries only once, and nothing else happens on the event loop meanwhile."""
        if writer := self._writer:
            writer.complete(_with(writer.soon(), intent, also))
        else:
            for event in intent:
                self.record(event)

    async def end(self, ending: RunStatus | RunInterrupt, *, output: str = "", error: str | None = None) -> Run:
        """Stores the run as it stands, and ends the lease. It waits out a short outage of the store."""

        async def attempt() -> None:
            with self._ending(ending, output, error) as write:
                if self._writer and write:
                    await self._writer.wait_for(write)

        await self._patiently(attempt)
        return self.run

    def close(self, ending: RunStatus | RunInterrupt, *, error: str | None = None) -> Run:
        """As `end`, but it tries only once, and cannot be cancelled."""
        with self._ending(ending, "", error) as write:
            if self._writer and write:
                self._writer.complete(write)
        return self.run

    async def _patiently(self, attempt: Callable[[], Awaitable[None]]) -> None:
        # A run that was never stored has cost nothing and was promised to nobody, so it fails at once.
        await (retry_on_store_error(attempt) if self.is_stored else attempt())

    @contextmanager
    def _ending(self, ending: RunStatus | RunInterrupt, output: str, error: str | None) -> Iterator[Write | None]:
        self.interrupt, status = (ending, ending.status) if isinstance(ending, RunInterrupt) else (None, ending)
        for child in self.children.values() if status in ENDED else ():
            if child.run.status not in ENDED:
                is_resumable = status == "failed"
                child.close(
                    "failed" if is_resumable else "cancelled", error=STOPPED_WITH_PARENT if is_resumable else None
                )
        self.run = self.with_status(status).model_copy(update={"output": output, "error": error})
        if self._writer is None:
            yield None
            return
        lease = self._writer.lease
        try:
            yield self._writer.last(partial(self._release, lease, self.run))
        except Superseded:
            with lease.store.read() as uow:
                self.run = uow.runs.get(self.run.id) or self.run

    def with_status(self, status: RunStatus) -> Run:
        ended_at = now() if status in ENDED else None
        update = {"status": status, "usage": self.usage, "ended_at": ended_at, "events": tuple(self.events)}
        of_the_answer = {"confidence": self.replay.confidence, "cut_short": replies.any_cut(self.events)}
        return self.run.model_copy(update={**update, **of_the_answer})

    def _release(self, lease: RunLease, ended: Run, uow: UnitOfWork) -> None:
        state = lease.release(uow, ended, self.interrupt)
        self.run = ended if state.status == ended.status else self.with_status(state.status)
        uow.runs.update(self.run, state)
        if self.family.has_asked and state.status in ("waiting", *ENDED):
            self._withdraw_stale_questions(uow, lease)

    def _withdraw_stale_questions(self, uow: UnitOfWork, lease: RunLease) -> None:
        awaited = self.interrupt.questions if self.interrupt and self.run.status == "waiting" else ()
        ours = {event_log.run.id for event_log in self.with_descendants()}
        for question in uow.questions.all(status="open", root=lease.root):
            if question.run_id in ours and question.id not in awaited:
                uow.questions.save(question.model_copy(update={"status": "withdrawn"}))

    def _note(self, event: Event) -> None:
        self.replay.note(event)
        self.family.note(event)
        if isinstance(event, ModelRequested):
            self._requests.note(event)


def _with(write: Write, intents: Sequence[Event], also: Work | None) -> Write:
    write.intents += intents
    write.also += [also] if also else []
    return write
