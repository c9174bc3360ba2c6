"""The change feed. A reader that has seen a change has seen every change with a lower number.

On PostgreSQL writers overlap, so a number can be committed after a higher one. A reader that meets a missing number
waits for the commits under way, and then knows that whatever is still missing will never come.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import takewhile
from random import Random

from sqlalchemy import Connection, Text, bindparam, func, select

from agent_self_improvement.contracts.stored.queries import Change
from agent_self_improvement.storage.database import LOCK_WAIT_SECONDS
from agent_self_improvement.storage.prepared import Prepared
from agent_self_improvement.storage.repositories.base import Changes
from agent_self_improvement.storage.tables import changes

CHANGES_KEPT, CHANGES_BETWEEN_TRIMS = 100_000, 1000
FEED_LOCK = 0x61736966
"""Writers share it, from before their changes are numbered until they have committed."""

_ROW = select(bindparam("kind", type_=Text), bindparam("subject", type_=Text))
_APPEND = {
    "sqlite": Prepared(changes.insert()),
    "postgresql": Prepared(
        changes.insert()
        .inline()
        .from_select(["kind", "subject"], _ROW.select_from(func.pg_advisory_xact_lock_shared(FEED_LOCK)))
    ),
}
_LAST = select(func.coalesce(func.max(changes.c.sequence), 0))
_dice = Random()


def publish(connection: Connection, changed: Changes) -> None:
    """Call it last, just before the commit."""
    rows = [{"kind": kind, "subject": subject} for kind, subject in changed]
    if _dice.random() < len(rows) / CHANGES_BETWEEN_TRIMS:  # By chance, since a count would cost a query.
        last_dropped = _LAST.scalar_subquery() + len(rows) - CHANGES_KEPT
        connection.execute(changes.delete().where(changes.c.sequence <= last_dropped))
    _APPEND[connection.dialect.name].run_each(connection, rows)


def after(connection: Connection, seen: int, limit: int) -> list[Change]:
    found = _read(connection, seen, limit)
    if unbroken := [change for _, change in takewhile(lambda it: it[0] == it[1].id, enumerate(found, seen + 1))]:
        return unbroken
    if not found:
        return []
    with _with_no_commit_under_way(connection) as settled:
        return _read(settled, seen, limit)


def last(connection: Connection) -> int:
    with _with_no_commit_under_way(connection) as settled:
        return int(settled.scalars(_LAST).one())


def _read(connection: Connection, seen: int, limit: int) -> list[Change]:
    query = select(changes).where(changes.c.sequence > seen).order_by(changes.c.sequence).limit(limit)
    return [Change(id=number, kind=kind, subject=subject) for number, kind, subject in connection.execute(query)]


@contextmanager
def _with_no_commit_under_way(connection: Connection) -> Iterator[Connection]:
    if connection.dialect.name == "sqlite":
        yield connection
        return
    with connection.engine.connect() as other:  # The caller's snapshot is from before the wait.
        other.exec_driver_sql(
            f"BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = '{LOCK_WAIT_SECONDS}s'; "
            f"SET LOCAL idle_in_transaction_session_timeout = '{LOCK_WAIT_SECONDS}s'; "
            f"SELECT pg_advisory_xact_lock({FEED_LOCK})"
        )
        yield other
