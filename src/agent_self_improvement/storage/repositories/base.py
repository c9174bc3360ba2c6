"""What the repositories share."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from operator import itemgetter
from typing import Any, TypeVar

from sqlalchemy import (
    ColumnElement,
    Connection,
    Executable,
    Select,
    Table,
    and_,
    bindparam,
    literal,
    select,
    tuple_,
)
from sqlalchemy.dialects import postgresql, sqlite

from agent_self_improvement.contracts.errors import StoreError
from agent_self_improvement.contracts.records import Record
from agent_self_improvement.storage.prepared import Prepared
from agent_self_improvement.text.personal import redact

Value = TypeVar("Value")
Stored = TypeVar("Stored", bound=Record)

Changes = dict[tuple[str, str], None]
"""The kinds and subjects of a transaction's changes, in order, for the feed."""
VALUES_A_QUERY = 5000
VALUES_A_PREPARED_QUERY = 256
"""SQLite takes quadratic time to bind values by name."""


class NeedsWholeStore(Exception):
    """A write with keys came to what all writers share. It is rolled back, and run again with none."""


def batches(values: Collection[str], size: int = VALUES_A_QUERY) -> Iterator[list[str]]:
    """Databases limit how many values one statement may bind."""
    listed = list(values)
    return (listed[start : start + size] for start in range(0, len(listed), size))


def rows_of(
    connection: Connection, table: Table, *where: ColumnElement[bool], page_size: int = 200
) -> Iterator[dict[str, Any]]:
    """Yields rows a page at a time, as the PostgreSQL driver would read a whole result into memory.

    The caller may write between them.
    """
    key = tuple(table.primary_key)
    query = page = select(table).where(*where).order_by(*key).limit(page_size)
    while rows := connection.execute(page).mappings().all():
        yield from map(dict, rows)
        page = query.where(tuple_(*key) > tuple_(*(literal(rows[-1][column.name], column.type) for column in key)))


def parsed(read: Callable[[str], Value], body: str) -> Value:
    try:
        return read(body)
    except ValueError:  # The cause is dropped, as it would quote the row.
        raise StoreError(
            "A record in the store is damaged, and cannot be read. Restore the store from a backup."
        ) from None


@cache
def _insert_into(table: Table) -> Prepared:
    return Prepared(table.insert().inline())


@cache
def _insert_if_new(table: Table, dialect: str) -> Prepared:
    insert = sqlite.insert(table) if dialect == "sqlite" else postgresql.insert(table)
    return Prepared(insert.inline().on_conflict_do_nothing(index_elements=["id"]))


@cache
def _update_by_id(table: Table) -> Prepared:
    return Prepared(table.update().where(table.c.id == bindparam("row_id")))


@cache
def _select_by_ids(table: Table, columns: tuple[str, ...], count: int) -> Prepared:
    wanted = table.c.id.in_([bindparam(f"id{number}") for number in range(count)])
    return Prepared(select(*(table.c[name] for name in columns)).where(wanted))


@dataclass
class Repository:
    connection: Connection
    secrets: Collection[str]
    changed: Changes

    def _note(self, kind: str, subject: str) -> None:
        self.changed[kind, subject] = None

    def _dump(self, record: Record, *without: str) -> str:
        """Every record passes here, so a key that a tool or an error message echoes is never stored."""
        return redact(record.model_dump_json(exclude=set(without)), self.secrets)

    def _one(self, kind: type[Stored], query: Select[Any] | Prepared, /, **values: str) -> Stored | None:
        return next(iter(self._many(kind, query, **values)), None)

    def _many(self, kind: type[Stored], query: Select[Any] | Prepared, /, **values: object) -> list[Stored]:
        return [parsed(kind.model_validate_json, row[0]) for row in self._rows(query, **values)]

    def _rows(self, query: Executable | Prepared, /, **values: object) -> Sequence[Sequence[Any]]:
        if isinstance(query, Prepared):
            return query.rows(self.connection, values)
        return self.connection.execute(query, values).all()

    def _rows_by_ids(self, table: Table, ids: Collection[str], *columns: str) -> list[Sequence[Any]]:
        """In the order of the first column."""
        rows: list[Sequence[Any]] = []
        for batch in batches({*ids}, VALUES_A_PREPARED_QUERY):
            count = 1 << (len(batch) - 1).bit_length()  # Ids repeat up to a power of two, so few queries are compiled.
            values = {f"id{number}": batch[number % len(batch)] for number in range(count)}
            rows += _select_by_ids(table, columns, count).rows(self.connection, values)
        return sorted(rows, key=itemgetter(0))

    def _insert(self, table: Table, rows: list[dict[str, Any]]) -> None:
        _insert_into(table).run_each(self.connection, rows)

    def _insert_missing(self, table: Table, rows: Mapping[str, dict[str, Any]]) -> None:
        """Inserts the rows whose ids are new."""
        insert = _insert_if_new(table, self.connection.dialect.name)
        insert.run_each(self.connection, [{"id": key, **row} for key, row in rows.items()])

    def _update(self, table: Table, where: ColumnElement[bool], /, **values: Any) -> int:
        return self.connection.execute(table.update().where(where).values(values)).rowcount

    def _rewrite(self, table: Table, row: Mapping[str, Any], body: str) -> None:
        self._update(table, and_(*(column == row[column.name] for column in table.primary_key)), body=body)

    def _delete_from(self, table: Table, *where: ColumnElement[bool]) -> int:
        return self.connection.execute(table.delete().where(*where)).rowcount

    def _upsert(self, table: Table, key: str, **row: Any) -> None:
        if not _update_by_id(table).run(self.connection, {"row_id": key, **row}).rowcount:
            self._insert(table, [{"id": key, **row}])
