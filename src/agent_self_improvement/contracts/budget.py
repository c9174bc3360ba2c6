"""What model calls cost, and the limit on it."""

import math
from dataclasses import dataclass, field

from agent_self_improvement.contracts.records import Record
from agent_self_improvement.contracts.text import counted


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
