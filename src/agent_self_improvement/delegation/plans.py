"""Making and changing epics and tasks."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from agent_self_improvement.contracts.components.persistence import Store, UnitOfWork
from agent_self_improvement.contracts.errors import Conflict, InputError
from agent_self_improvement.contracts.ids import EpicId, TaskId
from agent_self_improvement.contracts.proposals import AGENT, OPERATOR
from agent_self_improvement.contracts.records import explain
from agent_self_improvement.contracts.runs import ENDED
from agent_self_improvement.contracts.stored.delegation import Epic, PlannedTask
from agent_self_improvement.contracts.tools import ToolDenied
from agent_self_improvement.delegation.priorities import by_priority
from agent_self_improvement.delegation.task_board import EpicView, TaskBoard, TaskView
from agent_self_improvement.runtime.durability import run_control
from agent_self_improvement.runtime.durability.leases import state_of
from agent_self_improvement.storage import audit

CHANGEABLE = ("title", "description", "mark", "max_calls", "max_usd", "priority")


@dataclass(frozen=True)
class Plans:
    """Each epic and task belongs to one user. Those with none are the operator's."""

    _store: Store

    def epics(self, *, user: str | None = None) -> Sequence[EpicView]:
        """Lists the epics.

        Args:
            user: List this end user's instead of the operator's.
        """
        board = self.board(user)
        return [board.epic(each) for each in board.epics]

    def tasks(self, epic_id: str | None = None, *, user: str | None = None) -> Sequence[TaskView]:
        """Lists the tasks, highest priority first and finished ones last.

        Args:
            epic_id: List only this epic's tasks.
            user: List this end user's instead of the operator's.
        """
        with self._store.read() as uow:
            board = TaskBoard.load(uow, user)
            wanted = epic_id and board.epic(epic_id).id
            return [task for task in by_priority(uow, board, user) if not wanted or task.epic_id == wanted]

    def owners(self) -> dict[str, int]:
        """Counts the tasks of each end user who has any. Whoever got one last comes last."""
        with self._store.read() as uow:
            return uow.tasks.counts("user")

    def board(self, user: str | None) -> TaskBoard:
        with self._store.read() as uow:
            return TaskBoard.load(uow, user)

    def add_epic(self, title: str, **fields: Any) -> EpicView:
        """Adds an epic, which groups tasks under one budget.

        Args:
            title: A short title.
            **fields: Any of `description`, `max_calls`, `max_usd` and `user`.
        """
        with _as_input_error(), self._store.write() as uow:
            epic = Epic(**{"id": EpicId.random(), "author": OPERATOR, "title": title, **fields})
            return _save(uow, epic, "created").epic(epic.id)

    def add_task(self, title: str, **fields: Any) -> TaskView:
        """Adds a task.

        Args:
            title: A short title.
            **fields: Any of an epic's, and `epic_id`, `depends_on` and `priority`.
        """
        with _as_input_error(), self._store.write() as uow:
            task = PlannedTask(**{"id": TaskId.random(), "author": OPERATOR, "title": title, **fields})
            board = TaskBoard.load(uow, task.user)
            epic, _ = task.epic_id and board.epic(task.epic_id), [board.task(other) for other in task.depends_on]
            if epic and epic.mark != "open" and task.id not in board.tasks:
                raise Conflict(f"The epic {epic.title!r} is {epic.mark}. Reopen it first, or choose another.")
            return _save(uow, task, "created").task(task.id)

    def update(
        self, item_id: str, *, user: str | None = None, actor: str = OPERATOR, **fields: Any
    ) -> EpicView | TaskView:
        """Changes an epic or a task. Marking it done or cancelled also cancels its runs.

        Args:
            item_id: The id of the epic or task.
            user: The end user who owns it.
            actor: Who makes the change. The agent may not change a budget.
            **fields: Any of `title`, `description`, `mark` (the status), `priority`, `max_calls` and `max_usd`.
        """
        changes = {name: value for name, value in fields.items() if value is not None}
        if not changes or changes.keys() - set(CHANGEABLE):
            raise InputError("Give a new title, description, status or budget.")
        with _as_input_error(), self._store.write() as uow:
            board, is_epic = TaskBoard.load(uow, user), item_id.startswith(EpicId.prefix)
            seen = board.epic(item_id) if is_epic else board.task(item_id)
            old = board.epics[item_id] if is_epic else board.tasks[item_id]
            if actor == AGENT and (changes.keys() & {"max_calls", "max_usd"} or old.mark == "cancelled"):
                raise ToolDenied("budget", "Only the operator can change a budget, or reopen what was cancelled.")
            if is_epic and "priority" in changes:
                raise InputError("An epic has no priority. Give one to its tasks.")
            new = old.model_validate({**dict(old), **changes})
            if new.mark not in (old.mark, seen.status, *seen.marks):
                fix = "Reopen it first" if seen.marks else "Add a new one, or reopen its epic if that is closed"
                raise Conflict(f"{seen.title!r} is {seen.status} already. {fix}.")
            # The agent may say that it is done from within the very run that does the work.
            ends_runs = new.mark == "cancelled" or (new.mark == "done" != old.mark and actor != AGENT)
            for run in board.runs_under(old) if ends_runs else ():
                if state_of(uow, run.id).status not in ENDED:
                    run_control.cancel(uow, run.id, actor)
            board = _save(uow, new, "updated", actor)
            return board.epic(item_id) if is_epic else board.task(item_id)


def _save(uow: UnitOfWork, item: Epic | PlannedTask, verb: str, actor: str | None = None) -> TaskBoard:
    if isinstance(item, Epic):
        uow.epics.save(item)
    else:
        uow.tasks.save(item)
    audit.record(uow, actor or item.author, f"{item.id.prefix}.{verb}", item.id)
    return TaskBoard.load(uow, item.user)


@contextmanager
def _as_input_error() -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        raise InputError(f"{explain(error)}.") from None
