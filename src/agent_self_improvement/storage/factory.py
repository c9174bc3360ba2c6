"""The store, on SQLite or PostgreSQL, through SQLAlchemy."""

from collections.abc import Collection
from dataclasses import dataclass

from agent_self_improvement.contracts.components.factories import PluginRegistry
from agent_self_improvement.contracts.components.persistence import IN_MEMORY
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.storage.database import Database
from agent_self_improvement.storage.postgresql import PostgresDatabase
from agent_self_improvement.storage.schema import SqlSchemaManager
from agent_self_improvement.storage.sqlite import MemoryDatabase, SqliteDatabase
from agent_self_improvement.storage.store import SqlStore


@dataclass(frozen=True)
class SqlFactory:
    """The URL chooses the family, so that moving to PostgreSQL is one setting."""

    plugins: PluginRegistry

    def create_schema_manager(self, url: str = IN_MEMORY) -> SqlSchemaManager:
        return SqlSchemaManager(_open(url))

    def create_store(self, url: str, secrets: Collection[str] = ()) -> SqlStore:
        SqlSchemaManager(database := _open(url)).create_schema()
        return SqlStore(database, secrets)


def _open(url: str) -> Database:
    if url == IN_MEMORY:
        return MemoryDatabase()
    if url.startswith("sqlite:///"):
        return SqliteDatabase(url)
    if url.startswith("postgresql+psycopg://"):
        return PostgresDatabase(url)
    raise InputError(
        "The store can be SQLite or PostgreSQL, and the database's URL is neither. "
        "Write it as sqlite:///agent.db or postgresql://USER@HOST/NAME."
    )
