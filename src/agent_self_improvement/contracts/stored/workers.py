"""Workers, and the cases that a job puts out to them."""

import time
from collections.abc import Collection, Mapping
from typing import Protocol

from pydantic import Field

from agent_self_improvement.contracts.artifacts import Artifact
from agent_self_improvement.contracts.budget import Usage
from agent_self_improvement.contracts.cases import Case
from agent_self_improvement.contracts.evaluation import Evaluation
from agent_self_improvement.contracts.records import Record

SILENT_SECONDS = 20
"""A worker that has not been heard from for this long counts as dead."""


class Heartbeat(Record):
    worker: str
    slots: int
    """How many cases it takes at once. A worker that is stopping takes none."""
    setup: str
    """Stands for its settings and the user's code. Only a job with the same gives it cases."""
    at: float = Field(default_factory=time.time)


class Errand(Record):
    """One case for any worker to grade, with a share of the job's budget. It lasts until the job has the result."""

    id: str
    job: str
    setup: str
    version: str
    number: int | None
    case: Case
    cache_scope: str
    memory_revision: int
    max_calls: int
    max_usd: float | None
    posted_at: float = Field(default_factory=time.time)
    worker: str | None = None
    is_done: bool = False
    spent: Usage = Usage()
    evaluation: Evaluation | None = None
    """None when the worker could not finish it, and the job must see to it itself."""
    ran_short: bool = False
    notes: tuple[str, ...] = ()


class CrewRepository(Protocol):
    def beat(self, heartbeat: Heartbeat) -> None: ...

    def leave(self, worker: str) -> None: ...

    def heard_since(self, moment: float) -> list[Heartbeat]: ...

    def post(self, errand: Errand, artifacts: Mapping[str, Artifact]) -> None:
        """`artifacts` are those of its version, which may be a candidate that is stored nowhere else."""

    def update(self, errand: Errand) -> None:
        """Does nothing once it has been taken back."""

    def open(self, worker: str, setup: str, in_hand: Collection[str], limit: int) -> list[Errand]:
        """Those that this worker could take, the oldest first. One may be its own, if it never heard that it had it."""

    def progress(self, job: str) -> dict[str, tuple[str | None, bool]]:
        """For each of the job's errands, its worker and whether it is done."""

    def take_back(self, ids: Collection[str]) -> list[Errand]: ...

    def artifacts(self, version: str) -> dict[str, Artifact] | None: ...

    def drop_before(self, moment: float) -> None:
        """Forgets older heartbeats and errands."""
