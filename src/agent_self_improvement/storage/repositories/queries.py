"""Pages, searches and totals, each at a cost that does not grow with the store."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, Literal, TypeVar

from pydantic_core import from_json
from sqlalchemy import (
    JSON,
    ColumnElement,
    Row,
    Table,
    Text,
    case,
    cast,
    func,
    literal_column,
    or_,
    select,
    type_coerce,
)
from sqlalchemy.dialects.postgresql import TSQUERY

from agent_self_improvement.contracts.cases import DISLIKED, LIKED, Case
from agent_self_improvement.contracts.improvement import AuditEntry
from agent_self_improvement.contracts.memory import NEVER, Fact
from agent_self_improvement.contracts.runs import Run
from agent_self_improvement.contracts.stored.queries import CaseOutline, Change, Page, Period, RunFilter, Window
from agent_self_improvement.storage import feed
from agent_self_improvement.storage.repositories.base import Repository, parsed
from agent_self_improvement.storage.tables import audit_log, cases, facts, runs

Item = TypeVar("Item")

ROWS_A_SEARCH = 10_000

_IS_MEASURED = runs.c.tokens.is_not(None)


class SqlQueries(Repository):
    def runs(self, window: Window, only: RunFilter) -> Page[tuple[Run, float | None]]:
        ratings = {"good": runs.c.mark >= LIKED, "bad": runs.c.mark <= DISLIKED, "unrated": runs.c.mark.is_(None)}
        wanted = [
            (runs.c.status, only.status),
            (runs.c.user_id, only.user),
            (runs.c.session, only.session),
            (self._field(runs, "version").as_integer(), only.version),
        ]
        conditions = [(runs.c.root_id + "").is_(None), *(what == value for what, value in wanted if value is not None)]
        conditions += [ratings[only.rated]] if only.rated else []

        def read(row: Row[Any]) -> tuple[Run, float | None]:
            return parsed(Run.model_validate_json, row.body).model_copy(update={"status": row.status}), row.mark

        if window.text and self._is_postgresql:
            return self._page(runs, replace(window, text=""), [], [*conditions, _has_words(window.text)], read, NEVER)
        return self._page(runs, window, [runs.c.id, *self._texts(runs, "input", "output", "error")], conditions, read)

    def cases(self, window: Window, split: Literal["learn", "heldout"] | None) -> Page[Case]:
        def read(row: Row[Any]) -> Case:
            return Case(
                **parsed(from_json, row.body), group=row.group_id, split="learn" if row.split == "learn" else "heldout"
            )

        conditions = [(cases.c.split == "learn") == (split == "learn")] if split else []
        return self._page(cases, window, self._case_texts, conditions, read)

    def case_outlines(self, text: str = "") -> list[CaseOutline]:
        query = select(cases.c.id, cases.c.stamp, cases.c.split, *self._texts(cases, "tags"))
        if text:
            query = query.where(or_(*(each.icontains(text, autoescape=True) for each in self._case_texts)))
        return [
            CaseOutline(case_id, stamp, "learn" if split == "learn" else "heldout", tuple(from_json(tags or "[]")))
            for case_id, stamp, split, tags in self.connection.execute(query.order_by(cases.c.sequence.desc()))
        ]

    @property
    def _case_texts(self) -> list[ColumnElement[Any]]:
        return [
            cases.c.id,
            *self._texts(cases, "input", "scenario", "follow_ups", "expected", "expected_calls", "tags"),
        ]

    def facts(self, window: Window) -> Page[Fact]:
        texts, conditions = self._texts(facts, "key", "value", "user"), [facts.c.retired + 0 == NEVER]
        return self._page(facts, window, texts, conditions, lambda row: parsed(Fact.model_validate_json, row.body))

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
        reach: int | None = None,
    ) -> Page[Item]:
        number = table.c.sequence
        newest, oldest = (self.connection.scalar(select(end(number))) or 0 for end in (func.max, func.min))
        top = min(newest + 1, window.before or newest + 1)
        bottom = top - (reach or ROWS_A_SEARCH)
        query = select(table).where(number < top, number >= bottom, *conditions)
        if window.text:
            query = query.where(or_(*(text.icontains(window.text, autoescape=True) for text in texts)))
        rows = self.connection.execute(query.order_by(number.desc()).limit(window.limit + 1)).all()
        before = rows[window.limit - 1].sequence if len(rows) > window.limit else bottom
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
        return feed.after(self.connection, after, limit)

    def last_change(self) -> int:
        return feed.last(self.connection)

    @property
    def _is_postgresql(self) -> bool:
        return self.connection.dialect.name == "postgresql"

    def _field(self, table: Table, name: str) -> Any:
        if self._is_postgresql:  # It cannot turn JSON that holds a NUL into text.
            return cast(func.replace(table.c.body, r"\u0000", r"\u0020"), JSON)[name]
        return type_coerce(table.c.body, JSON)[name]

    def _texts(self, table: Table, *names: str) -> list[ColumnElement[Any]]:
        return [self._field(table, name).as_string() for name in names]


def _has_words(text: str) -> ColumnElement[bool]:
    """Matches every word as a prefix, through the tsvector index, so that one query covers all runs."""
    parsed = cast(func.plainto_tsquery(literal_column("'simple'"), text), Text)
    prefixes = cast(func.regexp_replace(parsed, "'( |$)", r"':*\1", "g"), TSQUERY)
    return func.run_words(runs.c.body).bool_op("@@")(prefixes) | (runs.c.id == text)
