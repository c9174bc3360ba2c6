"""Epics and tasks. Status and cost are derived from their runs, so a crash or a cancel cannot leave them wrong."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from agent_self_improvement.contracts.budget import Usage
from agent_self_improvement.contracts.components.persistence import UnitOfWork
from agent_self_improvement.contracts.errors import unknown
from agent_self_improvement.contracts.ids import RunId
from agent_self_improvement.contracts.runs import ENDED, Run, RunStatus
from agent_self_improvement.contracts.stored.delegation import Epic, Mark, PlannedTask, WorkItem
from agent_self_improvement.runtime.durability.leases import state_of

TaskStatus = Literal["blocked", "ready", "running", "waiting", "paused", "failed", "done", "cancelled"]
EpicStatus = Literal["open", "running", "waiting", "paused", "done", "cancelled"]

FINISHED = ("done", "cancelled")
_BY_LAST_RUN: dict[RunStatus, TaskStatus] = {
    "queued": "running",
    "running": "running",
    "waiting": "waiting",
    "paused": "paused",
    "failed": "failed",
}


class TaskView(PlannedTask):
    status: TaskStatus
    usage: Usage
    runs: tuple[RunId, ...]
    result: str | None
    marks: tuple[Mark, ...]
    """The marks that it can be given now."""
    importance: float = 0
    why: str = ""
    """The reasons for its place in a list by priority."""


class EpicView(Epic):
    status: EpicStatus
    marks: tuple[Mark, ...]
    """The marks that it can be given now."""
    usage: Usage
    tasks: dict[TaskStatus, int]


@dataclass(frozen=True)
class RemainingBudget:
    calls: float = math.inf
    usd: float = math.inf


@dataclass(frozen=True)
class TaskBoard:
    """One user's epics and tasks, as they stand."""

    epics: dict[str, Epic]
    tasks: dict[str, PlannedTask]
    runs: dict[str, list[Run]]

    @classmethod
    def load(cls, uow: UnitOfWork, user: str | None) -> "TaskBoard":
        tasks, runs = uow.tasks.all(user=user), defaultdict(list)
        for run in uow.runs.of_tasks([task.id for task in tasks]):
            is_held_up = run.status not in ENDED and state_of(uow, run.root or run.id).status == "paused"
            shown = run.model_copy(update={"status": "paused"}) if is_held_up else run  # Only a root is marked so.
            runs[str(run.assignment and run.assignment.task_id)].append(shown)
        return cls({epic.id: epic for epic in uow.epics.all(user=user)}, {task.id: task for task in tasks}, runs)

    def task(self, task_id: str) -> TaskView:
        if task_id not in self.tasks:
            raise unknown("task", task_id, [*self.tasks][-20:])
        task, runs = self.tasks[task_id], self.runs[task_id]
        return TaskView(
            **dict(task),
            marks=_marks(self._statuses[task_id], self._derived(task)),
            status=self._statuses[task_id],
            usage=_usage(runs),
            runs=tuple(run.id for run in runs),
            result=(runs[-1].error or runs[-1].output) if runs else None,
        )

    def epic(self, epic_id: str) -> EpicView:
        if epic_id not in self.epics:
            raise unknown("epic", epic_id, [*self.epics][-20:])
        epic = self.epics[epic_id]
        statuses = [self._statuses[task.id] for task in self.tasks.values() if task.epic_id == epic_id]
        is_done = "done" in statuses and {*statuses} <= {"done", "cancelled"}
        busy: tuple[EpicStatus, ...] = "running", "waiting", "paused"
        derived: EpicStatus = "done" if is_done else next((each for each in busy if each in statuses), "open")
        is_marked = epic.mark != "open"
        return EpicView(
            **dict(epic),
            status=epic.mark if is_marked else derived,
            marks=("open",) if is_marked else _marks(derived, derived),
            usage=_usage(self.runs_under(epic)),
            tasks={status: statuses.count(status) for status in statuses},
        )

    def runs_under(self, item: Epic | PlannedTask) -> list[Run]:
        return [run for task in self.tasks.values() if item.id in (task.id, task.epic_id) for run in self.runs[task.id]]

    def remaining(self, item: Epic | PlannedTask) -> RemainingBudget:
        """The item's unspent budget. A run that has not ended reserves all that it was given."""
        runs = _outermost(self.runs_under(item))
        held = [run.assignment for run in runs if run.status not in ENDED and run.assignment]
        spent = _usage([run for run in runs if run.status in ENDED])
        calls = spent.calls + sum(each.max_calls or 0 for each in held)
        usd = (spent.usd or 0) + sum(each.max_usd or 0 for each in held)
        return RemainingBudget(_limit(item, "max_calls") - calls, _limit(item, "max_usd") - usd)

    @cached_property
    def _statuses(self) -> dict[str, TaskStatus]:
        """A task can depend only on older ones, so one pass in order is enough, and there is no cycle."""
        statuses: dict[str, TaskStatus] = {}
        for task in self.tasks.values():
            is_blocked = any(statuses[other] != "done" for other in task.depends_on)
            own = self._derived(task) if task.mark == "open" else task.mark
            statuses[task.id] = own or ("blocked" if is_blocked else "ready")
        return statuses

    def _derived(self, task: PlannedTask) -> TaskStatus | None:
        """Its status but for its own mark. One that is not done takes the mark of its epic."""
        last = self.runs[task.id][-1].status if self.runs[task.id] else None
        if last == "completed":
            return "done"
        if task.epic_id and (mark := self.epics[task.epic_id].mark) != "open":
            return mark
        return _BY_LAST_RUN.get(last) if last else None


def _marks(status: str, unmarked: str | None) -> tuple[Mark, ...]:
    """What is finished can only be reopened, and only if a mark is all that finished it."""
    return ("done", "cancelled") if status not in FINISHED else () if unmarked in FINISHED else ("open",)


def _limit(item: WorkItem, name: str) -> float:
    return math.inf if (limit := getattr(item, name)) is None else float(limit)


def _outermost(runs: Sequence[Run]) -> list[Run]:
    """Drops child runs, whose usage is already counted in their parent's."""
    ids = {run.id for run in runs}
    return [run for run in runs if run.parent not in ids]


def _usage(runs: Sequence[Run]) -> Usage:
    return sum((run.usage for run in _outermost(runs)), Usage())
