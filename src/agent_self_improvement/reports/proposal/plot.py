"""Where a gain and its interval fall on an axis, whatever draws it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from agent_self_improvement.contracts.experiments import Comparison, Experiment


@dataclass(frozen=True)
class Plot:
    comparisons: Sequence[Comparison]
    ticks: Sequence[int]
    """In points, from the axis's left end to its right. Zero is always among them."""

    @classmethod
    def of(cls, experiment: Experiment | None) -> "Plot | None":
        comparisons = experiment.comparisons if experiment else []
        if not comparisons:
            return None
        low, high = min(-0.01, *(c.low for c in comparisons)), max(0.01, *(c.high for c in comparisons))
        step = next(step for step in (5, 10, 20, 25) if (high - low) * 100 / step <= 8)
        return cls(
            comparisons, range(math.floor(low * 100 / step) * step, math.ceil(high * 100 / step) * step + 1, step)
        )

    def position(self, gain: float) -> float:
        """From 0 at the left end to 1 at the right."""
        return (gain * 100 - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])
