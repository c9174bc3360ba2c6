"""Connections to the queue's database: a file of its own on SQLite, and the schema `dbos` on PostgreSQL."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sqlalchemy import Engine, create_engine, event, make_url

from agent_self_improvement._util.files import keep_database_private
from agent_self_improvement.contracts.errors import StoreError, StoreUnreachable
from agent_self_improvement.text.personal import redact

LOCK_WAIT_SECONDS = 60
MIGRATORS_LOCK = 0x61736971


def open_engine(url: str) -> Engine:
    if not url.startswith("sqlite"):
        from agent_self_improvement._util.postgresql_watchdog import watched_engine

        engine = watched_engine(make_url(url), pool_size=3, max_overflow=-1, pool_pre_ping=True)
        event.listen(engine, "connect", _commit_to_disk)
        return engine
    keep_database_private(make_url(url).database or "")
    arguments = {"timeout": LOCK_WAIT_SECONDS, "isolation_level": "IMMEDIATE"}
    event.listen(engine := create_engine(url, max_overflow=-1, connect_args=arguments), "connect", _configure)
    return engine


@contextmanager
def one_at_a_time(engine: Engine) -> Iterator[None]:
    """For two workers that start at once on a new database. It polls, as a waiter would hold up a concurrent index."""
    if engine.dialect.name == "sqlite":
        yield
        return
    with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        while not connection.exec_driver_sql(f"SELECT pg_try_advisory_lock({MIGRATORS_LOCK})").scalar():
            time.sleep(0.1)
        try:
            yield
        finally:
            connection.exec_driver_sql(f"SELECT pg_advisory_unlock({MIGRATORS_LOCK})")


def explain(error: Exception, engine: Engine) -> StoreError:
    origin = getattr(error, "orig", None) or error
    cause = redact(str(origin).strip().partition("\n")[0], filter(None, [engine.url.password]))
    failed = f"The queue at {engine.url.database} failed: {cause}."
    if engine.dialect.name == "sqlite":
        fix = "Check its folder, permissions and free space. If the file is damaged, stop every worker and delete it."
        return StoreError(f"{failed} {fix}")
    from agent_self_improvement._util.postgresql_watchdog import is_outage

    return (StoreUnreachable if is_outage(origin) else StoreError)(f"{failed} Check that the server is up.")


def _commit_to_disk(connection: Any, record: object) -> None:
    connection.execute(
        "SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'"
    )
    connection.commit()


def _configure(connection: sqlite3.Connection, record: object) -> None:
    # Switching a new file to WAL does not wait for a lock as other statements do.
    deadline = time.monotonic() + LOCK_WAIT_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode=WAL")
            break
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.02)
    connection.execute("PRAGMA synchronous=FULL")
    connection.execute("PRAGMA fullfsync=ON")
    connection.execute("PRAGMA foreign_keys=ON")
