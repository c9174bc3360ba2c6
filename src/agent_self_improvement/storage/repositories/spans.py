"""Received spans."""

import time
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from sqlalchemy import Column, bindparam, select

from agent_self_improvement.contracts.ids import RunId
from agent_self_improvement.contracts.stored.spans import SpanLink, SpanRecord
from agent_self_improvement.storage.repositories.base import Repository, batches, parsed
from agent_self_improvement.storage.tables import spans

_LINK = spans.update().where(spans.c.id == bindparam("span_id"))
_NEWEST = spans.c.sequence.desc()


class SqlSpans(Repository):
    def add(self, records: Sequence[SpanRecord]) -> None:
        at = time.time()
        rows = {it.key: {"trace": it.trace, "received_at": at, "body": self._dump(it)} for it in records}
        self._insert_missing(spans, rows)

    def known(self, traces: Collection[str]) -> set[str]:
        return self._values(spans.c.trace, spans.c.trace, traces)

    def around(self, traces: Collection[str]) -> list[tuple[SpanRecord, RunId | None]]:
        query = select(spans.c.body, spans.c.run_id).order_by(spans.c.sequence)
        queries = (query.where(spans.c.trace.in_(batch)) for batch in batches(self._with_relatives(traces)))
        rows = (row for each in queries for row in self.connection.execute(each))
        return [(parsed(SpanRecord.model_validate_json, body), run_id and RunId(run_id)) for body, run_id in rows]

    def neighbours(self, follows: Mapping[str, int], leads: Mapping[str, int]) -> set[str]:
        found = set[str]()
        for column, wanted in ((spans.c.leads, follows), (spans.c.follows, leads)):
            for link in self._values(column, column, wanted):
                query = select(spans.c.trace).where(column == link).order_by(_NEWEST).limit(wanted[link])
                found.update(self.connection.scalars(query))
        return found

    def relink(self, traces: Collection[str], links: Mapping[str, SpanLink]) -> None:
        for batch in batches(traces):
            self._update(spans, spans.c.trace.in_(batch), received_at=time.time(), **vars(SpanLink()))
        if links:
            self.connection.execute(_LINK, [{"span_id": key, **vars(link)} for key, link in links.items()])

    def run_of(self, trace: str) -> RunId | None:
        query = select(spans.c.run_id).where(spans.c.trace == trace, spans.c.run_id.is_not(None)).order_by(_NEWEST)
        return (found := self.connection.scalar(query.limit(1))) and RunId(found)

    def latest_advice(self) -> str | None:
        is_a_call = spans.c.run_id.is_not(None) | spans.c.advice.is_not(None)
        advice: str | None = self.connection.scalar(select(spans.c.advice).where(is_a_call).order_by(_NEWEST).limit(1))
        return advice

    def drop_before(self, moment: float) -> None:
        self._delete_from(spans, spans.c.received_at < moment)

    def drop_unlinked(self) -> None:
        self._delete_from(spans, spans.c.trace.not_in(select(spans.c.trace).where(spans.c.run_id.is_not(None))))

    def drop_of(self, run_ids: Collection[str]) -> None:
        """The later turns of a conversation repeat the earlier ones, so all of them go."""
        for batch in batches(self._with_relatives(self._values(spans.c.trace, spans.c.run_id, run_ids))):
            self._delete_from(spans, spans.c.trace.in_(batch))

    def _with_relatives(self, traces: Collection[str]) -> set[str]:
        found, new = {*traces}, {*traces}
        while new:
            conversations = self._values(spans.c.conversation, spans.c.trace, new)
            new = self._values(spans.c.trace, spans.c.conversation, conversations) - found
            found |= new
        return found

    def _values(self, column: Column[Any], where: Column[Any], among: Collection[str]) -> set[str]:
        queries = (select(column).where(where.in_(batch)) for batch in batches(among))
        return {value for query in queries for value in self.connection.scalars(query) if value is not None}
