"""The unit of work: every repository on one transaction."""

import asyncio
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager, contextmanager

from sqlalchemy import Connection

from agent_self_improvement.contracts.persistence import Result, StoredRow, UnitOfWork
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


def _unit_of_work(connection: Connection, secrets: Collection[str], changed: Changes, has_keys: bool) -> UnitOfWork:
    shared = connection, secrets, changed
    return UnitOfWork(
        state=SqlState(*shared, has_keys),
        versions=SqlVersions(*shared),
        runs=SqlRuns(*shared),
        draws=SqlDraws(*shared),
        spans=SqlSpans(*shared),
        insights=SqlCollection(*shared, records.INSIGHTS),
        readings=SqlCollection(*shared, records.READINGS),
        questions=SqlCollection(*shared, records.QUESTIONS),
        forecasts=SqlForecasts(*shared),
        gauges=SqlCollection(*shared, records.GAUGES),
        cycles=SqlCollection(*shared, records.CYCLES),
        memory=SqlMemory(*shared),
        bookmarks=SqlCollection(*shared, records.BOOKMARKS),
        epics=SqlCollection(*shared, records.EPICS),
        tasks=SqlCollection(*shared, records.TASKS),
        drafts=SqlCollection(*shared, records.DRAFTS),
        cases=SqlCases(*shared),
        images=SqlImages(*shared),
        results=SqlResults(*shared),
        proposals=SqlCollection(*shared, records.PROPOSALS),
        looks=SqlCollection(*shared, records.LOOKS),
        live_tests=SqlCollection(*shared, records.LIVE_TESTS),
        ratings=SqlRatings(*shared),
        audit=SqlAudit(*shared, has_keys),
        tokens=SqlTokens(*shared),
        heartbeats=SqlHeartbeats(*shared),
        jobs=SqlCollection(*shared, records.JOBS),
        eval_tasks=SqlEvalTasks(*shared),
        queries=SqlQueries(*shared),
    )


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
            yield _unit_of_work(connection, self._secrets, changed, bool(keys))
            if changed:
                feed.publish(connection, changed)
