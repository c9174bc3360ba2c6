"""Read-only queries for the page and the CLI: paged lists, time series and the change feed."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Literal

from agent_self_improvement.contracts.cases import Case
from agent_self_improvement.contracts.components.persistence import Store
from agent_self_improvement.contracts.ids import FactId, RunId
from agent_self_improvement.contracts.records import now
from agent_self_improvement.contracts.runs import Feedback, Run
from agent_self_improvement.contracts.stored.history import AuditEntry
from agent_self_improvement.contracts.stored.memory import Fact
from agent_self_improvement.contracts.stored.queries import Change, Chat, Page, Period, RunFilter, Window
from agent_self_improvement.page.origins import Origin, origins_in_run
from agent_self_improvement.runtime.durability import run_control

MOST_PERIODS, MOST_CHANGES, TURNS_A_SIDE = 48, 500, 3
STEPS = [timedelta(minutes=count) for count in (1, 5, 15, 60, 240, 1440, 7 * 1440, 30 * 1440)]


@dataclass(frozen=True)
class Queries:
    _store: Store

    def runs(self, window: Window, only: RunFilter) -> Page[tuple[Run, float | None]]:
        with self._store.read() as uow:
            return uow.queries.runs(window, only)

    def chats(self, window: Window, token: str, user_prefix: str) -> Page[Chat]:
        with self._store.read() as uow:
            return uow.queries.chats(window, token, user_prefix)

    def turns_around(self, run_id: str) -> tuple[list[tuple[Run, float | None]], int, int]:
        with self._store.read() as uow:
            return uow.queries.turns_around(run_id, TURNS_A_SIDE)

    def feedback(self, run_ids: Collection[RunId]) -> dict[RunId, list[Feedback]]:
        with self._store.read() as uow:
            return uow.runs.feedback_by_run(run_ids)

    def origins(self, run_id: str, entry: int) -> list[Origin]:
        with self._store.read() as uow:
            return origins_in_run(uow, run_control.find(uow, run_id), entry)

    def cases(self, window: Window, split: Literal["learn", "heldout"] | None = None) -> Page[Case]:
        with self._store.read() as uow:
            return uow.queries.cases(window, split)

    def facts(self, window: Window, user: str | None = None, *, held: bool = False) -> Page[Fact]:
        with self._store.read() as uow:
            page = uow.queries.facts(window, user, held=held)
        return Page([fact for fact in page.items if not fact.has_expired], page.before)

    def facts_by_id(self, ids: Collection[str]) -> dict[FactId, Fact]:
        with self._store.read() as uow:
            return uow.memory.by_ids(ids)

    def in_slot(self, scope: str, slot: str) -> Fact | None:
        with self._store.read() as uow:
            fact = uow.memory.in_slot(scope, slot)
        return None if fact is None or fact.has_expired else fact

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
