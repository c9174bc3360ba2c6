"""Dumps every row of a store as plain JSON, and restores the rows into any database."""

import base64
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby, islice
from typing import Any

from sqlalchemy import Connection, LargeBinary, Table, func, select
from sqlalchemy.exc import IntegrityError

from agent_self_improvement.contracts.components.persistence import FORMAT_ROW, StoredRow
from agent_self_improvement.contracts.errors import Conflict, InputError, StoreError
from agent_self_improvement.contracts.records import digest
from agent_self_improvement.storage import tables
from agent_self_improvement.storage.repositories.base import rows_of
from agent_self_improvement.storage.schema import REVISIONS

ROWS_AT_ONCE, IMAGES_AT_ONCE = 1000, 10
COPIED_TABLES = [table for table in tables.metadata.sorted_tables if table not in tables.TRANSIENT]


def dump(connection: Connection) -> Iterator[StoredRow]:
    """Yields the rows of each table, after those of the tables that it refers to."""
    yield FORMAT_ROW, {"revision": REVISIONS[-1]}
    for table in COPIED_TABLES:
        yield from ((table.name, _plain(row)) for row in rows_of(connection, table, page_size=_at_once(table)))


def restore(connection: Connection, rows: Iterable[StoredRow]) -> dict[str, int]:
    incoming = iter(rows)
    # The formats so far differ only in their tables and in columns that may be null, so no row needs converting.
    if (first := next(incoming, None)) not in [(FORMAT_ROW, {"revision": revision}) for revision in REVISIONS]:
        raise InputError(f"Its format is {first and first[1]}, which is newer or unknown. Upgrade, and try again.")
    _clear(connection)
    sent, known = _Checksum(), {table.name: table for table in COPIED_TABLES}
    for name, group in groupby(incoming, key=lambda row: row[0]):
        if name not in known:
            raise InputError(f"It has rows for {name!r}, and the store has no such table. Export it again.")
        while batch := [sent.add(row) for row in islice(group, _at_once(known[name]))]:
            _insert(connection, known[name], batch)
    stored = _Checksum()
    for row in islice(dump(connection), 1, None):
        stored.add(row)
    if (stored.counts, stored.sums) != (sent.counts, sent.sums):
        differing = ", ".join(name for name in known if stored.sums[name] != sent.sums[name])
        raise StoreError(f"The copy does not read back as it was sent (in {differing}), so it was undone.")
    return dict(sent.counts)


class _Checksum:
    """An order-independent checksum of rows, since databases sort text differently. A null is no column."""

    def __init__(self) -> None:
        self.counts, self.sums = Counter[str](), Counter[str]()

    def add(self, row: StoredRow) -> dict[str, Any]:
        self.counts[row[0]] += 1
        self.sums[row[0]] += int(digest({name: it for name, it in row[1].items() if it is not None}), 16)
        return row[1]


def _at_once(table: Table) -> int:
    return IMAGES_AT_ONCE if table is tables.images else ROWS_AT_ONCE


def _plain(row: dict[str, Any]) -> dict[str, Any]:
    return {
        name: base64.b64encode(value).decode() if isinstance(value, bytes) else value for name, value in row.items()
    }


def _insert(connection: Connection, table: Table, rows: list[dict[str, Any]]) -> None:
    binary = [column.name for column in table.columns if isinstance(column.type, LargeBinary)]
    try:
        decoded = [row | {name: base64.b64decode(row[name]) for name in binary} for row in rows]
        connection.execute(table.insert(), decoded)
    except (IntegrityError, KeyError, TypeError, ValueError):
        raise InputError(f"Its rows for {table.name} do not fit together. Export it again.") from None


def _clear(connection: Connection) -> None:
    """Empties the store, if it holds only a newly created agent."""
    entries, runs = (connection.scalar(select(func.count()).select_from(it)) for it in (tables.audit_log, tables.runs))
    if runs or (entries or 0) > 1:
        raise Conflict("The store that it would go into already holds an agent's work. Choose an empty one.")
    for table in reversed(tables.metadata.sorted_tables):
        connection.execute(table.delete())
