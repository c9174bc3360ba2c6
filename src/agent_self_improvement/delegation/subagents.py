"""`spawn_and_await`: hands work to children. The kernel holds them to their parent's permissions and budget."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field, PositiveInt, model_validator

from agent_self_improvement.contracts.artifacts import PLAIN_AGENT
from agent_self_improvement.contracts.errors import InputError, unknown
from agent_self_improvement.contracts.owners import owner_of
from agent_self_improvement.contracts.records import Record
from agent_self_improvement.contracts.runs import Assignment, Run
from agent_self_improvement.contracts.stored.delegation import Epic, PlannedTask
from agent_self_improvement.contracts.tools import RunContext, ToolDenied, tool
from agent_self_improvement.delegation.plans import Plans
from agent_self_improvement.delegation.task_board import Room, TaskBoard
from agent_self_improvement.delegation.workflow_library import WorkflowLibrary


class Child(Record):
    input: str = Field(min_length=1, description="Its whole task. It sees nothing of your conversation.")
    workflow: str | None = Field(None, description="A stored workflow. With none, it is a plain agent like you.")
    tools: list[str] | None = Field(None, description="Some of your tools. With none, it gets them all.")
    task_id: str | None = None
    max_calls: PositiveInt | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_its_input_alone(cls, given: object) -> object:
        return {"input": given} if isinstance(given, str) else given


@dataclass(frozen=True)
class Delegation:
    _library: WorkflowLibrary
    _plans: Plans

    # In an experiment the children are experiments too, so their own side effects are held back.
    @tool(read_only=True)
    async def spawn_and_await(
        self, children: Annotated[list[Child], Field(min_length=1)], context: RunContext
    ) -> list[dict[str, object]]:
        """Run child agents side by side, and get their outputs. What they spend comes out of your budget."""
        if not context.host.has_spawned:
            context.host.spawn(self._assign(children, context))
        return [_report(run, context) for run in await context.host.join()]

    def _assign(self, children: Sequence[Child], context: RunContext) -> list[Assignment]:
        stored = self._library.visible(context)
        task_ids = [None if context.in_experiment else child.task_id for child in children]
        rooms = (
            _rooms(self._plans.board(owner_of(context)), [*filter(None, task_ids)], context) if any(task_ids) else {}
        )
        assignments = []
        for child, task_id in zip(children, task_ids, strict=True):
            if child.workflow and child.workflow not in stored:
                raise unknown("workflow", child.workflow, stored)
            room = rooms.get(task_id or "", Room())
            calls = min(room.calls, child.max_calls or math.inf)
            assignments.append(
                Assignment(
                    input=child.input,
                    workflow=stored[child.workflow] if child.workflow else PLAIN_AGENT,
                    workflow_name=child.workflow,
                    tools=context.permissions if child.tools is None else frozenset(child.tools),
                    max_calls=int(calls) if calls < math.inf else None,
                    max_usd=room.usd if room.usd < math.inf else None,
                    task_id=task_id,
                )
            )
        return assignments


def _rooms(board: TaskBoard, task_ids: Sequence[str], context: RunContext) -> dict[str, Room]:
    """Tasks that start together share what is left of their epic equally, so between them they cannot pass it."""
    tasks = [board.task(task_id) for task_id in task_ids]
    sharers = Counter(task.epic_id for task in tasks)
    rooms: dict[str, Room] = {}
    for task in tasks:
        if task.status not in ("ready", "failed") or task.id in rooms:
            waits = f" It waits for: {', '.join(task.depends_on)}." * (task.status == "blocked")
            raise InputError(
                f"{task.id} is {'given twice' if task.id in rooms else task.status}, so it cannot start.{waits}"
            )
        own = _share(board, board.tasks[task.id], 1, context)
        shared = _share(board, board.epics[task.epic_id], sharers[task.epic_id], context) if task.epic_id else Room()
        rooms[task.id] = Room(min(own.calls, shared.calls), min(own.usd, shared.usd))
    return rooms


def _share(board: TaskBoard, item: Epic | PlannedTask, sharers: int, context: RunContext) -> Room:
    if any(run.id == context.run_id for run in board.runs_under(item)):
        return Room()  # The parent's own budget came out of this one.
    room = board.room(item)
    if room.calls < sharers or room.usd <= 0:
        raise ToolDenied(
            "budget", f"The budget of {item.id} is spent, or too small to share. The operator can raise it."
        )
    return Room(room.calls / sharers, room.usd / sharers)


def _report(run: Run, context: RunContext) -> dict[str, object]:
    """An id is random, and would keep an experiment's later calls out of the cache."""
    ending = {"error": run.error} if run.error else {"output": run.output}
    return {
        **({} if context.in_experiment else {"run_id": run.id}),
        "status": run.status,
        **ending,
        **({"cut_short": True} if run.cut_short else {}),
        "calls": run.usage.calls,
    }
