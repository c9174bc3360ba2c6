"""Creates and migrates the tables."""

from pathlib import Path

from sqlalchemy import Connection, inspect, text

from agent_self_improvement.contracts.errors import StoreError
from agent_self_improvement.storage.database import Database

REVISIONS = ("0001",)
"""Listed here so that Alembic, which is slow to import, is needed only by a store that is behind."""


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
        from alembic import command, config

        settings = config.Config()
        settings.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
        with self._database.transaction(write=True) as connection:
            # Another process may have done it while this one waited for its turn.
            if (revision := _revision(connection)) and revision != REVISIONS[-1]:
                self._database.back_up(f"format-{revision}")
            settings.attributes["connection"] = connection
            command.upgrade(settings, "head")

    def has_table(self, name: str) -> bool:
        with self._database.transaction(write=False) as connection:
            return inspect(connection).has_table(name)


def _revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    revision: str | None = connection.scalar(text("SELECT version_num FROM alembic_version"))
    return revision
