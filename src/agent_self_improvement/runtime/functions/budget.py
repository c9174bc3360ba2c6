"""Holds a user's function to a job's budget, although what a case takes is known only afterwards.

A job's first case runs alone. Each later one reserves the most that any has taken. As each model call starts, the
case reserves the most that the call can cost, and is stopped there if the budget cannot cover it.
"""

import asyncio
import math
import threading
from collections.abc import AsyncIterator, Sequence
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass, field
from typing import Protocol
from weakref import WeakKeyDictionary

from agent_self_improvement.capture.calls import requests_in
from agent_self_improvement.capture.conventions import is_model_call
from agent_self_improvement.capture.spans import Span
from agent_self_improvement.contracts.budget import Budget, Usage, dollars
from agent_self_improvement.contracts.errors import BudgetExhausted

_changing = threading.Lock()
"""A function asks from its own threads."""


class Prices(Protocol):
    def costs(self, spans: Sequence[Span]) -> list[Usage]: ...

    def worst_cost(self, span: Span) -> float: ...


class OverBudget(BaseException):
    """Stops the function. Its own `except Exception` must not take this for an error to retry."""


@dataclass
class _Cases:
    """Those of one job."""

    most_calls: int = 0
    most_usd: float = 0.0
    under_way: int = 0
    line: asyncio.Lock = field(default_factory=asyncio.Lock)
    """Results are read in order, so the last of the budget must go to the earliest cases."""

    def admit(self, hold: "Hold") -> bool:
        budget, calls = hold.budget, max(self.most_calls, 1)
        if not self.most_calls and self.under_way and min(budget.calls_left, budget.usd_left) < math.inf:
            return False
        if budget.has_reservations:
            return hold.grow(calls, self.most_usd)
        if not budget.covers(self.most_usd):
            raise hold.exhausted()
        return hold.grow(int(min(calls, budget.calls_left)), self.most_usd)


@dataclass
class FunctionBudget:
    """What one function has taken in this process."""

    is_captured: bool = False
    dearest_call: float = 0.0
    largest_reserve: float = 0.0
    """The most that one call has had to reserve."""
    _jobs: WeakKeyDictionary[Budget, _Cases] = field(default_factory=WeakKeyDictionary)

    @asynccontextmanager
    async def holding(self, budget: Budget, prices: Prices) -> AsyncIterator["Hold"]:
        hold, cases = Hold(self, budget, prices), self._jobs.setdefault(budget, _Cases())
        async with cases.line:
            while not cases.admit(hold):
                await asyncio.sleep(0.01)
        cases.under_way += 1
        try:
            yield hold
        finally:
            cases.under_way -= 1
            hold.release()

    def charge(self, hold: "Hold", calls: Sequence[Usage]) -> None:
        cases, prices = self._jobs[hold.budget], [call.usd or 0.0 for call in calls]
        cases.most_calls, cases.most_usd = max(cases.most_calls, len(calls)), max(cases.most_usd, hold.usd, sum(prices))
        self.dearest_call = max([self.dearest_call, *prices])
        hold.budget.charge(sum(calls, Usage()))


@dataclass
class Hold:
    """What one case has reserved."""

    seen: FunctionBudget
    budget: Budget
    prices: Prices
    refusal: str | None = None
    """The limit at which the function was stopped."""
    is_abandoned: bool = False
    """Nobody waits for the function any more, though its thread may run on."""
    usd: float = 0.0
    _calls: int = 0
    _is_over: bool = False
    _spans: list[Span] = field(default_factory=list)
    _held: ExitStack = field(default_factory=ExitStack)

    def grow(self, calls: int, usd: float) -> bool:
        with _changing:
            return self._fits(calls, usd) and self.budget.admit(calls, usd) and self._take(calls, usd)

    def exhausted(self) -> BudgetExhausted:
        """A job that has spent little must say why it stopped."""
        limit, reserve = self.refusal or self.budget.tightest_limit, self.seen.largest_reserve
        if limit == "max_calls":
            return self.budget.exhausted(limit)
        return BudgetExhausted(
            f"The budget ran out after {self.budget.spent}, as a call of your function could cost {dollars(reserve)}. "
            "A reply with no limit, or a prompt that is not captured, is taken to fill the model's context. "
            "Set `max_tokens` in the call, set the model's context_tokens in asi.toml, or raise `max_usd=`.",
            limit=limit,
            reserved_usd=reserve,
        )

    def release(self) -> None:
        with _changing:
            self._is_over = True
            self._held.close()

    def on_start(self, span: Span) -> None:
        if not is_model_call(span):
            return
        with _changing:
            is_allowed = not self.is_abandoned if self._is_over else self._cover(span)
        # To raise in a thread of the function's own could leave it waiting for that thread for ever.
        if not is_allowed and span.is_shared is None:
            self.refusal = self.refusal or self.budget.tightest_limit
            raise OverBudget

    def _cover(self, span: Span) -> bool:
        self._spans.append(span)
        requests = requests_in(self._spans)
        calls, usd = len(requests), 0.0
        if self.budget.usd_left < math.inf:
            done = self.prices.costs([each for each in self._spans if each.ended_at])
            self.seen.dearest_call = max([self.seen.dearest_call, *(each.usd or 0.0 for each in done)])
            under_way = (layers for layers in requests if not any(each.ended_at for each in layers))
            # Each layer gives a bound of its own, and the one that shows the most gives the closest.
            bounds = (min(filter(None, map(self.prices.worst_cost, layers)), default=0) for layers in under_way)
            worst = [max(self.seen.dearest_call, bound) for bound in bounds]
            self.seen.largest_reserve = max([self.seen.largest_reserve, *worst])
            usd = sum(each.usd or 0.0 for each in done) + sum(worst)
        calls, usd = max(calls, self._calls), max(usd, self.usd)
        if (calls, usd) == (self._calls, self.usd):
            return True
        if not self._fits(calls, usd):
            return False
        self.budget.admit(calls - self._calls, usd - self.usd)  # A function cannot be made to wait out a pause.
        return self._take(calls, usd)

    def _fits(self, calls: int, usd: float) -> bool:
        return calls - self._calls <= self.budget.calls_left and usd - self.usd <= self.budget.usd_left

    def _take(self, calls: int, usd: float) -> bool:
        with self._held.pop_all():
            self._held.enter_context(self.budget.setting_aside(calls, usd))
        self._calls, self.usd = calls, usd
        return True
