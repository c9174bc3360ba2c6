"""Circuit breakers that span runs. Their counts are in the store, so they hold in every process.

Those that bind a single run count from its log instead, and stand where they apply.
"""

import asyncio
import math
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from weakref import WeakSet

from agent_self_improvement.contracts.budget import Budget
from agent_self_improvement.contracts.components.persistence import Store, UnitOfWork
from agent_self_improvement.contracts.errors import BreakerOpen, InputError, StoreError, unknown
from agent_self_improvement.contracts.proposals import OPERATOR
from agent_self_improvement.contracts.records import Record, now
from agent_self_improvement.contracts.settings import BreakerSettings
from agent_self_improvement.contracts.stored.breakers import Gauge
from agent_self_improvement.storage import audit

FAILURES, CALLS, USD, SELF_CHANGES = NAMES = "failures", "calls_a_day", "usd_a_day", "self_changes_an_hour"
WINDOWS = {CALLS: timedelta(days=1), USD: timedelta(days=1), SELF_CHANGES: timedelta(hours=1)}
SECONDS_BETWEEN_TRIES = 0.1


class Reading(Record):
    name: str
    count: float
    limit: float | None
    open_until: datetime | None

    def __str__(self) -> str:
        until = f"{self.open_until:%Y-%m-%d %H:%M:%S} UTC" if self.open_until else "the limit is raised"
        return (
            f"The {self.name} breaker is open until {until}: its count is {self.count:g} and its limit {self.limit:g}. "
            f"To close it now, run `asi breakers reset {self.name}`, or raise breakers.{self.name} in asi.toml."
        )


def run_limit(name: str, what: str) -> BreakerOpen:
    return BreakerOpen(name, f"{what} If the task needs more, raise breakers.{name} in asi.toml, and resume the run.")


