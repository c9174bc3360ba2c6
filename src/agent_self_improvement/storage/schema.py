"""Creates and migrates the tables."""

import sqlite3
from pathlib import Path

from sqlalchemy import Connection, inspect, text

from agent_self_improvement.contracts.errors import StoreError
from agent_self_improvement.storage.database import Database

REVISIONS = ("0001", "0002")
"""Listed here so that Alembic, which is slow to import, is needed only by a store that is behind."""

_new_sqlite_store: dict[str, list[str]] = {}
"""What the migrations made, as SQL, by revision. It makes this process's next new store many times faster."""


class SqlSchemaManager:
    def __init__(self, database: Database) -> None:
        self._database = database

    def create_schema(self) -> None:
        with self._database.transaction(write=False) as connection:
            revision = _revision(connection)
        if revision == REVISIONS[-1]:
            return
        if revision and revision not in REVISIONS:
            raise StoreError(
                f"The store at {self._database.name} is from a newer release (format {revision}; this one reads up "
                f"to {REVISIONS[-1]}). Upgrade agent-self-improvement to open it."
            )
        with self._database.transaction(write=True) as connection:
            # Another process may have done it while this one waited for its turn.
            if not (revision := _revision(connection)):
                _create(connection)
            elif revision != REVISIONS[-1]:
                self._database.back_up(f"format-{revision}")
                _migrate(connection)

    def has_table(self, name: str) -> bool:
        with self._database.transaction(write=False) as connection:
            return inspect(connection).has_table(name)


def _create(connection: Connection) -> None:
    driver = connection.connection.driver_connection
    if not isinstance(driver, sqlite3.Connection) or driver.execute("SELECT 1 FROM sqlite_master").fetchone():
        _migrate(connection)
    elif statements := _new_sqlite_store.get(REVISIONS[-1]):
        for statement in statements:
            driver.execute(statement)
    else:
        _migrate(connection)
        _new_sqlite_store[REVISIONS[-1]] = list(driver.iterdump())[1:-1]  # Without its BEGIN and COMMIT.


def _migrate(connection: Connection) -> None:
    from alembic import command, config

    settings = config.Config(attributes={"connection": connection})
    settings.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
    command.upgrade(settings, "head")


def _revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    revision: str | None = connection.scalar(text("SELECT version_num FROM alembic_version"))
    return revision
