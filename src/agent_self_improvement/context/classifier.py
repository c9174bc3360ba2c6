"""Tells which of a closed set of labels an input has, from the embeddings of labelled cases.

It is kernel ridge regression. The one matrix inverse that fits it also gives, exactly, what it would say of each case
had it never seen it. Those answers calibrate its confidence, and stand in for it when such a case is under test.
It gives the same for each case had it never seen the case's label, which shows how an input of an unknown kind looks.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import chain, islice, zip_longest
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agent_self_improvement.context.ranking import as_matrix
from agent_self_improvement.contracts.cases import Case
from agent_self_improvement.contracts.components.context import Embedder, Guess

Matrix = NDArray[np.floating[Any]]
Labeller = Callable[[Case], str]

SHARPNESS, RIDGE = 2.0, 0.1
MOST_CASES = 3000
"""The fit grows with the cube of this, and each process makes its own."""
TAIL = 0.05
"""A familiar input is more so than all but this share of unknown kinds, and than this share of the cases."""
CALIBRATION_RIDGE, NEWTON_STEPS = 0.1, 20


class LabelClassifier:
    def __init__(
        self, pool: Sequence[Case], embedder: Embedder, label_of: Labeller = attrgetter("expected_text")
    ) -> None:
        self._embedder, self._cases = embedder, _balanced(pool, label_of)
        self._position = {case.group: position for position, case in enumerate(self._cases)}
        self._labels = tuple(sorted(set(map(label_of, self._cases))))
        self._answers = np.searchsorted(self._labels, [*map(label_of, self._cases)])
        self._vectors = as_matrix(embedder.embed([case.input for case in self._cases], keep=True))

        targets = np.eye(len(self._labels), dtype=np.float32)[self._answers]
        cosines = self._vectors @ self._vectors.T
        inverse = np.linalg.inv(_kernel(cosines) + np.float32(RIDGE) * np.eye(len(cosines), dtype=np.float32))
        self._weights = inverse @ targets
        self._unseen_scores = targets - self._weights / np.diag(inverse)[:, None]
        self._calibration = _logistic_fit(_signs(self._unseen_scores), self._unseen_scores.argmax(1) == self._answers)

        np.fill_diagonal(cosines, 0)
        known = _familiarity(self._unseen_scores, cosines)
        for label in range(len(self._labels)):
            own = np.flatnonzero(self._answers == label)
            targets[own] -= np.linalg.solve(inverse[np.ix_(own, own)], self._weights[own])
            cosines[np.ix_(own, own)] = 0
        unknown = _familiarity(targets, cosines)
        self._least_familiar = max(np.quantile(unknown, 1 - TAIL), np.quantile(known, TAIL))

    def guess(self, text: str, count: int, without_group: str | None = None) -> Guess:
        own, cosines = self._cosines(text, without_group)
        scores = _kernel(cosines) @ self._weights if own is None else self._unseen_scores[own]
        with_a_case = set(self._answers[np.isfinite(cosines)].tolist())
        likeliest = (self._labels[label] for label in np.argsort(-scores, kind="stable") if label in with_a_case)
        return Guess(
            labels=self._labels,
            shortlist=tuple(islice(likeliest, count)),
            confidence=round(float(_sigmoid(_signs(scores[None]) @ self._calibration)[0]), 3) if with_a_case else 0,
            is_familiar=bool(with_a_case and _familiarity(scores, cosines) >= self._least_familiar),
        )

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


def _familiarity(scores: Matrix, cosines: Matrix) -> Matrix:
    """High only if one label fits well and some case is near."""
    return np.asarray(scores.max(-1).clip(0) * cosines.max(-1).clip(0)).round(4)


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
