"""The store: repositories behind one unit of work."""

from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from agent_self_improvement.contracts.components.repositories import (
    AuditRepository,
    CaseRepository,
    DrawRepository,
    ImageRepository,
    ProposalRepository,
    RecordCollection,
    ResultRepository,
    RunRepository,
    StateRepository,
    VersionRepository,
)
from agent_self_improvement.contracts.experiments import Look
from agent_self_improvement.contracts.stored.ab_tests import LiveTest, RatingRepository
from agent_self_improvement.contracts.stored.breakers import Gauge
from agent_self_improvement.contracts.stored.confidence import ForecastRepository
from agent_self_improvement.contracts.stored.consolidation import Bookmark
from agent_self_improvement.contracts.stored.cycles import Cycle
from agent_self_improvement.contracts.stored.delegation import Epic, PlannedTask, WorkflowDraft
from agent_self_improvement.contracts.stored.eval_tasks import EvalTaskRepository
from agent_self_improvement.contracts.stored.insights import Insight, Reading
from agent_self_improvement.contracts.stored.jobs import JobRecord
from agent_self_improvement.contracts.stored.memory import MemoryRepository
from agent_self_improvement.contracts.stored.queries import QueryRepository
from agent_self_improvement.contracts.stored.questions import Question
from agent_self_improvement.contracts.stored.spans import SpanRepository
from agent_self_improvement.contracts.stored.tokens import TokenRepository
from agent_self_improvement.contracts.stored.workers import HeartbeatRepository

Result = TypeVar("Result")

IN_MEMORY = "sqlite://"
FORMAT_ROW = "format"
StoredRow = tuple[str, dict[str, Any]]
"""The name of a table, and one of its rows as plain JSON."""


@dataclass(eq=False, kw_only=True)
class UnitOfWork:
    """Every repository, on one transaction."""

    state: StateRepository
    versions: VersionRepository
    runs: RunRepository
    draws: DrawRepository
    spans: SpanRepository
    insights: RecordCollection[Insight]
    """By `id`. Each save is published to the change feed."""
    readings: RecordCollection[Reading]
    """By `run_id`. A reading is deleted with its run."""
    questions: RecordCollection[Question]
    """By `id`. Filters: `run_id`, `root`, `status`. Each save is published to the change feed."""
    forecasts: ForecastRepository
    gauges: RecordCollection[Gauge]
    """By `name`."""
    cycles: RecordCollection[Cycle]
    """By `id`."""
    memory: MemoryRepository
    bookmarks: RecordCollection[Bookmark]
    """By `run_id`. A bookmark is deleted with its run."""
    epics: RecordCollection[Epic]
    """By `id`. Filter: `user`."""
    tasks: RecordCollection[PlannedTask]
    """By `id`. Filter: `user`."""
    drafts: RecordCollection[WorkflowDraft]
    """By `digest(user, name)`. Filter: `user`."""
    cases: CaseRepository
    images: ImageRepository
    results: ResultRepository
    proposals: ProposalRepository
    looks: RecordCollection[Look]
    """By `experiment_id`. Filter: `generation`."""
    live_tests: RecordCollection[LiveTest]
    """By `id`. Filters: `kind`, `candidate`."""
    ratings: RatingRepository
    audit: AuditRepository
    tokens: TokenRepository
    heartbeats: HeartbeatRepository
    jobs: RecordCollection[JobRecord]
    """By `id`. Filter: `status`."""
    eval_tasks: EvalTaskRepository
    queries: QueryRepository


class Store(Protocol):
    def read(self) -> AbstractContextManager[UnitOfWork]:
        """A consistent snapshot."""

    def write(self) -> AbstractContextManager[UnitOfWork]:
        """Commits when the block ends, and rolls back when it raises. Writers take turns, across processes."""

    async def read_async(self, work: Callable[[UnitOfWork], Result]) -> Result:
        """As `read`, without making the event loop wait for the database."""

    def start_write(self, work: Callable[[UnitOfWork], Result], keys: Collection[str] = ()) -> Future[Result]:
        """As `write`, without holding other work up. The future ends once it is durable, and cannot be cancelled.

        Concurrent writes share a commit. `work` may be rolled back and run again, so it must change only the store.

        Args:
            work: Makes the changes.
            keys: Names for all that it changes, such as a run's id. Writes with no key in common may then overlap.
                A write with no keys overlaps with none, and nor does one that adds to the audit log.
        """

    def compact(self) -> None:
        """Clears away what is left of deleted rows, and the copies that were made before migrations."""

    def reclaim(self) -> None:
        """Gives the space of deleted rows back, without holding other processes up for long."""

    def dump(self) -> Iterator[StoredRow]:
        """Every row of one snapshot. The first is `FORMAT_ROW`."""

    def restore(self, rows: Iterable[StoredRow]) -> dict[str, int]:
        """Takes a whole dump, checks that it reads back the same, and gives each table's count. It is all or nothing.

        Raises Conflict if this store holds any work.
        """

    def close(self) -> None: ...


class SchemaManager(Protocol):
    def create_schema(self) -> None:
        """Creates or migrates. Raises StoreError for a store from a newer release."""

    def has_table(self, name: str) -> bool: ...
