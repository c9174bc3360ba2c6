"""What the agent keeps in order to share work out: epics, tasks, and the workflows that it drew up."""

from datetime import datetime
from typing import Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt

from agent_self_improvement.contracts.artifacts import NAME_PATTERN, Workflow
from agent_self_improvement.contracts.ids import EpicId, RunId, TaskId
from agent_self_improvement.contracts.records import Record, now

Mark = Literal["open", "done", "cancelled"]
Priority = Literal["high", "learned", "low"]


class WorkItem(Record):
    title: str = Field(min_length=1, max_length=200)
    description: str = Field("", max_length=10_000)
    mark: Mark = "open"
    """What someone said of it. While it is open, its status follows from its runs."""
    max_calls: NonNegativeInt | None = None
    max_usd: NonNegativeFloat | None = None
    user: str | None = None
    author: str
    created_at: datetime = Field(default_factory=now)


class Epic(WorkItem):
    id: EpicId


class PlannedTask(WorkItem):
    id: TaskId
    epic_id: EpicId | None = None
    depends_on: tuple[TaskId, ...] = ()
    priority: Priority = "learned"
    """Only a person sets it."""


class WorkflowDraft(Record):
    """A workflow that the agent made during a run. It is no part of any version, and only that user's runs see it."""

    name: str = Field(pattern=NAME_PATTERN)
    workflow: Workflow
    user: str | None
    run_id: RunId
