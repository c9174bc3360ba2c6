"""The unit of work: every repository on one transaction."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager

from sqlalchemy import Connection

from agent_self_improvement.contracts.persistence import StoredRow
from agent_self_improvement.storage import copying
from agent_self_improvement.storage.database import Database
from agent_self_improvement.storage.repositories import records
from agent_self_improvement.storage.repositories.ab_tests import SqlRatings
from agent_self_improvement.storage.repositories.audit import SqlAudit
from agent_self_improvement.storage.repositories.cases import SqlCases
from agent_self_improvement.storage.repositories.draws import SqlDraws
from agent_self_improvement.storage.repositories.eval_tasks import SqlEvalTasks
from agent_self_improvement.storage.repositories.forecasts import SqlForecasts
from agent_self_improvement.storage.repositories.jobs import SqlJobs
from agent_self_improvement.storage.repositories.memory import SqlMemory
from agent_self_improvement.storage.repositories.queries import SqlQueries
from agent_self_improvement.storage.repositories.records import SqlCollection
from agent_self_improvement.storage.repositories.results import SqlResults
from agent_self_improvement.storage.repositories.runs import SqlRuns
from agent_self_improvement.storage.repositories.tokens import SqlTokens
from agent_self_improvement.storage.repositories.versions import SqlState, SqlVersions
from agent_self_improvement.storage.repositories.workers import SqlHeartbeats


class SqlUnitOfWork:
    def __init__(self, connection: Connection, secrets: Collection[str]) -> None:
        changed: dict[tuple[str, str], None] = {}
        self.state = SqlState(connection, secrets, changed)
        self.versions = SqlVersions(connection, secrets, changed)
        self.runs = SqlRuns(connection, secrets, changed)
        self.draws = SqlDraws(connection, secrets, changed)
        self.questions = SqlCollection(connection, secrets, changed, records.QUESTIONS)
        self.forecasts = SqlForecasts(connection, secrets, changed)
        self.gauges = SqlCollection(connection, secrets, changed, records.GAUGES)
        self.cycles = SqlCollection(connection, secrets, changed, records.CYCLES)
        self.memory = SqlMemory(connection, secrets, changed)
        self.bookmarks = SqlCollection(connection, secrets, changed, records.BOOKMARKS)
        self.epics = SqlCollection(connection, secrets, changed, records.EPICS)
        self.tasks = SqlCollection(connection, secrets, changed, records.TASKS)
        self.drafts = SqlCollection(connection, secrets, changed, records.DRAFTS)
        self.cases = SqlCases(connection, secrets, changed)
        self.results = SqlResults(connection, secrets, changed)
        self.proposals = SqlCollection(connection, secrets, changed, records.PROPOSALS)
        self.looks = SqlCollection(connection, secrets, changed, records.LOOKS)
        self.live_tests = SqlCollection(connection, secrets, changed, records.LIVE_TESTS)
        self.ratings = SqlRatings(connection, secrets, changed)
        self.audit = SqlAudit(connection, secrets, changed)
        self.tokens = SqlTokens(connection, secrets, changed)
        self.heartbeats = SqlHeartbeats(connection, secrets, changed)
        self.jobs = SqlJobs(connection, secrets, changed)
        self.eval_tasks = SqlEvalTasks(connection, secrets, changed)
        self.queries = SqlQueries(connection, secrets, changed)


class SqlStore:
    def __init__(self, database: Database, secrets: Collection[str]) -> None:
        self._database = database
        self._secrets = secrets

    def read(self) -> AbstractContextManager[SqlUnitOfWork]:
        return self._unit(write=False)

    def write(self) -> AbstractContextManager[SqlUnitOfWork]:
        return self._unit(write=True)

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
    def _unit(self, *, write: bool) -> Iterator[SqlUnitOfWork]:
        with self._database.transaction(write=write) as connection:
            yield (uow := SqlUnitOfWork(connection, self._secrets))
            uow.queries.publish()
