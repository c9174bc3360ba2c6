"""A case that a job has sent to the workers. The queue carries only its id, so the store holds the rest."""

import time
from collections.abc import Collection, Mapping
from typing import Protocol

from pydantic import Field

from agent_self_improvement.contracts.artifacts import Artifact
from agent_self_improvement.contracts.budget import Usage
from agent_self_improvement.contracts.cases import Case
from agent_self_improvement.contracts.evaluation import Evaluation
from agent_self_improvement.contracts.records import Record


class EvalTask(Record):
    """One case to grade, with a share of the job's budget. The job deletes it once it has read the result."""

    id: str
    job: str
    origin: str | None = None
    sender: str
    """The process that runs the job."""
    setup: str
    """Only a worker whose heartbeat has the same may grade it."""
    version: str
    number: int | None
    case: Case
    cache_scope: str
    memory_revision: int
    max_calls: int
    max_usd: float | None
    created_at: float = Field(default_factory=time.time)
    worker: str | None = None
    """The one worker that may spend the share. It is set before the first call."""
    is_done: bool = False
    spent: Usage = Usage()
    spent_on_user: Usage = Usage()
    evaluation: Evaluation | None = None
    """None if the worker could not finish. The job then grades the case itself."""
    is_over_budget: bool = False
    notes: tuple[str, ...] = ()


class EvalTaskRepository(Protocol):
    def add(self, task: EvalTask, artifacts: Mapping[str, Artifact]) -> None:
        """`artifacts` make up the task's version, which may be a candidate that is stored nowhere else."""

    def get(self, task_id: str) -> EvalTask | None: ...
    def artifacts(self, version: str) -> dict[str, Artifact] | None: ...

    def update(self, task: EvalTask) -> None:
        """Does nothing if the task has been removed."""

    def unfinished(self, setup: str, worker: str) -> list[str]:
        """The ids of those that no other worker has started, the oldest first."""

    def progress(self, job: str) -> dict[str, tuple[str | None, bool]]:
        """For each of the job's tasks, its worker and whether it is done."""

    def remove(self, ids: Collection[str]) -> list[EvalTask]:
        """Returns the tasks as they last were."""

    def drop_before(self, moment: float) -> None: ...
