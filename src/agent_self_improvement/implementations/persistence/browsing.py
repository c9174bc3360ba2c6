"""Pages, searches and totals, each at a cost that does not grow with the store. And the feed of changes."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Any, Literal, TypeVar

from pydantic_core import from_json
from sqlalchemy import JSON, ColumnElement, Row, Table, case, func, or_, select, type_coerce

from agent_self_improvement.contracts.browsing import Change, Page, Period, RunFilter, Window
from agent_self_improvement.contracts.cases import DISLIKED, LIKED, Case
from agent_self_improvement.contracts.improvement import AuditEntry
from agent_self_improvement.contracts.memory import NEVER, Fact
from agent_self_improvement.contracts.runs import Run
from agent_self_improvement.implementations.persistence.repository import Repository
from agent_self_improvement.implementations.persistence.tables import audit_log, cases, changes, facts, runs

Item = TypeVar("Item")

ROWS_A_SEARCH = 10_000
CHANGES_KEPT, CHANGES_BETWEEN_TRIMS = 100_000, 1000

_NOTE = changes.insert()
_IS_MEASURED = runs.c.tokens.is_not(None)


class SqlBrowsing(Repository):
    def runs(self, window: Window, only: RunFilter) -> Page[tuple[Run, float | None]]:
        ratings = {"good": runs.c.mark >= LIKED, "bad": runs.c.mark <= DISLIKED, "unrated": runs.c.mark.is_(None)}
        wanted = [
            (runs.c.status, only.status),
            (runs.c.user_id, only.user),
            (runs.c.session, only.session),
            (_field(runs, "version").as_integer(), only.version),
        ]
        conditions = [(runs.c.root_id + "").is_(None), *(what == value for what, value in wanted if value is not None)]
        conditions += [ratings[only.rated]] if only.rated else []

        def read(row: Row[Any]) -> tuple[Run, float | None]:
            return Run.model_validate_json(row.body).model_copy(update={"status": row.status}), row.mark

        return self._page(runs, window, [runs.c.id, *_texts(runs, "input", "output", "error")], conditions, read)

    def cases(self, window: Window, side: Literal["learn", "heldout"] | None) -> Page[Case]:
        def read(row: Row[Any]) -> Case:
            return Case(**from_json(row.body), group=row.group_id, split="learn" if row.split == "learn" else "heldout")

        conditions = [(cases.c.split == "learn") == (side == "learn")] if side else []
        texts = [cases.c.id, *_texts(cases, "input", "expected", "expected_calls", "tags")]
        return self._page(cases, window, texts, conditions, read)

    def facts(self, window: Window) -> Page[Fact]:
        texts, conditions = _texts(facts, "key", "value", "user"), [facts.c.retired + 0 == NEVER]
        return self._page(facts, window, texts, conditions, lambda row: Fact.model_validate_json(row.body))

    def audit(self, window: Window) -> Page[AuditEntry]:
        texts = [audit_log.c[name] for name in ("actor", "action", "subject", "details")]
        return self._page(audit_log, window, texts, [], lambda row: AuditEntry.model_validate(row._asdict()))

    def _page(
        self,
        table: Table,
        window: Window,
        texts: Sequence[ColumnElement[Any]],
        conditions: Sequence[ColumnElement[bool]],
        read: Callable[[Row[Any]], Item],
    ) -> Page[Item]:
        number = table.c.sequence
        newest, oldest = (self.connection.scalar(select(end(number))) or 0 for end in (func.max, func.min))
        top = min(newest + 1, window.before or newest + 1)
        query = select(table).where(number < top, number >= top - ROWS_A_SEARCH, *conditions)
        if window.text:
            query = query.where(or_(*(text.icontains(window.text, autoescape=True) for text in texts)))
        rows = self.connection.execute(query.order_by(number.desc()).limit(window.limit + 1)).all()
        before = rows[window.limit - 1].sequence if len(rows) > window.limit else top - ROWS_A_SEARCH
        return Page([read(row) for row in rows[: window.limit]], before if before > oldest else None)

    def first_ending(self, since: datetime) -> datetime | None:
        query = select(func.min(runs.c.ended_at)).where(_IS_MEASURED, runs.c.ended_at >= since.timestamp())
        return (moment := self.connection.scalar(query)) and datetime.fromtimestamp(moment, UTC)

    def period(self, start: datetime, end: datetime) -> Period:
        figures = select(
            func.count().label("runs"),
            func.count(case((runs.c.status == "failed", 1))).label("failed"),
            func.count(runs.c.mark).label("rated"),
            func.avg(runs.c.mark).label("rating"),
            *(func.avg(runs.c[name]).label(name) for name in ("tokens", "usd", "seconds")),
        ).where(_IS_MEASURED, runs.c.ended_at >= start.timestamp(), runs.c.ended_at < end.timestamp())
        return Period(start=start, **self.connection.execute(figures).one()._asdict())

    def changes(self, after: int, limit: int) -> list[Change]:
        query = select(changes).where(changes.c.sequence > after).order_by(changes.c.sequence).limit(limit)
        return [
            Change(id=number, kind=kind, subject=subject) for number, kind, subject in self.connection.execute(query)
        ]

    def last_change(self) -> int:
        return self.connection.scalar(select(func.max(changes.c.sequence))) or 0

    def publish(self) -> None:
        """Ends a transaction. Writers take turns, so the feed is in the order of their commits."""
        for kind, subject in self.changed:
            (number,) = self.connection.execute(_NOTE, {"kind": kind, "subject": subject}).inserted_primary_key or (1,)
            if number % CHANGES_BETWEEN_TRIMS == 0:
                self.connection.execute(changes.delete().where(changes.c.sequence <= number - CHANGES_KEPT))


def _field(table: Table, name: str) -> Any:
    return type_coerce(table.c.body, JSON)[name]


def _texts(table: Table, *names: str) -> list[ColumnElement[Any]]:
    return [_field(table, name).as_string() for name in names]
