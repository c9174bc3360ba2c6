"""Read-only queries for the page and the CLI: paged lists, time series and the change feed."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Literal

from agent_self_improvement.contracts.cases import Case
from agent_self_improvement.contracts.improvement import AuditEntry
from agent_self_improvement.contracts.memory import Fact
from agent_self_improvement.contracts.persistence import Store
from agent_self_improvement.contracts.records import now
from agent_self_improvement.contracts.runs import Run
from agent_self_improvement.contracts.stored.queries import Change, Page, Period, RunFilter, Window

MOST_PERIODS, MOST_CHANGES = 48, 500
STEPS = [timedelta(minutes=count) for count in (1, 5, 15, 60, 240, 1440, 7 * 1440, 30 * 1440)]


@dataclass(frozen=True)
class Queries:
    _store: Store

    def runs(self, window: Window, only: RunFilter) -> Page[tuple[Run, float | None]]:
        with self._store.read() as uow:
            return uow.queries.runs(window, only)

    def cases(self, window: Window, split: Literal["learn", "heldout"] | None = None) -> Page[Case]:
        with self._store.read() as uow:
            return uow.queries.cases(window, split)

    def facts(self, window: Window) -> Page[Fact]:
        with self._store.read() as uow:
            page = uow.queries.facts(window)
        return Page([fact for fact in page.items if not fact.has_expired], page.before)

    def audit(self, window: Window) -> Page[AuditEntry]:
        with self._store.read() as uow:
            return uow.queries.audit(window)

    def periods(self, days: float) -> tuple[timedelta, list[Period]]:
        """Returns totals since the first run in those days, in the finest step that gives at most 48 periods."""
        end = now()
        with self._store.read() as uow:
            first = uow.queries.first_ending(end - timedelta(days=days))
            if first is None:
                return STEPS[0], []
            step = next((step for step in STEPS if (end - first) / step <= MOST_PERIODS), STEPS[-1])
            start = first - (first - datetime.fromtimestamp(0, UTC)) % step
            starts = (start + number * step for number in range((end - start) // step + 1))
            return step, [uow.queries.period(moment, moment + step) for moment in starts]

    def changes(self, after: int) -> Sequence[Change]:
        with self._store.read() as uow:
            return uow.queries.changes(after, MOST_CHANGES)

    async def check(self) -> None:
        """Raises StoreError unless the store answers."""
        await self._store.read_async(lambda uow: uow.state.find())

    def last_change(self) -> int:
        with self._store.read() as uow:
            return uow.queries.last_change()
