"""Ranks texts by how near they are to a query."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from agent_self_improvement.contracts.components.context import Embedder
from agent_self_improvement.text.words import words

Scores = NDArray[np.float32]

BM25_SATURATION, BM25_LENGTH_WEIGHT = 1.2, 0.75
KEYWORD_SHARE = 0.1
"""Embeddings do the ranking. Keywords settle close calls, such as those that turn on a name or a code."""
ROWS_AT_ONCE = 128


class Index:
    def __init__(self, texts: Sequence[str], embedder: Embedder | None) -> None:
        self._texts = texts
        self._postings = _bm25_postings([Counter(words(text)) for text in texts])
        self._embedder = embedder
        if embedder:
            self._vectors = as_matrix(embedder.embed(texts, keep=True))

    def nearest_first(self, query: str) -> NDArray[np.intp]:
        scores = _scaled(self._keyword_scores(query))
        if self._embedder:
            cosines = np.einsum("ij,j->i", self._vectors, as_matrix(self._embedder.embed([query]))[0])
            scores = _blend(scores, cosines)
        return np.argsort(-scores, kind="stable")

    def neighbours(self, of: Sequence[int], count: int) -> Iterator[list[tuple[int, float]]]:
        """Works through a few rows at a time, as all pairs at once would not fit in memory."""
        count = min(count, len(self._texts))
        for start in range(0, len(of), ROWS_AT_ONCE):
            rows = list(of[start : start + ROWS_AT_ONCE])
            cosines = self._vectors[rows] @ self._vectors.T if self._embedder else None
            for row, position in enumerate(rows):
                scores = self._keyword_scores(self._texts[position])
                scores[position] = 0
                scores = _scaled(scores) if cosines is None else _blend(_scaled(scores), cosines[row])
                scores[position] = 0
                near = np.argpartition(-scores, count - 1)[:count]
                near = near[np.argsort(-scores[near], kind="stable")]
                near = near[scores[near] > 0]
                yield list(zip(near.tolist(), scores[near].tolist(), strict=True))

    def _keyword_scores(self, query: str) -> Scores:
        """BM25."""
        scores = np.zeros(len(self._texts), np.float32)
        for word in sorted(self._postings.keys() & words(query)):
            positions, weights = self._postings[word]
            scores[positions] += weights
        return scores


def _scaled(scores: Scores) -> Scores:
    """So that the best match has 1."""
    return scores / np.float32(scores.max() or 1)


def _blend(keywords: Scores, cosines: Scores) -> Scores:
    return KEYWORD_SHARE * keywords + (1 - KEYWORD_SHARE) * cosines


def as_matrix(vectors: list[bytes]) -> Scores:
    return np.frombuffer(b"".join(vectors), np.float32).reshape(len(vectors), -1)


def _bm25_postings(documents: list[Counter[str]]) -> dict[str, tuple[NDArray[np.intp], Scores]]:
    mean_length = sum(document.total() for document in documents) / len(documents) or 1
    weights: dict[str, dict[int, float]] = defaultdict(dict)
    for position, document in enumerate(documents):
        damping = BM25_SATURATION * (1 - BM25_LENGTH_WEIGHT + BM25_LENGTH_WEIGHT * document.total() / mean_length)
        for word, count in document.items():
            weights[word][position] = count * (BM25_SATURATION + 1) / (count + damping)
    postings = {}
    for word, found in weights.items():
        rarity = math.log(1 + (len(documents) - len(found) + 0.5) / (len(found) + 0.5))
        postings[word] = (np.fromiter(found, np.intp), np.fromiter((rarity * w for w in found.values()), np.float32))
    return postings
