"""What the repositories share."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

from sqlalchemy import (
    ColumnElement,
    Connection,
    Executable,
    Insert,
    Select,
    Table,
    Update,
    and_,
    bindparam,
    literal,
    select,
    tuple_,
)

from agent_self_improvement.contracts.errors import StoreError
from agent_self_improvement.contracts.records import Record
from agent_self_improvement.contracts.text import redact

Value = TypeVar("Value")
Stored = TypeVar("Stored", bound=Record)

Changes = dict[tuple[str, str], None]
"""The kinds and subjects of a transaction's changes, in order, for the feed."""
VALUES_A_QUERY = 5000


def batches(values: Collection[str]) -> Iterator[list[str]]:
    """Databases limit how many values one statement may bind."""
    listed = list(values)
    return (listed[start : start + VALUES_A_QUERY] for start in range(0, len(listed), VALUES_A_QUERY))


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
def _insert_into(table: Table) -> Insert:
    """SQLAlchemy finds a statement's compiled form much faster when it is the same object."""
    return table.insert()


@cache
def _ids_among(table: Table) -> Select[Any]:
    return select(table.c.id).where(table.c.id.in_(bindparam("ids", expanding=True)))


@cache
def _id_of(table: Table) -> Select[Any]:
    return select(table.c.id).where(table.c.id == bindparam("key"))


@cache
def _update_by_id(table: Table) -> Update:
    return table.update().where(table.c.id == bindparam("row_id"))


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

    def _one(self, kind: type[Stored], query: Executable, **values: str) -> Stored | None:
        body = self.connection.scalar(query, values)
        return None if body is None else parsed(kind.model_validate_json, body)

    def _many(self, kind: type[Stored], query: Select[Any], **values: object) -> list[Stored]:
        return [parsed(kind.model_validate_json, body) for body in self.connection.scalars(query, values)]

    def _insert(self, table: Table, rows: list[dict[str, Any]]) -> None:
        if rows:
            self.connection.execute(_insert_into(table), rows)

    def _insert_missing(self, table: Table, rows: Mapping[str, dict[str, Any]]) -> None:
        """Inserts the rows whose ids are new. Writers are serialised, so checking first is safe and needs no upsert."""
        if len(rows) == 1:  # The usual case. A list of values has its SQL rewritten at every call.
            present = {self.connection.scalar(_id_of(table), {"key": next(iter(rows))})}
        else:
            query = _ids_among(table)
            present = {found for ids in batches(rows) for found in self.connection.scalars(query, {"ids": ids})}
        self._insert(table, [{"id": key, **row} for key, row in rows.items() if key not in present])

    def _update(self, table: Table, where: ColumnElement[bool], /, **values: Any) -> int:
        return self.connection.execute(table.update().where(where).values(values)).rowcount

    def _rewrite(self, table: Table, row: Mapping[str, Any], body: str) -> None:
        self._update(table, and_(*(column == row[column.name] for column in table.primary_key)), body=body)

    def _delete_from(self, table: Table, *where: ColumnElement[bool]) -> int:
        return self.connection.execute(table.delete().where(*where)).rowcount

    def _upsert(self, table: Table, key: str, **row: Any) -> None:
        if not self.connection.execute(_update_by_id(table), {"row_id": key, **row}).rowcount:
            self._insert(table, [{"id": key, **row}])
