"""The unit of work: every repository on one transaction."""

from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager

from sqlalchemy import Connection

from agent_self_improvement.implementations.persistence.bookmarks import SqlBookmarks
from agent_self_improvement.implementations.persistence.cases import SqlCases
from agent_self_improvement.implementations.persistence.decisions import SqlAudit, SqlCycles, SqlLedger, SqlProposals
from agent_self_improvement.implementations.persistence.draws import SqlDraws
from agent_self_improvement.implementations.persistence.forecasts import SqlForecasts
from agent_self_improvement.implementations.persistence.memory import SqlMemory
from agent_self_improvement.implementations.persistence.oversight import SqlGauges, SqlQuestions
from agent_self_improvement.implementations.persistence.results import SqlResults
from agent_self_improvement.implementations.persistence.runs import SqlRuns
from agent_self_improvement.implementations.persistence.sqlite import SqliteDatabase
from agent_self_improvement.implementations.persistence.trials import SqlLiveTests, SqlRatings
from agent_self_improvement.implementations.persistence.versions import SqlState, SqlVersions
from agent_self_improvement.implementations.persistence.work import SqlWork


class SqlUnitOfWork:
    def __init__(self, connection: Connection, secrets: Collection[str]) -> None:
        self.state = SqlState(connection, secrets)
        self.versions = SqlVersions(connection, secrets)
        self.runs = SqlRuns(connection, secrets)
        self.draws = SqlDraws(connection, secrets)
        self.questions = SqlQuestions(connection, secrets)
        self.forecasts = SqlForecasts(connection, secrets)
        self.gauges = SqlGauges(connection, secrets)
        self.cycles = SqlCycles(connection, secrets)
        self.memory = SqlMemory(connection, secrets)
        self.bookmarks = SqlBookmarks(connection, secrets)
        self.work = SqlWork(connection, secrets)
        self.cases = SqlCases(connection, secrets)
        self.results = SqlResults(connection, secrets)
        self.proposals = SqlProposals(connection, secrets)
        self.ledger = SqlLedger(connection, secrets)
        self.live_tests = SqlLiveTests(connection, secrets)
        self.ratings = SqlRatings(connection, secrets)
        self.audit = SqlAudit(connection, secrets)


class SqlStore:
    def __init__(self, database: SqliteDatabase, secrets: Collection[str]) -> None:
        self._database = database
        self._secrets = secrets

    def read(self) -> AbstractContextManager[SqlUnitOfWork]:
        return self._unit(write=False)

    def write(self) -> AbstractContextManager[SqlUnitOfWork]:
        return self._unit(write=True)

    def compact(self) -> None:
        self._database.compact()

    def close(self) -> None:
        self._database.close()

    @contextmanager
    def _unit(self, *, write: bool) -> Iterator[SqlUnitOfWork]:
        with self._database.transaction(write=write) as connection:
            yield SqlUnitOfWork(connection, self._secrets)
