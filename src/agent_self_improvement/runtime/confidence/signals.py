"""What can be known of an answer without its label: whether samples repeat it, and whether known cases expect it."""

import json
import math
import re
import threading
from collections.abc import Sequence
from functools import cached_property
from statistics import fmean

import numpy as np

from agent_self_improvement.context.ranking import as_matrix
from agent_self_improvement.contracts.cases import Case
from agent_self_improvement.contracts.components.context import Embedder
from agent_self_improvement.contracts.components.persistence import Store
from agent_self_improvement.contracts.llm import Message
from agent_self_improvement.contracts.stored.confidence import Signals
from agent_self_improvement.memory.vectors import Vectors
from agent_self_improvement.text.terms import terms_of
from agent_self_improvement.text.words import pick, words

SHORT_ANSWER_WORDS = 8
LATEST_CASES = 2000
NEIGHBOURS = 5
NEAREST_FIRST = 4
"""A neighbour's say is its closeness to this power."""
COMPARED_CHARACTERS = 10_000
_FIGURE = re.compile(r"\d+(?:[.,]\d+)*")


class _KnownCases:
    def __init__(self, cases: Sequence[Case], embedder: Embedder) -> None:
        self.cases = [case for case in cases if _speaks_for_everyone(case)]
        self._embedder = embedder

    def closeness(self, text: str, vector: bytes | None) -> list[float]:
        if vector is None:
            terms = _terms(text)
            return [_overlap(terms, each) for each in self._terms]
        cosines: list[float] = np.einsum("ij,j->i", self._matrix, np.frombuffer(vector, np.float32)).clip(0, 1).tolist()
        return cosines

    @cached_property
    def _terms(self) -> list[set[int]]:
        return [_terms(case.input) for case in self.cases]

    @cached_property
    def _matrix(self) -> np.ndarray:
        return as_matrix(self._embedder.embed([case.input for case in self.cases], keep=True))


class SignalReader:
    """It compares by embeddings, or by shared words when there is no embedding model."""

    def __init__(self, store: Store, embedder: Embedder, vectors: Vectors) -> None:
        self._store, self._embedder, self._vectors = store, embedder, vectors
        self._known: tuple[int, _KnownCases] | None = None
        self._lock = threading.Lock()

    def read(self, text: str, answer: str, samples: Sequence[Message]) -> Signals:
        """A sample that calls a tool was not ready to answer, so it disagrees."""
        agreement = fmean(0 if sample.calls else self.likeness(answer, sample.text) for sample in samples)
        if not (nearest := self._nearest(text)):
            return Signals(agreement=agreement)
        votes = [self.likeness(answer, case.expected_text) for _, case in nearest]
        support = fmean(votes, [closeness**NEAREST_FIRST for closeness, _ in nearest])
        return Signals(agreement=agreement, closeness=nearest[0][0], support=support)

    def likeness(self, first: str, second: str) -> float:
        """From 0 to 1. Labels, numbers and JSON are the same or not: `card_lost` is no nearer for sharing a word."""
        if is_same(first, second):
            return 1.0
        if any(_json(text) is not None or len(words(text)) <= SHORT_ANSWER_WORDS for text in (first, second)):
            return 0.0
        figures, others = ({*_FIGURE.findall(text)} for text in (first, second))
        if figures - others and others - figures:
            return 0.0
        one, other = self._embed(first), self._embed(second)
        if one is None or other is None:
            return _overlap(_terms(first), _terms(second))
        return float(np.clip(np.frombuffer(one, np.float32) @ np.frombuffer(other, np.float32), 0, 1))

    def _nearest(self, text: str) -> list[tuple[float, Case]]:
        with self._lock:
            with self._store.read() as uow:
                revision = uow.state.get().case_revision
                if self._known is None or self._known[0] != revision:
                    self._known = revision, _KnownCases(uow.cases.latest("learn", LATEST_CASES), self._embedder)
            known = self._known[1]
            closeness = known.closeness(text, self._embed(text)) if known.cases else []
        ranked = sorted(zip(closeness, known.cases, strict=True), key=lambda pair: -pair[0])
        return [pair for pair in ranked[:NEIGHBOURS] if pair[0] > 0]

    def _embed(self, text: str) -> bytes | None:
        return self._vectors.embed(text[:COMPARED_CHARACTERS])


def is_same(first: str, second: str) -> bool:
    value = _json(first)
    return pick(first, [second]) is not None or (value is not None and value == _json(second))


def _json(text: str) -> object:
    try:
        return json.loads(text.strip().strip("`").removeprefix("json"))
    except (ValueError, RecursionError):
        return None


def _speaks_for_everyone(case: Case) -> bool:
    return case.expected is not None and case.is_trusted and not case.is_personal and not case.history


def _terms(text: str) -> set[int]:
    return terms_of(text[:COMPARED_CHARACTERS])


def _overlap(first: set[int], second: set[int]) -> float:
    return len(first & second) / math.sqrt(len(first) * len(second) or 1)
