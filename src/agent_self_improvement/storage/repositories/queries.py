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
    Select,
    Table,
    Text,
    case,
    cast,
    exists,
    func,
    literal_column,
    or_,
    select,
    type_coerce,
)
from sqlalchemy.dialects.postgresql import TSQUERY

from agent_self_improvement.contracts.cases import DISLIKED, LIKED, Case
from agent_self_improvement.contracts.runs import Run
from agent_self_improvement.contracts.stored.history import AuditEntry
from agent_self_improvement.contracts.stored.memory import NEVER, Fact
from agent_self_improvement.contracts.stored.queries import CaseOutline, Change, Chat, Page, Period, RunFilter, Window
from agent_self_improvement.storage import feed
from agent_self_improvement.storage.repositories.base import Repository, parsed
from agent_self_improvement.storage.tables import audit_log, cases, facts, runs

Item = TypeVar("Item")

ROWS_A_SEARCH = 10_000
OPENING_CHARACTERS = 200

_IS_ROOT = (runs.c.root_id + "").is_(None)
_IS_MEASURED = runs.c.tokens.is_not(None)


class SqlQueries(Repository):
    def runs(self, window: Window, only: RunFilter) -> Page[tuple[Run, float | None]]:
        ratings = {"good": runs.c.mark >= LIKED, "bad": runs.c.mark <= DISLIKED, "unrated": runs.c.mark.is_(None)}
        named = {"status": only.status, "user_id": only.user, "session": only.session, "token": only.token}
        among = [runs.c[name] == value for name, value in named.items() if value is not None]
        conditions = [_IS_ROOT, *([ratings[only.rated]] if only.rated else [])]
        conditions += [self._field(runs, "version").as_integer() == only.version] if only.version else []
        if window.text and self._is_postgresql:
            conditions += [*among, _has_words(window.text)]
            return self._page(runs, replace(window, text=""), [], conditions, _marked_run, is_bounded=False)
        texts = [runs.c.id, runs.c.user_id, runs.c.token, *self._texts(runs, "input", "output", "error")]
        return self._page(runs, window, texts, conditions, _marked_run, among)

    def chats(self, window: Window, token: str, user_prefix: str) -> Page[Chat]:
        other = runs.alias()
        is_later = (
            other.c.session == runs.c.session,
            other.c.user_id == runs.c.user_id,
            other.c.sequence > runs.c.sequence,
        )
        is_last = ~exists().where(*is_later, (other.c.root_id + "").is_(None))

        def read(row: Row[Any]) -> Chat:
            turns = select(runs).where(*_same_session(row))
            first, _ = _marked_run(self.connection.execute(turns.order_by(runs.c.sequence).limit(1)).one())
            opening, last_at = first.input[:OPENING_CHARACTERS], _marked_run(row)[0].started_at
            return Chat(session=row.session, opening=opening, turns=self._count(turns), last_at=last_at)

        conditions = [_IS_ROOT, runs.c.user_id == user_prefix + runs.c.session, is_last]
        return self._page(runs, window, self._texts(runs, "input"), conditions, read, [runs.c.token == token])

    def turns_around(self, run_id: str, count: int) -> tuple[list[tuple[Run, float | None]], int, int]:
        own = self.connection.execute(select(runs).where(runs.c.id == run_id, _IS_ROOT)).first()
        if own is None or own.session is None:
            return [], 0, 0
        turns, number = select(runs).where(*_same_session(own)), runs.c.sequence
        sides = turns.where(number < own.sequence), turns.where(number > own.sequence)
        before = self.connection.execute(sides[0].order_by(number.desc()).limit(count)).all()
        after = self.connection.execute(sides[1].order_by(number).limit(count)).all()
        shown = [_marked_run(row) for row in (*before[::-1], own, *after)]
        return shown, self._count(sides[0]) - len(before), self._count(sides[1]) - len(after)

    def _count(self, query: Select[Any]) -> int:
        return self.connection.scalars(query.with_only_columns(func.count(), maintain_column_froms=True)).one()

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

    def facts(self, window: Window, user: str | None = None, *, held: bool = False) -> Page[Fact]:
        def read(row: Row[Any]) -> Fact:
            return parsed(Fact.model_validate_json, row.body)

        texts = [facts.c.id, facts.c.user_id, *self._texts(facts, "key", "value")]
        among = [] if user is None else [facts.c.user_id == user]
        among += [facts.c.added == NEVER] if held else []
        return self._page(facts, window, texts, [facts.c.retired + 0 == NEVER], read, among)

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
        among: Sequence[ColumnElement[bool]] = (),
        *,
        is_bounded: bool = True,
    ) -> Page[Item]:
        """An index finds the rows that are `among` those wanted. Only so many of them are tested for the rest."""
        number = table.c.sequence
        among = [*among, number < (window.before or NEVER)]
        furthest = select(number).where(*among).order_by(number.desc()).offset(ROWS_A_SEARCH).limit(1)
        beyond = self.connection.scalar(furthest) if is_bounded else None
        query = select(table).where(*among, number > (beyond or 0), *conditions)
        if window.text:
            query = query.where(or_(*(text.icontains(window.text, autoescape=True) for text in texts)))
        rows = self.connection.execute(query.order_by(number.desc()).limit(window.limit + 1)).all()
        before = rows[window.limit - 1].sequence if len(rows) > window.limit else beyond and beyond + 1
        return Page([read(row) for row in rows[: window.limit]], before)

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


def _marked_run(row: Row[Any]) -> tuple[Run, float | None]:
    return parsed(Run.model_validate_json, row.body).model_copy(update={"status": row.status}), row.mark


def _same_session(row: Row[Any]) -> list[ColumnElement[bool]]:
    return [runs.c.session == row.session, runs.c.user_id == row.user_id, _IS_ROOT]


def _has_words(text: str) -> ColumnElement[bool]:
    """Matches every word as a prefix, through the tsvector index, so that one query covers all runs."""
    parsed = cast(func.plainto_tsquery(literal_column("'simple'"), text), Text)
    prefixes = cast(func.regexp_replace(parsed, "'( |$)", r"':*\1", "g"), TSQUERY)
    return func.run_words(runs.c.body).bool_op("@@")(prefixes) | (runs.c.id == text)
