"""The statements that every run makes. Through SQLAlchemy, each would cost several times what the database spends."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from sqlalchemy import ClauseElement, Connection
from sqlalchemy.dialects import sqlite
from sqlalchemy.engine.interfaces import DBAPICursor

Values = Mapping[str, Any]

_SQLITE = sqlite.dialect(paramstyle="named")


class Prepared:
    """A statement that SQLAlchemy compiles once, and the driver runs. It takes no lists, and converts no types."""

    def __init__(self, statement: ClauseElement) -> None:
        self._statement = statement
        self._compiled: dict[tuple[str, ...], tuple[str, dict[str, Any]]] = {}

    def rows(self, connection: Connection, values: Values) -> Sequence[Sequence[Any]]:
        return self.run(connection, values).fetchall()

    def run(self, connection: Connection, values: Values) -> DBAPICursor:
        sql, fixed = self._for(connection, values)
        (cursor := connection.connection.cursor()).execute(sql, {**fixed, **values})
        return cursor

    def run_each(self, connection: Connection, rows: Sequence[Values]) -> None:
        """The rows all have the same keys."""
        if len(rows) == 1:
            self.run(connection, rows[0])
        elif rows:
            sql, fixed = self._for(connection, rows[0])
            connection.connection.cursor().executemany(sql, [{**fixed, **row} for row in rows])

    def _for(self, connection: Connection, names: Iterable[str]) -> tuple[str, dict[str, Any]]:
        key = connection.dialect.name, *names
        if key not in self._compiled:
            dialect = _SQLITE if key[0] == "sqlite" else connection.dialect
            compiled = self._statement.compile(dialect=dialect, column_keys=[*key[1:]])
            fixed = {name: value for name, value in compiled.params.items() if value is not None}
            self._compiled[key] = str(compiled), fixed
        return self._compiled[key]
