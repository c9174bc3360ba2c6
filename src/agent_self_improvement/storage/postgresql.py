"""Connections and transactions on PostgreSQL. Advisory locks keep writers apart.

A write with no keys holds the store's lock alone, as in SQLite. Writes with keys share it, and each locks its own keys.
"""

import time
import zlib
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from sqlalchemy import Connection, NullPool, func, make_url, select
from sqlalchemy.exc import ArgumentError

from agent_self_improvement.contracts.errors import AsiError, InputError, StoreError, StoreUnreachable
from agent_self_improvement.storage import tables
from agent_self_improvement.storage.database import LOCK_WAIT_SECONDS, Database
from agent_self_improvement.text.formatting import shorten
from agent_self_improvement.text.personal import redact

WRITERS_LOCK = 0x617369
# One round trip each. A writer must see all that was committed before its turn, so it takes no snapshot.
TO_READ = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
TO_WRITE = (
    f"BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = '{LOCK_WAIT_SECONDS}s'; "
    # A machine that vanishes with the lock must not keep it until TCP gives up.
    f"SET LOCAL idle_in_transaction_session_timeout = '{LOCK_WAIT_SECONDS}s'; "
    # A server may be set to acknowledge a commit before it is on disk. Any stricter setting stays.
    "SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'; "
)
OLD_ROWS_ARE_IN_SIGHT = """
    SELECT age(pg_snapshot_xmin(pg_current_snapshot())::xid) >= age(%(now)s::xid8::xid) OR EXISTS (
        SELECT FROM pg_stat_activity
        WHERE datname = current_database() AND pid <> pg_backend_pid()
        AND backend_type IS DISTINCT FROM 'autovacuum worker' AND age(backend_xmin) >= age(%(now)s::xid8::xid)
    )
"""
TEXTS_THAT_NO_VIEW_USES = """
    SELECT quote_ident(attname) FROM pg_attribute
    WHERE attrelid = %(table)s::regclass AND atttypid = 'text'::regtype AND NOT EXISTS (
        SELECT FROM pg_depend WHERE classid = 'pg_rewrite'::regclass AND refobjid = attrelid AND refobjsubid = attnum
    )
"""
LONGEST_MAINTENANCE_SECONDS = 6 * 3600
FIXES = {
    "53": "Give the server more space or connections. Nothing that was stored is lost.",
    "55": "Another process has been writing for a long time. Try again.",
    "42": "Check that the user may create and change tables in this database.",
    "XX": "It is damaged. Restore it from a backup.",
}
"""Advice for each class of SQLSTATE."""
BAD_VALUES = ("22", "54")


