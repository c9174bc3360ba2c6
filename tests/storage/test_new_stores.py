import sqlite3
from contextlib import closing

from agent_self_improvement.storage import schema
from agent_self_improvement.storage.sqlite import SqliteDatabase


def created(path, table=None):
    if table:
        with closing(sqlite3.connect(path)) as connection:
            connection.execute(f"CREATE TABLE {table} (id)")
    schema.SqlSchemaManager(database := SqliteDatabase(f"sqlite:///{path}")).create_schema()
    database.close()
    with closing(sqlite3.connect(path)) as connection:
        return list(connection.iterdump())


def test_later_stores_of_a_process_equal_the_one_that_the_migrations_made(tmp_path, monkeypatch):
    monkeypatch.setattr(schema, "_new_sqlite_store", {})
    shared = created(tmp_path / "shared.db", table="someone_elses")
    migrated = created(tmp_path / "first.db")
    assert set(shared) - set(migrated) == {"CREATE TABLE someone_elses (id);"}

    monkeypatch.delattr(schema, "_migrate")
    assert created(tmp_path / "second.db") == migrated
