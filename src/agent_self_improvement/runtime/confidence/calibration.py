"""Shows how far the confidence score can be trusted, and what each threshold would cost and buy."""

from dataclasses import dataclass

import numpy as np

from agent_self_improvement.contracts.records import Record
from agent_self_improvement.contracts.settings import ConfidenceSettings
from agent_self_improvement.runtime.confidence.fit import FEWEST_OF_EACH, FEWEST_OUTCOMES, Fit, Floats, out_of_sample
from agent_self_improvement.runtime.confidence.outcomes import WINDOW, Outcomes

THRESHOLDS = (0.3, 0.5, 0.7, 0.8, 0.9)


class Tradeoff(Record):
    threshold: float
    asks: float
    """The share of the scored runs that would ask."""
    kept: int
    """How many of the runs with an outcome would not."""
    right: float | None
    """The share of those that were right."""


class Calibration(Record):
    threshold: float | None
    is_scoring: bool
    is_calibrated: bool
    scored: int
    outcomes: int
    right: float | None
    brier: float | None
    """The mean squared error of scores that were made without their own outcomes."""
    base_brier: float | None
    """The same, had every run been given the share that were right."""
    thresholds: tuple[Tradeoff, ...]

    def __str__(self) -> str:
        if self.is_calibrated:
            return f"Calibrated on the outcomes of {self.outcomes:,} runs."
        return (
            f"Not calibrated yet, so a score is only a guess. That takes {FEWEST_OUTCOMES} runs with an outcome, "
            f"at least {FEWEST_OF_EACH} right and {FEWEST_OF_EACH} wrong, and there are {self.outcomes:,}."
        )


@dataclass(frozen=True)
class Confidence:
    _settings: ConfidenceSettings
    _outcomes: Outcomes

    def calibration(self) -> Calibration:
        """Measures how well the confidence score predicts a right answer, and what each threshold would do."""
        outcomes, threshold = self._outcomes.latest(), self._settings.threshold
        with self._outcomes.store.read() as uow:
            scored = uow.forecasts.latest(WINDOW)
        fit, truths = Fit.to(outcomes), np.array([each.was_right for each in outcomes], float)
        unseen, recent = out_of_sample(outcomes), fit.chances([each.signals for each in scored])
        right = _mean(truths)
        return Calibration(
            threshold=threshold,
            is_scoring=self._settings.is_scoring,
            is_calibrated=fit.is_calibrated,
            scored=len(scored),
            outcomes=len(outcomes),
            right=right,
            brier=_mean((unseen - truths) ** 2),
            base_brier=None if right is None else right * (1 - right),
            thresholds=tuple(
                Tradeoff(
                    threshold=each,
                    asks=float(np.mean(recent < each)),
                    kept=int(np.sum(unseen >= each)),
                    right=_mean(truths[unseen >= each]),
                )
                for each in sorted({*THRESHOLDS, *filter(None, [threshold])})
                if scored
            ),
        )


def _mean(values: Floats) -> float | None:
    return float(values.mean()) if len(values) else None
