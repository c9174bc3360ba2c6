"""Turns signals into the chance that an answer is right: a logistic fit that is drawn towards a prior."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from agent_self_improvement.contracts.stored.confidence import Forecast, Signals

Floats = NDArray[np.float64]

PRIOR: Floats = np.array([-1.5, 3.5, 0.0, 2.0])
"""For the columns of `_features`. With no case near, it gives 0.88 if every sample agrees, and 0.18 if none does."""
PRIOR_PRECISION = 0.3
FEWEST_OUTCOMES, FEWEST_OF_EACH = 30, 5
FOLDS = 5
MOST_STEPS, LONGEST_STEP, TOLERANCE = 100, 1.0, 1e-6


@dataclass(frozen=True)
class Fit:
    weights: Floats
    is_calibrated: bool

    @classmethod
    def to(cls, outcomes: Sequence[Forecast]) -> "Fit":
        """The prior itself, until there are enough outcomes, both right and wrong."""
        right = sum(bool(each.was_right) for each in outcomes)
        if len(outcomes) < FEWEST_OUTCOMES or min(right, len(outcomes) - right) < FEWEST_OF_EACH:
            return cls(PRIOR, is_calibrated=False)
        return cls(_most_likely(outcomes), is_calibrated=True)

    def chances(self, signals: Sequence[Signals]) -> Floats:
        return _sigmoid(_features(signals) @ self.weights)


def out_of_sample(outcomes: Sequence[Forecast]) -> Floats:
    """Each one's chance, by a fit that has not seen its outcome."""
    chances, is_calibrated = np.empty(len(outcomes)), Fit.to(outcomes).is_calibrated
    for fold in range(FOLDS):
        others = [each for position, each in enumerate(outcomes) if position % FOLDS != fold]
        fit = Fit(_most_likely(others) if is_calibrated else PRIOR, is_calibrated)
        chances[fold::FOLDS] = fit.chances([each.signals for each in outcomes[fold::FOLDS]])
    return chances


def _most_likely(outcomes: Sequence[Forecast]) -> Floats:
    """By Newton's method, in short steps: a full one overshoots when the prior is far out."""
    features = _features([each.signals for each in outcomes])
    truths, weights = np.array([each.was_right for each in outcomes], float), PRIOR
    for _ in range(MOST_STEPS):
        chances = _sigmoid(features @ weights)
        slope = features.T @ (truths - chances) - PRIOR_PRECISION * (weights - PRIOR)
        curvature = (features.T * chances * (1 - chances)) @ features + PRIOR_PRECISION * np.eye(len(PRIOR))
        step = np.linalg.solve(curvature, slope)
        if (length := np.abs(step).max()) < TOLERANCE:
            break
        weights = weights + step * min(1, LONGEST_STEP / length)
    return weights


def _features(signals: Sequence[Signals]) -> Floats:
    """A near case counts for the answer if it expects it, and against it if not."""
    rows = [(1, each.agreement, each.closeness, each.closeness * (2 * each.support - 1)) for each in signals]
    return np.array(rows, float).reshape(-1, len(PRIOR))


def _sigmoid(logits: Floats) -> Floats:
    chances: Floats = 1 / (1 + np.exp(-logits))
    return chances
