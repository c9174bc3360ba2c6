"""The store, in SQLite through SQLAlchemy. Only `sqlite.py` is particular to that database."""

from collections.abc import Collection
from dataclasses import dataclass

from agent_self_improvement.contracts.factories import PluginRegistry
from agent_self_improvement.implementations.persistence.schema import SqlSchemaManager
from agent_self_improvement.implementations.persistence.sqlite import SqliteDatabase
from agent_self_improvement.implementations.persistence.store import SqlStore


@dataclass(frozen=True)
class SqliteFactory:
    plugins: PluginRegistry

    def create_schema_manager(self, url: str = "sqlite://") -> SqlSchemaManager:
        return SqlSchemaManager(SqliteDatabase(url))

    def create_store(self, url: str, secrets: Collection[str] = ()) -> SqlStore:
        database = SqliteDatabase(url)
        SqlSchemaManager(database).create_schema()
        return SqlStore(database, secrets)
