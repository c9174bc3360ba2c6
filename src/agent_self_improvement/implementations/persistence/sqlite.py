"""Connections and transactions on SQLite."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

import stamina
from pydantic_core import PydanticSerializationError
from sqlalchemy import Connection, create_engine, event
from sqlalchemy.exc import DatabaseError, IntegrityError

from agent_self_improvement.contracts.errors import InputError, StoreError

LOCK_WAIT_SECONDS = 60


class SqliteDatabase:
    def __init__(self, url: str) -> None:
        if not url.startswith("sqlite://"):
            raise InputError(
                f"This profile stores in SQLite, and cannot use a {url.partition(':')[0]!r} database. "
                "Give a URL such as sqlite:///agent.db, or none."
            )
        # The driver's own transactions start too late to take the write lock, so they are turned off.
        self._engine = create_engine(url, connect_args={"timeout": LOCK_WAIT_SECONDS, "isolation_level": None})
        event.listen(self._engine, "connect", _configure)
        self.name = self._engine.url.database or "memory"

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[Connection]:
        with self._connection() as connection:
            connection.connection.cursor().execute("BEGIN IMMEDIATE" if write else "BEGIN")
            yield connection

    def compact(self) -> None:
        with self._connection() as connection:
            connection.exec_driver_sql("VACUUM")
            if connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one()[0]:
                raise StoreError(f"Another process is reading {self.name}, so old text is left in its log. Try again.")

    @contextmanager
    def _connection(self) -> Iterator[Connection]:
        try:
            with self._engine.begin() as connection:
                yield connection
        except IntegrityError:
            raise
        except (UnicodeEncodeError, PydanticSerializationError) as error:
            if "surrogates not allowed" not in str(error):
                raise
            raise InputError("The text holds bytes that are not UTF-8. Decode it first.") from None
        except (DatabaseError, sqlite3.DatabaseError) as error:
            raise StoreError(
                f"The store at {self.name} failed: {getattr(error, 'orig', error)}. "
                "Check its folder, permissions and free space, or restore it from a backup."
            ) from error

    def close(self) -> None:
        self._engine.dispose()


def _is_locked(error: BaseException) -> bool:
    return isinstance(error, sqlite3.OperationalError) and error.sqlite_errorcode == sqlite3.SQLITE_BUSY


# Switching a new file to WAL does not wait for a lock as other statements do.
@stamina.retry(on=_is_locked, wait_initial=0.02, wait_jitter=0.05)
def _configure(connection: sqlite3.Connection, record: object) -> None:
    connection.create_function("lower", 1, _lower, deterministic=True)  # Its own knows only ASCII.
    for pragma in ("journal_mode=WAL", "synchronous=NORMAL", "foreign_keys=ON", "secure_delete=ON"):
        connection.execute(f"PRAGMA {pragma}")


def _lower(value: object) -> str | None:
    return None if value is None else str(value).lower()
