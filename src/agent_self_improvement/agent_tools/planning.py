"""`epics` and `tasks`: the agent plans its own work."""

from dataclasses import dataclass
from typing import Any, Literal

from agent_self_improvement.contracts.ids import EpicId, TaskId
from agent_self_improvement.contracts.proposals import AGENT
from agent_self_improvement.contracts.runs import owner_of
from agent_self_improvement.contracts.stored.delegation import Mark
from agent_self_improvement.contracts.tools import RunContext, tool
from agent_self_improvement.delegation.plans import Plans
from agent_self_improvement.delegation.task_board import EpicView, TaskView
from agent_self_improvement.text.formatting import shorten

Verb = Literal["list", "create", "update"]
MAX_LISTED = 50


@dataclass(frozen=True)
class PlanningTools:
    _plans: Plans

    @tool(idempotent=True)
    def epics(
        self,
        action: Verb,
        context: RunContext,
        id: str = "",
        title: str = "",
        status: Mark | None = None,
        max_calls: int | None = None,
        max_usd: float | None = None,
    ) -> object:
        """Keep track of large goals. An epic groups tasks, and its budget and cost cover them all.

        Args:
            id: The epic to update.
        """
        user, budget = owner_of(context), {"max_calls": max_calls, "max_usd": max_usd}
        if action == "list":
            return [_summary(epic) for epic in self._plans.epics(user=user)[-MAX_LISTED:]]
        if action == "update":
            return _summary(self._plans.update(id, user=user, actor=AGENT, title=title or None, mark=status, **budget))
        return _summary(self._plans.add_epic(title, id=EpicId.of(context.call_id), author=AGENT, user=user, **budget))

    @tool(idempotent=True)
    def tasks(
        self,
        action: Verb,
        context: RunContext,
        id: str = "",
        title: str = "",
        description: str = "",
        epic_id: str | None = None,
        depends_on: list[str] | None = None,
        status: Mark | None = None,
        max_calls: int | None = None,
        max_usd: float | None = None,
    ) -> object:
        """Plan work. Give a task's id to spawn_and_await, and its status, result and cost follow from that run.

        Args:
            id: The task to update.
            depends_on: Tasks that must be done first.
        """
        user, plans = owner_of(context), self._plans
        if action == "list":
            return [_summary(task) for task in plans.tasks(epic_id, user=user)[:MAX_LISTED]]
        fields: dict[str, Any] = {"user": user, "max_calls": max_calls, "max_usd": max_usd}
        if action == "update":
            texts = {"title": title or None, "description": description or None}
            return _summary(plans.update(id, actor=AGENT, mark=status, **texts, **fields))
        fields |= {"description": description, "epic_id": epic_id or None, "depends_on": depends_on or ()}
        return _summary(plans.add_task(title, id=TaskId.of(context.call_id), author=AGENT, **fields))


def _summary(view: EpicView | TaskView) -> dict[str, object]:
    fields = view.model_dump(
        mode="json",
        exclude={"mark", "marks", "user", "author", "created_at", "runs", "importance"},
        exclude_defaults=True,
    )
    return fields | ({"result": shorten(fields["result"], 500)} if fields.get("result") else {})