class PostgresDatabase(Database):
    writers, readers = 8, 4

    def __init__(self, url: str) -> None:
        import psycopg

        from agent_self_improvement._util.postgresql_watchdog import watched_engine

        try:
            address = make_url(url)
        except (ArgumentError, ValueError):
            raise InputError(
                "The database's URL cannot be read. Write it as postgresql://USER@HOST:PORT/NAME."
            ) from None
        self._driver_error, self._passwords = psycopg.Error, [address.password] if address.password else []
        self.name = f"postgresql://{address.host or ''}{f':{address.port}' if address.port else ''}/{address.database}"
        super().__init__(watched_engine(address, isolation_level="AUTOCOMMIT", poolclass=NullPool))

    @contextmanager
    def transaction(self, *, write: bool, keys: Collection[str] = ()) -> Iterator[Connection]:
        begin, may_be_stale = TO_WRITE + _locks(keys) if write else TO_READ, bool(self._idle)
        with ExitStack() as stack:
            try:
                connection = stack.enter_context(self._begun(begin))
            except StoreUnreachable:
                if not may_be_stale:
                    raise
                self._close_idle()  # After a restart every idle connection is dead, and a new one may do.
                connection = stack.enter_context(self._begun(begin))
            yield connection

    @contextmanager
    def _begun(self, begin: str) -> Iterator[Connection]:
        with self._connection() as connection:
            _driver(connection).execute(begin, prepare=False)
            yield connection

    @contextmanager
    def _maintenance(self) -> Iterator[Connection]:
        with self._connection() as connection:
            driver = _driver(connection)
            usual, driver.longest_seconds = driver.longest_seconds, LONGEST_MAINTENANCE_SECONDS
            try:
                connection.exec_driver_sql(f"SET lock_timeout = '{LOCK_WAIT_SECONDS}s'")
                yield connection
                connection.exec_driver_sql("RESET lock_timeout")
            finally:
                driver.longest_seconds = usual

    def compact(self) -> None:
        """A plain VACUUM leaves the bytes of dead rows in their pages, so each table is written anew."""
        with self._maintenance() as connection:
            self._outwait_old_snapshots(connection)
            for table in tables.metadata.sorted_tables:
                connection.exec_driver_sql(f"VACUUM (FULL, ANALYZE) {table.name}")
                # The planner keeps sample values, and ANALYZE leaves those of an empty table. A new type drops them.
                if connection.execute(select(table).limit(1)).first() is None:
                    for name in (
                        connection.exec_driver_sql(TEXTS_THAT_NO_VIEW_USES, {"table": table.name}).scalars().all()
                    ):
                        connection.exec_driver_sql(f"ALTER TABLE {table.name} ALTER {name} TYPE text")
            self._outwait_old_snapshots(connection)
            connection.exec_driver_sql("VACUUM FULL pg_statistic")

    def _outwait_old_snapshots(self, connection: Connection) -> None:
        """VACUUM keeps every row that an open transaction could still see."""
        values = {"now": connection.exec_driver_sql("SELECT pg_current_xact_id()::text").scalar()}
        deadline = time.monotonic() + LOCK_WAIT_SECONDS
        while connection.exec_driver_sql(OLD_ROWS_ARE_IN_SIGHT, values).scalar():
            if time.monotonic() > deadline:
                raise StoreError(
                    f"A transaction is still open on {self.name}, so old text is left in its files. Try again."
                )
            time.sleep(0.05)

    def reclaim(self) -> None:
        with self._maintenance() as connection:
            connection.exec_driver_sql(f"VACUUM {', '.join(tables.metadata.tables)}")

    def back_up(self, label: str) -> None:
        """Does nothing: a migration is one transaction here, and backups are the server's job."""

    def note_restored(self, connection: Connection) -> None:
        for table in tables.metadata.sorted_tables:
            if (column := table.autoincrement_column) is not None:
                counter = func.pg_get_serial_sequence(table.name, column.name)
                connection.execute(select(func.setval(counter, func.coalesce(func.max(column), 0) + 1, False)))
        connection.exec_driver_sql(f"ANALYZE {', '.join(tables.metadata.tables)}")

    def _explain(self, error: BaseException) -> AsiError:
        from agent_self_improvement._util.postgresql_watchdog import is_outage

        kind = (getattr(error, "sqlstate", None) or "")[:2]
        cause = shorten(redact(str(error).strip().partition("\n")[0], self._passwords), 300).rstrip(".")
        if kind in BAD_VALUES or type(error).__name__ == "DataError":
            return InputError(f"A value is too long, too large or holds a NUL character ({cause}). Change it.")
        fix = FIXES.get(kind, "Check that the server is up, and the URL and password. Nothing that was stored is lost.")
        message = f"The store at {self.name} failed: {cause}. {fix}"
        return StoreUnreachable(message) if is_outage(error) else StoreError(message)


def _driver(connection: Connection) -> Any:
    return connection.connection.driver_connection


def _locks(keys: Collection[str]) -> str:
    """The keys are locked in order, so that two writers never wait for each other."""
    if not keys:
        return f"SELECT pg_advisory_xact_lock({WRITERS_LOCK})"
    numbers = sorted({zlib.crc32(key.encode()) >> 1 for key in keys})
    each = (f"SELECT pg_advisory_xact_lock({WRITERS_LOCK}, {number})" for number in numbers)
    return "; ".join([f"SELECT pg_advisory_xact_lock_shared({WRITERS_LOCK})", *each])
