"""One collection class for the tables that hold a record under a key, and the layout of each such table."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cache
from typing import Any, Generic

from sqlalchemy import Column, Select, Table, bindparam, func, select

from agent_self_improvement.contracts.components.repositories import FieldValue
from agent_self_improvement.contracts.experiments import Look
from agent_self_improvement.contracts.proposals import Proposal
from agent_self_improvement.contracts.records import digest
from agent_self_improvement.contracts.stored.ab_tests import LiveTest
from agent_self_improvement.contracts.stored.breakers import Gauge
from agent_self_improvement.contracts.stored.consolidation import Bookmark
from agent_self_improvement.contracts.stored.cycles import Cycle
from agent_self_improvement.contracts.stored.delegation import Epic, PlannedTask, WorkflowDraft
from agent_self_improvement.contracts.stored.insights import Insight, Reading
from agent_self_improvement.contracts.stored.jobs import JobRecord
from agent_self_improvement.contracts.stored.questions import Question
from agent_self_improvement.storage import tables
from agent_self_improvement.storage.prepared import Prepared
from agent_self_improvement.storage.repositories.base import Repository, Stored, batches


class Layout(Generic[Stored]):
    """How a record maps to its table.

    `columns` maps each field that can be filtered by to the column that holds a copy of it. With `feed_kind`, each save
    is published to the change feed.
    """

    def __init__(
        self, kind: type[Stored], table: Table, key: Callable[[Stored], str], /, feed_kind: str = "", **columns: str
    ) -> None:
        self.kind, self.table, self.key, self.feed_kind = kind, table, key, feed_kind
        self.columns: dict[str, Column[Any]] = {field: table.c[name] for field, name in columns.items()}
        self.by_key = Prepared(select(table.c.body).where(table.c.id == bindparam("key")))


BOOKMARKS = Layout(Bookmark, tables.bookmarks, lambda bookmark: bookmark.run_id)
CYCLES = Layout(Cycle, tables.cycles, lambda cycle: cycle.id, feed_kind="cycle")
DRAFTS = Layout(WorkflowDraft, tables.drafts, lambda draft: digest(draft.user, draft.name), user="user_id")
EPICS = Layout(Epic, tables.epics, lambda epic: epic.id, user="user_id")
GAUGES = Layout(Gauge, tables.gauges, lambda gauge: gauge.name)
INSIGHTS = Layout(Insight, tables.insights, lambda insight: insight.id, feed_kind="insight")
JOBS = Layout(JobRecord, tables.jobs, lambda job: job.id, status="status")
LIVE_TESTS = Layout(LiveTest, tables.live_tests, lambda test: test.id, kind="kind", candidate="candidate_id")
LOOKS = Layout(Look, tables.looks, lambda look: look.experiment_id, generation="generation")
PROPOSALS = Layout(Proposal, tables.proposals, lambda proposal: proposal.id)
QUESTIONS = Layout(
    Question, tables.questions, lambda it: it.id, feed_kind="question", run_id="run_id", root="root_id", status="status"
)
READINGS = Layout(Reading, tables.readings, lambda reading: reading.run_id)
TASKS = Layout(PlannedTask, tables.tasks, lambda task: task.id, user="user_id")


@cache
def _all_with(layout: Layout[Any], *fields: str) -> Prepared:
    conditions = (layout.columns[field] == bindparam(field) for field in fields)
    return Prepared(select(layout.table.c.body).where(*conditions).order_by(layout.table.c.get("sequence")))


@dataclass
class SqlCollection(Repository, Generic[Stored]):
    layout: Layout[Stored]

    def save(self, record: Stored) -> None:
        key = self.layout.key(record)
        row = {column.name: getattr(record, field) for field, column in self.layout.columns.items()}
        self._upsert(self.layout.table, key, **row, body=self._dump(record))
        if self.layout.feed_kind:
            self._note(self.layout.feed_kind, key)

    def get(self, key: str) -> Stored | None:
        return self._one(self.layout.kind, self.layout.by_key, key=key)

    def remove(self, key: str) -> None:
        self._delete_from(self.layout.table, self.layout.table.c.id == key)

    def remove_where(self, field: str, value: FieldValue) -> int:
        return self._delete_from(self.layout.table, self.layout.columns[field] == value)

    def all(self, **where: FieldValue) -> list[Stored]:
        if None in where.values():  # It needs IS NULL.
            return self._many(self.layout.kind, self._select(where).order_by(self.layout.table.c.get("sequence")))
        return self._many(self.layout.kind, _all_with(self.layout, *where), **where)

    def latest(self, limit: int, **where: FieldValue) -> list[Stored]:
        query = self._select(where).order_by(self.layout.table.c.sequence.desc())
        return self._many(self.layout.kind, query.limit(limit))

    def last(self, **where: FieldValue) -> Stored | None:
        return next(iter(self.latest(1, **where)), None)

    def existing(self, field: str, values: Collection[str]) -> set[str]:
        column = self.layout.columns[field]
        queries = (select(column).where(column.in_(batch)) for batch in batches(values))
        return {found for query in queries for found in self.connection.scalars(query)}

    def counts(self, field: str) -> dict[str, int]:
        column, newest = self.layout.columns[field], func.max(self.layout.table.c.sequence)
        query = select(column, func.count()).where(column.is_not(None)).group_by(column).order_by(newest)
        return dict(self.connection.execute(query).all())

    def _select(self, where: dict[str, FieldValue]) -> Select[Any]:
        conditions = (self.layout.columns[field] == value for field, value in where.items())
        return select(self.layout.table.c.body).where(*conditions)
