"""`spawn_and_await`: runs sub-agents. The kernel limits them to their parent's permissions and budget."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field, PositiveInt, model_validator

from agent_self_improvement.contracts.artifacts import PLAIN_AGENT
from agent_self_improvement.contracts.errors import InputError, unknown
from agent_self_improvement.contracts.records import Record
from agent_self_improvement.contracts.runs import Assignment, Run, owner_of
from agent_self_improvement.contracts.stored.delegation import Epic, PlannedTask
from agent_self_improvement.contracts.tools import RunContext, ToolDenied, tool
from agent_self_improvement.delegation.plans import Plans
from agent_self_improvement.delegation.task_board import RemainingBudget, TaskBoard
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
        budgets = (
            _task_budgets(self._plans.board(owner_of(context)), [*filter(None, task_ids)], context)
            if any(task_ids)
            else {}
        )
        assignments = []
        for child, task_id in zip(children, task_ids, strict=True):
            if child.workflow and child.workflow not in stored:
                raise unknown("workflow", child.workflow, stored)
            remaining = budgets.get(task_id or "", RemainingBudget())
            calls = min(remaining.calls, child.max_calls or math.inf)
            assignments.append(
                Assignment(
                    input=child.input,
                    workflow=stored[child.workflow] if child.workflow else PLAIN_AGENT,
                    workflow_name=child.workflow,
                    tools=context.permissions if child.tools is None else frozenset(child.tools),
                    max_calls=int(calls) if calls < math.inf else None,
                    max_usd=remaining.usd if remaining.usd < math.inf else None,
                    task_id=task_id,
                )
            )
        return assignments


def _task_budgets(board: TaskBoard, task_ids: Sequence[str], context: RunContext) -> dict[str, RemainingBudget]:
    """Tasks that start together split their epic's remaining budget equally, so they cannot exceed it."""
    tasks = [board.task(task_id) for task_id in task_ids]
    task_count = Counter(task.epic_id for task in tasks)
    budgets: dict[str, RemainingBudget] = {}
    for task in tasks:
        if task.status not in ("ready", "failed") or task.id in budgets:
            waits = f" It waits for: {', '.join(task.depends_on)}." if task.status == "blocked" else ""
            raise InputError(
                f"{task.id} is {'given twice' if task.id in budgets else task.status}, so it cannot start.{waits}"
            )
        own = _share(board, board.tasks[task.id], 1, context)
        shared = (
            _share(board, board.epics[task.epic_id], task_count[task.epic_id], context)
            if task.epic_id
            else RemainingBudget()
        )
        budgets[task.id] = RemainingBudget(min(own.calls, shared.calls), min(own.usd, shared.usd))
    return budgets


def _share(board: TaskBoard, item: Epic | PlannedTask, task_count: int, context: RunContext) -> RemainingBudget:
    if any(run.id == context.run_id for run in board.runs_under(item)):
        return RemainingBudget()  # The parent's own budget came out of this one.
    remaining = board.remaining(item)
    if remaining.calls < task_count or remaining.usd <= 0:
        raise ToolDenied(
            "budget", f"The budget of {item.id} is spent, or too small to share. The operator can raise it."
        )
    return RemainingBudget(remaining.calls / task_count, remaining.usd / task_count)


def _report(run: Run, context: RunContext) -> dict[str, object]:
    """An experiment omits the run's id, which is random and would make later model calls miss the cache."""
    ending = {"error": run.error} if run.error else {"output": run.output}
    return {
        **({} if context.in_experiment else {"run_id": run.id}),
        "status": run.status,
        **ending,
        **({"cut_short": True} if run.cut_short else {}),
        "calls": run.usage.calls,
    }
