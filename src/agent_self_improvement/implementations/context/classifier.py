"""Tells which of a closed set of labels an input has, from the embeddings of labelled cases.

It is kernel ridge regression. The one matrix inverse that fits it also gives, exactly, what it would say of each case
had it never seen it. Those answers calibrate its confidence, and stand in for it when such a case is under test.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import chain, islice, zip_longest
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agent_self_improvement.contracts.cases import Case
from agent_self_improvement.contracts.context import Embedder, Guess
from agent_self_improvement.implementations.context.ranking import as_matrix

Matrix = NDArray[np.floating[Any]]
Labeller = Callable[[Case], str]

SHARPNESS, RIDGE = 2.0, 0.1
MOST_CASES = 3000
"""The fit grows with the cube of this, and each process makes its own."""
LEAST_COSINE = 0.3
"""An input that is no nearer than this to any case is of a kind that the calibration never saw."""
CALIBRATION_RIDGE, NEWTON_STEPS = 0.1, 20


class LabelClassifier:
    def __init__(
        self, pool: Sequence[Case], embedder: Embedder, label_of: Labeller = attrgetter("expected_text")
    ) -> None:
        self._embedder, self._cases, self._label_of = embedder, _balanced(pool, label_of), label_of
        self._position = {case.group: position for position, case in enumerate(self._cases)}
        self._labels = tuple(sorted(set(map(label_of, self._cases))))
        self._answers = np.searchsorted(self._labels, [*map(label_of, self._cases)])
        self._vectors = as_matrix(embedder.embed([case.input for case in self._cases], keep=True))

        targets = np.eye(len(self._labels), dtype=np.float32)[self._answers]
        kernel = _kernel(self._vectors @ self._vectors.T)
        inverse = np.linalg.inv(kernel + np.float32(RIDGE) * np.eye(len(kernel), dtype=np.float32))
        self._weights = inverse @ targets
        self._unseen_scores = targets - self._weights / np.diag(inverse)[:, None]
        self._calibration = _logistic_fit(_signs(self._unseen_scores), self._unseen_scores.argmax(1) == self._answers)

    def guess(self, text: str, count: int, without_group: str | None = None) -> tuple[Guess, list[Case]]:
        """The likeliest labels, and for each of them its case that is nearest to the text."""
        own, cosines = self._cosines(text, without_group)
        scores = _kernel(cosines) @ self._weights if own is None else self._unseen_scores[own]
        nearest = (np.where(self._answers == label, cosines, -np.inf) for label in np.argsort(-scores, kind="stable"))
        shown = list(islice((self._cases[each.argmax()] for each in nearest if each.max() > -np.inf), count))
        chance = float(_sigmoid(_signs(scores[None]) @ self._calibration)[0]) if cosines.max() >= LEAST_COSINE else 0
        shortlist = tuple(map(self._label_of, shown))
        return Guess(labels=self._labels, shortlist=shortlist, confidence=round(chance, 3)), shown

    def nearest(self, text: str, labels: Sequence[str], count: int, without_group: str | None = None) -> list[Case]:
        """The cases nearest to the text, from each of these labels in turn."""
        cosines = self._cosines(text, without_group)[1]
        order = np.argsort(-cosines, kind="stable")[: np.isfinite(cosines).sum()]
        by_label = (
            [self._cases[at] for at in order[self._answers[order] == self._labels.index(it)][:count]] for it in labels
        )
        return list(islice(filter(None, chain.from_iterable(zip_longest(*by_label))), count))

    def _cosines(self, text: str, without_group: str | None) -> tuple[int | None, Matrix]:
        """With the position of the case to leave out, if it is here."""
        own = self._position.get(without_group or "")
        if own is None:
            return None, self._vectors @ as_matrix(self._embedder.embed([text]))[0]
        return own, np.where(np.arange(len(self._cases)) == own, -np.inf, self._vectors @ self._vectors[own])


def _balanced(pool: Sequence[Case], label_of: Labeller) -> list[Case]:
    """Each group's first case, as a race takes. The labels go in turn, so that the limit never costs a rare one."""
    by_label = defaultdict(list)
    for case in reversed({case.group: case for case in reversed(pool)}.values()):
        by_label[label_of(case)].append(case)
    return list(islice(filter(None, chain.from_iterable(zip_longest(*by_label.values()))), MOST_CASES))


def _kernel(cosines: Matrix) -> Matrix:
    return np.asarray(np.exp(SHARPNESS * (cosines - 1)))


def _signs(scores: Matrix) -> Matrix:
    """What speaks for the best label: its score, and its lead over the next."""
    ordered = np.sort(np.column_stack([np.zeros(len(scores)), scores]), axis=1)
    return np.column_stack([np.ones(len(scores)), ordered[:, -1], ordered[:, -1] - ordered[:, -2]])


def _logistic_fit(signs: Matrix, is_right: NDArray[np.bool_]) -> Matrix:
    weights, penalty = np.zeros(signs.shape[1]), CALIBRATION_RIDGE * np.eye(signs.shape[1])
    for _ in range(NEWTON_STEPS):
        chances = _sigmoid(signs @ weights)
        curvature = (signs.T * (chances * (1 - chances))) @ signs + penalty
        weights += np.linalg.solve(curvature, signs.T @ (is_right - chances) - penalty @ weights)
    return weights


def _sigmoid(odds: Matrix) -> Matrix:
    return np.asarray((1 + np.tanh(odds / 2)) / 2)
