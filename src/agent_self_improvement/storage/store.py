"""The unit of work: every repository on one transaction."""

import asyncio
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager, contextmanager
from typing import cast

from sqlalchemy import Connection

from agent_self_improvement.contracts.components.persistence import Result, StoredRow, UnitOfWork
from agent_self_improvement.storage import copying, feed
from agent_self_improvement.storage.database import Database
from agent_self_improvement.storage.groups import Groups
from agent_self_improvement.storage.repositories import records
from agent_self_improvement.storage.repositories.ab_tests import SqlRatings
from agent_self_improvement.storage.repositories.audit import SqlAudit
from agent_self_improvement.storage.repositories.base import Changes
from agent_self_improvement.storage.repositories.cases import SqlCases
from agent_self_improvement.storage.repositories.draws import SqlDraws
from agent_self_improvement.storage.repositories.eval_tasks import SqlEvalTasks
from agent_self_improvement.storage.repositories.forecasts import SqlForecasts
from agent_self_improvement.storage.repositories.images import SqlImages
from agent_self_improvement.storage.repositories.memory import SqlMemory
from agent_self_improvement.storage.repositories.queries import SqlQueries
from agent_self_improvement.storage.repositories.records import SqlCollection
from agent_self_improvement.storage.repositories.results import SqlResults
from agent_self_improvement.storage.repositories.runs import SqlRuns
from agent_self_improvement.storage.repositories.spans import SqlSpans
from agent_self_improvement.storage.repositories.tokens import SqlTokens
from agent_self_improvement.storage.repositories.versions import SqlState, SqlVersions
from agent_self_improvement.storage.repositories.workers import SqlHeartbeats


class _FirstUse:
    """Like `cached_property`, without the lock that all instances share before Python 3.12."""

    def __init__(self, make: Callable[["_SqlUnit"], object]) -> None:
        self._make = make

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, unit: "_SqlUnit", owner: type) -> object:
        setattr(unit, self._name, made := self._make(unit))
        return made


def _on_first_use(make: Callable[["_SqlUnit"], Result]) -> Result:
    return cast(Result, _FirstUse(make))


class _SqlUnit(UnitOfWork):
    """Most transactions use one repository, and making them all would cost more than its query."""

    def __init__(self, connection: Connection, secrets: Collection[str], changed: Changes, has_keys: bool) -> None:
        self.shared: tuple[Connection, Collection[str], Changes] = connection, secrets, changed
        self.has_keys: bool = has_keys

    state = _on_first_use(lambda unit: SqlState(*unit.shared, unit.has_keys))
    versions = _on_first_use(lambda unit: SqlVersions(*unit.shared))
    runs = _on_first_use(lambda unit: SqlRuns(*unit.shared))
    draws = _on_first_use(lambda unit: SqlDraws(*unit.shared))
    spans = _on_first_use(lambda unit: SqlSpans(*unit.shared))
    insights = _on_first_use(lambda unit: SqlCollection(*unit.shared, records.INSIGHTS))
    readings = _on_first_use(lambda unit: SqlCollection(*unit.shared, records.READINGS))
    questions = _on_first_use(lambda unit: SqlCollection(*unit.shared, records.QUESTIONS))
    forecasts = _on_first_use(lambda unit: SqlForecasts(*unit.shared))
    gauges = _on_first_use(lambda unit: SqlCollection(*unit.shared, records.GAUGES))
    cycles = _on_first_use(lambda unit: SqlCollection(*unit.shared, records.CYCLES))
    memory = _on_first_use(lambda unit: SqlMemory(*unit.shared))
    bookmarks = _on_first_use(lambda unit: SqlCollection(*unit.shared, records.BOOKMARKS))
    epics = _on_first_use(lambda unit: SqlCollection(*unit.shared, records.EPICS))
    tasks = _on_first_use(lambda unit: SqlCollection(*unit.shared, records.TASKS))
    drafts = _on_first_use(lambda unit: SqlCollection(*unit.shared, records.DRAFTS))
    cases = _on_first_use(lambda unit: SqlCases(*unit.shared))
    images = _on_first_use(lambda unit: SqlImages(*unit.shared))
    results = _on_first_use(lambda unit: SqlResults(*unit.shared))
    proposals = _on_first_use(lambda unit: SqlCollection(*unit.shared, records.PROPOSALS))
    looks = _on_first_use(lambda unit: SqlCollection(*unit.shared, records.LOOKS))
    live_tests = _on_first_use(lambda unit: SqlCollection(*unit.shared, records.LIVE_TESTS))
    ratings = _on_first_use(lambda unit: SqlRatings(*unit.shared))
    audit = _on_first_use(lambda unit: SqlAudit(*unit.shared, unit.has_keys))
    tokens = _on_first_use(lambda unit: SqlTokens(*unit.shared))
    heartbeats = _on_first_use(lambda unit: SqlHeartbeats(*unit.shared))
    jobs = _on_first_use(lambda unit: SqlCollection(*unit.shared, records.JOBS))
    eval_tasks = _on_first_use(lambda unit: SqlEvalTasks(*unit.shared))
    queries = _on_first_use(lambda unit: SqlQueries(*unit.shared))


class SqlStore:
    def __init__(self, database: Database, secrets: Collection[str]) -> None:
        self._database = database
        self._secrets = secrets
        self._reads = Groups(lambda keys: self._unit(write=False), database.readers)
        self._writes = Groups(lambda keys: self._unit(write=True, keys=keys), database.writers)

    def read(self) -> AbstractContextManager[UnitOfWork]:
        return self._unit(write=False)

    def write(self) -> AbstractContextManager[UnitOfWork]:
        return self._unit(write=True)

    async def read_async(self, work: Callable[[UnitOfWork], Result]) -> Result:
        if self._database.readers:
            return await asyncio.wrap_future(self._reads.submit(work))
        with self.read() as uow:
            return work(uow)

    def start_write(self, work: Callable[[UnitOfWork], Result], keys: Collection[str] = ()) -> Future[Result]:
        return self._writes.submit(work, keys if self._database.writers > 1 else ())

    def compact(self) -> None:
        self._database.compact()

    def reclaim(self) -> None:
        self._database.reclaim()

    def dump(self) -> Iterator[StoredRow]:
        with self._database.transaction(write=False) as connection:
            yield from copying.dump(connection)

    def restore(self, rows: Iterable[StoredRow]) -> dict[str, int]:
        with self._database.transaction(write=True) as connection:
            counts = copying.restore(connection, rows)
            self._database.note_restored(connection)
        return counts

    def close(self) -> None:
        self._database.close()

    @contextmanager
    def _unit(self, *, write: bool, keys: Collection[str] = ()) -> Iterator[UnitOfWork]:
        with self._database.transaction(write=write, keys=keys) as connection:
            changed: Changes = {}
            yield _SqlUnit(connection, self._secrets, changed, bool(keys))
            if changed:
                feed.publish(connection, changed)
