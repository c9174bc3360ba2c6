"""The turns that came before a run, and how far they have been summarised."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass, field

from agent_self_improvement.contracts.components.context import Summary
from agent_self_improvement.contracts.components.persistence import UnitOfWork
from agent_self_improvement.contracts.events import EarlierTurn, Event, HistorySummarised
from agent_self_improvement.contracts.ids import RunId
from agent_self_improvement.contracts.llm import Message
from agent_self_improvement.contracts.runs import Task

MOST_EARLIER_RUNS = 100
RUNS_AFTER_A_FAILURE = 3
"""A model that cannot summarise is not paid to try at every turn."""


@dataclass
class Backlog:
    """Where a run's history came from, and its summary so far."""

    names: tuple[str, ...] = ()
    """The run behind each exchange. A case's exchanges have none, and go by number."""
    earlier_turns: dict[int, EarlierTurn] = field(default_factory=dict)
    """The run that holds each message of the history, by the message's `id()`."""
    summary: HistorySummarised | None = None
    has_failed: bool = False
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)

    def name_of(self, exchange: int) -> str:
        return self.names[exchange] if self.names else str(exchange + 1)

    @property
    def summary_sources(self) -> tuple[str, ...]:
        """The oldest run that the summary quotes, which is the first to expire."""
        return (self.summary.first,) if self.summary and self.names else ()

    def note(self, event: HistorySummarised) -> None:
        if event.is_usable:
            self.summary = event
        else:
            self.has_failed = True

    def for_prompt(self) -> Summary | None:
        if self.summary is None:
            return None
        text, last = self.summary.message.text, self.summary.last
        if not self.names:
            return Summary(text, int(last))
        return Summary(text, self.names.index(last) + 1 if last in self.names else 0)


def before(
    uow: UnitOfWork, task: Task, run_id: RunId | None = None, logged: Iterable[Event] = ()
) -> tuple[tuple[Message, ...], Backlog]:
    """The task's history. `logged` is what the run itself has done, if it is being resumed."""
    if task.brief:
        return task.history, Backlog()
    earlier = uow.runs.conversation(task.session, task.user, MOST_EARLIER_RUNS, run_id) if task.session else []
    backlog = Backlog(tuple(run.id for run in earlier))
    for position, events in enumerate([*(run.events for run in earlier), logged]):
        is_recent = len(earlier) - position <= RUNS_AFTER_A_FAILURE
        for event in events:
            if isinstance(event, HistorySummarised) and (event.is_usable or is_recent):
                backlog.note(event)
    # Handed on from summary to summary, an expired run's text would otherwise outlive it for ever.
    if backlog.summary and uow.runs.state(backlog.summary.first) is None:
        backlog.summary = None
    history = []
    for run in earlier:
        for position, turn in enumerate(run.trajectory.turns):
            history.append(turn)
            backlog.earlier_turns[id(turn)] = EarlierTurn(run=run.id, position=position, role=turn.role)
    return tuple(history), backlog
