"""Connections and transactions on SQLite."""

import glob
import sqlite3
import threading
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import stamina
from sqlalchemy import Connection, NullPool, Pool, StaticPool, create_engine, event

from agent_self_improvement._util.files import keep_database_private, restrict
from agent_self_improvement.contracts.components.persistence import IN_MEMORY
from agent_self_improvement.contracts.errors import StoreError
from agent_self_improvement.storage.database import LOCK_WAIT_SECONDS, Database

FIXES = {
    sqlite3.SQLITE_FULL: "Free some space on its disk. Nothing that was stored is lost.",
    sqlite3.SQLITE_IOERR: "Check that its disk has free space and works. Nothing that was stored is lost.",
    sqlite3.SQLITE_BUSY: "Another process has been writing to it for a long time. Try again.",
    **dict.fromkeys((sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB), "It is damaged. Restore it from a backup."),
}
PRAGMAS = (
    "journal_mode=WAL",
    "synchronous=FULL",
    "fullfsync=ON",  # A plain fsync does not reach the disk on macOS.
    "foreign_keys=ON",
    "secure_delete=ON",
    "journal_size_limit=67108864",
)


class SqliteDatabase(Database):
    _driver_error = sqlite3.Error
    writers, readers = 1, 0

    def __init__(self, url: str, pool: type[Pool] = NullPool) -> None:
        # The driver's own transactions start too late to take the write lock, so they are turned off.
        arguments = {"timeout": LOCK_WAIT_SECONDS, "isolation_level": None, "check_same_thread": False}
        super().__init__(create_engine(url, connect_args=arguments, poolclass=pool))
        event.listen(self._engine, "connect", _configure)
        self._writing = threading.Lock()
        self.name = self._engine.url.database or "memory"
        if self._engine.url.database:
            keep_database_private(self.name)
            for backup in self._beside(".*.bak"):
                restrict(backup)

    @contextmanager
    def transaction(self, *, write: bool, keys: Collection[str] = ()) -> Iterator[Connection]:
        # SQLite's own wait is a poll, which a busy writer in this process would keep on winning.
        if write and not self._writing.acquire(timeout=LOCK_WAIT_SECONDS):
            raise StoreError(f"The store at {self.name} failed: database is locked. {FIXES[sqlite3.SQLITE_BUSY]}")
        try:
            with self._connection() as connection:
                connection.connection.cursor().execute("BEGIN IMMEDIATE" if write else "BEGIN")
                yield connection
        finally:
            if write:
                self._writing.release()

    def compact(self) -> None:
        with self._connection() as connection:
            connection.exec_driver_sql("VACUUM")
            if connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one()[0]:
                raise StoreError(f"Another process is reading {self.name}, so old text is left in its log. Try again.")
        try:
            for backup in self._beside(".*.bak", ".*.partial"):
                backup.unlink()
        except OSError as error:
            raise StoreError(
                f"Cannot delete {error.filename}: {error.strerror}. Delete it, as it holds old text."
            ) from None

    def reclaim(self) -> None:
        with self._connection() as connection:
            # As a script, since a statement would be stepped only once, and free one page.
            connection.connection.cursor().executescript("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(PASSIVE)")

    def back_up(self, label: str) -> None:
        target = Path(f"{self.name}.{label}.bak")
        partial = target.with_suffix(".partial")
        partial.touch(0o600)
        with closing(sqlite3.connect(self.name)) as source, closing(sqlite3.connect(partial)) as copy:
            source.backup(copy)
        partial.replace(target)

    def note_restored(self, connection: Connection) -> None:
        """Does nothing, as SQLite continues from the highest row number by itself."""

    def _beside(self, *endings: str) -> list[Path]:
        file = Path(self.name)
        return [path for ending in endings for path in file.parent.glob(glob.escape(file.name) + ending)]

    def _explain(self, error: BaseException) -> StoreError:
        fix = FIXES.get(getattr(error, "sqlite_errorcode", 0) & 0xFF, "Check its folder and its permissions.")
        return StoreError(f"The store at {self.name} failed: {error}. {fix}")


class MemoryDatabase(SqliteDatabase):
    """An in-memory database on one connection. Even reads are serialised, and a nested transaction joins the outer."""

    def __init__(self) -> None:
        super().__init__(IN_MEMORY, StaticPool)
        self._turn = threading.RLock()
        self._open: Connection | None = None

    @contextmanager
    def transaction(self, *, write: bool, keys: Collection[str] = ()) -> Iterator[Connection]:
        with self._turn:
            if self._open:
                yield self._open
                return
            try:
                with super().transaction(write=write) as self._open:
                    yield self._open
            finally:
                self._open = None

    def compact(self) -> None:
        """Does nothing, as there is no file."""

    reclaim = compact


def _is_locked(error: BaseException) -> bool:
    return isinstance(error, sqlite3.OperationalError) and error.sqlite_errorcode == sqlite3.SQLITE_BUSY


# Switching a new file to WAL does not wait for a lock as other statements do.
@stamina.retry(on=_is_locked, wait_initial=0.02, wait_jitter=0.05)
def _configure(connection: sqlite3.Connection, record: object) -> None:
    connection.create_function("lower", 1, _lower, deterministic=True)  # Its own knows only ASCII.
    if connection.execute("PRAGMA page_count").fetchone() == (0,):  # Later, it would wait for the turn to write.
        connection.execute("PRAGMA auto_vacuum=INCREMENTAL")
    for pragma in PRAGMAS:
        connection.execute(f"PRAGMA {pragma}")


def _lower(value: object) -> str | None:
    return None if value is None else str(value).lower()