@dataclass(frozen=True)
class Breakers:
    _store: Store
    settings: BreakerSettings
    _in_flight: WeakSet[Budget] = field(default_factory=WeakSet)
    """The meters of this process's calls that hold a reservation."""

    def list(self) -> Sequence[Reading]:
        """Returns each circuit breaker's count, limit and state."""
        with self._store.read() as uow:
            gauges = [self.failures(uow, uow.state.get().active), *(self._window(uow, name) for name in WINDOWS)]
        return [self.reading(gauge) for gauge in gauges]

    def reset(self, name: str) -> None:
        """Closes the breaker with this name, and resets its count."""
        if name not in NAMES and name in BreakerSettings.model_fields:
            raise InputError(
                f"{name} has no count to reset. Raise it under [breakers] in asi.toml, and resume the run."
            )
        if name not in NAMES:
            raise unknown("breaker", name, NAMES)
        with self._store.write() as uow:
            uow.gauges.remove(name)
            audit.record(uow, OPERATOR, "breaker.reset", name)

    def reading(self, gauge: Gauge) -> Reading:
        limit = getattr(self.settings, gauge.name)
        has_room = limit is None or (gauge.name != USD and gauge.amount < limit)
        is_open = gauge.tripped and gauge.until > now() and not has_room
        return Reading(name=gauge.name, count=gauge.amount, limit=limit, open_until=gauge.until if is_open else None)

    def failures(self, uow: UnitOfWork, version: int | None) -> Gauge:
        """Failed runs in a row. Another version starts from none, so a rollback closes the breaker."""
        gauge = uow.gauges.get(FAILURES)
        return gauge if gauge and gauge.version == version else Gauge(name=FAILURES, until=now(), version=version)

    def count_failure(self, uow: UnitOfWork, version: int | None) -> None:
        """After the cool-down runs are let in again, and the next failure starts another."""
        if version != uow.state.get().active:
            return
        gauge = self.failures(uow, version)
        tripped = gauge.amount + 1 >= self.settings.failures
        until = now() + timedelta(seconds=self.settings.cooldown_seconds)
        uow.gauges.save(gauge.model_copy(update={"amount": gauge.amount + 1, "tripped": tripped, "until": until}))
        if tripped and not gauge.tripped:
            audit.record(uow, "kernel", "breaker.opened", FAILURES)

    def count_success(self, uow: UnitOfWork) -> None:
        uow.gauges.remove(FAILURES)

    def count_self_change(self) -> None:
        self._refuse(self._store.start_write(lambda uow: self._take(uow, {SELF_CHANGES: 1}), [SELF_CHANGES]).result())

    async def usd_left(self) -> float:
        if (limit := self.settings.usd_a_day) is None:
            return math.inf
        return limit - (await self._store.read_async(lambda uow: self._window(uow, USD))).amount

    @asynccontextmanager
    async def spending(self, worst_usd: float, metered: Budget) -> AsyncIterator[None]:
        """Reserves a live call's worst cost, then settles for what was charged to `metered`."""
        if reserved := self._limited({CALLS: 1, USD: worst_usd}):
            await self._reserve(reserved, metered)
        try:
            yield
        finally:
            spent = {CALLS: metered.spent.calls, USD: metered.spent.usd or 0}
            try:
                if rest := {name: spent[name] - amount for name, amount in reserved.items() if spent[name] != amount}:
                    with suppress(StoreError):  # The reservation stands then, and the reply is not lost.
                        await asyncio.wrap_future(self._store.start_write(lambda uow: self._add(uow, rest), [*rest]))
            finally:
                self._in_flight.discard(metered)

    async def _reserve(self, amounts: dict[str, float], metered: Budget) -> None:
        """Calls in flight seldom cost what they reserved, so one that lacks only their dollars waits for them."""

        def reserve(uow: UnitOfWork) -> Sequence[Gauge] | None:
            self._in_flight.discard(metered)  # A transaction may be run again.
            if self._in_flight and [gauge.name for gauge in self._over(uow, amounts)] == [USD]:
                return None
            if not (over := self._take(uow, amounts)):
                self._in_flight.add(metered)
            return over

        while (over := await asyncio.wrap_future(self._store.start_write(reserve, [*amounts]))) is None:
            await asyncio.sleep(SECONDS_BETWEEN_TRIES)
        self._refuse(over)

    def _limited(self, amounts: dict[str, float]) -> dict[str, float]:
        return {name: amount for name, amount in amounts.items() if getattr(self.settings, name) is not None}

    def _take(self, uow: UnitOfWork, amounts: dict[str, float]) -> Sequence[Gauge]:
        """Adds all of the amounts or none. The result is the gauges that have no room."""
        if not (over := self._over(uow, amounts)):
            self._add(uow, amounts)
        for gauge in (each for each in over if not each.tripped):
            uow.gauges.save(gauge.model_copy(update={"tripped": True}))
            audit.record(uow, "kernel", "breaker.opened", gauge.name)
        return over

    def _over(self, uow: UnitOfWork, amounts: dict[str, float]) -> Sequence[Gauge]:
        gauges = (self._window(uow, name) for name in amounts)
        return [it for it in gauges if it.amount + amounts[it.name] > getattr(self.settings, it.name)]

    def _add(self, uow: UnitOfWork, amounts: dict[str, float]) -> None:
        for name, amount in amounts.items():
            gauge = self._window(uow, name)
            uow.gauges.save(gauge.model_copy(update={"amount": max(0, gauge.amount + amount), "tripped": False}))

    def _refuse(self, over: Sequence[Gauge]) -> None:
        for gauge in over:
            limit = getattr(self.settings, gauge.name)
            reading = Reading(name=gauge.name, count=gauge.amount, limit=limit, open_until=gauge.until)
            raise BreakerOpen(gauge.name, str(reading))

    def _window(self, uow: UnitOfWork, name: str) -> Gauge:
        gauge = uow.gauges.get(name)
        return gauge if gauge and gauge.until > now() else Gauge(name=name, until=now() + WINDOWS[name])
