"""What model calls cost, and the limit on it."""

import asyncio
import math
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field

from agent_self_improvement.contracts.errors import BudgetExhausted
from agent_self_improvement.contracts.records import Record
from agent_self_improvement.text.formatting import counted


class Usage(Record):
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    usd: float | None = 0.0
    """None once any call had no known price."""

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def times(self, other: "Usage") -> float:
        """How many times as much this costs. Tokens stand in for a price that is unknown or nothing."""
        if other.usd == 0 and self.usd != 0:
            return math.inf
        return self.usd / other.usd if other.usd and self.usd is not None else self.tokens / max(other.tokens, 1)

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            calls=self.calls + other.calls,
            input_tokens=self.input_tokens + other.input_tokens,
            output_tokens=self.output_tokens + other.output_tokens,
            usd=None if self.usd is None or other.usd is None else self.usd + other.usd,
        )

    def __str__(self) -> str:
        price = "unpriced" if self.usd is None else dollars(self.usd)
        return f"{counted(self.calls, 'call')}, {counted(self.tokens, 'token')}, {price}"


def dollars(usd: float) -> str:
    return f"${usd:.2f}" if usd == 0 or usd >= 0.1 else f"${usd:.4f}"


@dataclass(eq=False)
class Budget:
    """A limit that calls reserve against before they are made. A child also draws on its parent."""

    max_calls: float = math.inf
    max_usd: float = math.inf
    parent: "Budget | None" = None
    spent: Usage = field(default_factory=Usage)
    _reserved_usd: list[float] = field(default_factory=list)

    @property
    def root(self) -> "Budget":
        return self.parent.root if self.parent else self

    @property
    def calls_left(self) -> float:
        own = self.max_calls - self.spent.calls - len(self._reserved_usd)
        return min(own, self.parent.calls_left) if self.parent else own

    @property
    def usd_left(self) -> float:
        own = self.max_usd - (self.spent.usd or 0.0) - sum(self._reserved_usd)
        return min(own, self.parent.usd_left) if self.parent else own

    @property
    def has_reservations(self) -> bool:
        return self.parent.has_reservations if self.parent else bool(self._reserved_usd)

    def covers(self, usd: float) -> bool:
        return self.calls_left >= 1 and usd <= self.usd_left

    @property
    def tightest_limit(self) -> str:
        return "max_calls" if self.calls_left < 1 else "max_usd"

    def exhausted(self, limit: str | None = None) -> BudgetExhausted:
        if self.parent and self.max_calls == self.max_usd == math.inf:  # It only counts a part of the spending.
            return self.parent.exhausted(limit)
        limit = limit or self.tightest_limit
        return BudgetExhausted(
            f"The budget ran out after {self.spent}. Raise `{limit}=` (limits.{limit}), or run it again.", limit=limit
        )

    def admit(self, calls: int, usd: float) -> bool:
        """Asked just before a reservation. False means "not yet", which only a budget that is stored ever says."""
        return self.parent.admit(calls, usd) if self.parent else True

    @asynccontextmanager
    async def reserving(self, usd: float) -> AsyncIterator[None]:
        """Holds the most that a call could cost, while it is made."""
        while not (self.covers(usd) and self.admit(1, usd)):
            if not self.covers(usd) and not self.has_reservations:
                raise self.exhausted()
            await asyncio.sleep(0.01)  # Calls in flight seldom cost what they reserved.
        self.reserve(usd)
        try:
            yield
        finally:
            self.release(usd)

    @contextmanager
    def setting_aside(self, calls: int, usd: float) -> Iterator[None]:
        """Holds a share while it is being spent, here or in another process."""
        shares = [usd, *[0.0] * (calls - 1)]
        for share in shares:
            self.reserve(share)
        try:
            yield
        finally:
            for share in shares:
                self.release(share)

    def write_off(self, calls: int, usd: float) -> None:
        """Lowers the limit by a share that may have been spent, and was never reported."""
        self.max_calls, self.max_usd = self.max_calls - calls, self.max_usd - usd
        if self.parent:
            self.parent.write_off(calls, usd)

    def reserve(self, usd: float) -> None:
        self._reserved_usd.append(usd)
        if self.parent:
            self.parent.reserve(usd)

    def release(self, usd: float) -> None:
        self._reserved_usd.remove(usd)
        if self.parent:
            self.parent.release(usd)

    def charge(self, usage: Usage) -> None:
        self.spent += usage
        if self.parent:
            self.parent.charge(usage)
