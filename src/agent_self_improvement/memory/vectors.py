"""An in-process index of fact embeddings, kept in step with the store by revision."""

import threading
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from agent_self_improvement.contracts.components.context import Embedder
from agent_self_improvement.contracts.components.persistence import UnitOfWork
from agent_self_improvement.contracts.errors import SetupError
from agent_self_improvement.contracts.ids import FactId
from agent_self_improvement.contracts.stored.memory import VectorRow

SCOPES_KEPT = 256
GROWTH = 1.25


class _Matrix:
    def __init__(self) -> None:
        self.revision = 0
        self._rows: dict[FactId, int] = {}
        self._ids: list[FactId] = []
        self._vectors = np.empty((0, 0), np.float32)
        self._lives = np.empty((0, 2), np.int64)

    def update(self, changed: Sequence[VectorRow], revision: int) -> None:
        if changed and (needed := len(self._ids) + len(changed)) > len(self._vectors):
            self._grow(int(needed * GROWTH), len(changed[0].vector) // 4)
        for each in changed:
            row = self._rows.setdefault(each.id, len(self._ids))
            if row == len(self._ids):
                self._ids.append(each.id)
            self._vectors[row], self._lives[row] = np.frombuffer(each.vector, np.float32), (each.added, each.retired)
        self.revision = revision

    def nearest(self, query: bytes, revision: int, limit: int, floor: float) -> dict[FactId, float]:
        if not (size := len(self._ids)):
            return {}
        # Not `@`, whose threads would fight a local model for the cores.
        cosines = np.einsum("ij,j->i", self._vectors[:size], np.frombuffer(query, np.float32))
        near = np.flatnonzero(cosines >= floor)
        near = near[(self._lives[near, 0] <= revision) & (revision < self._lives[near, 1])]
        if len(near) > limit:
            near = near[np.argpartition(-cosines[near], limit)[:limit]]
        return {self._ids[row]: float(cosines[row]) for row in near}

    def _grow(self, capacity: int, width: int) -> None:
        size = len(self._ids)
        vectors, lives = np.empty((capacity, width), np.float32), np.empty((capacity, 2), np.int64)
        if size:
            vectors[:size], lives[:size] = self._vectors[:size], self._lives[:size]
        self._vectors, self._lives = vectors, lives


class Vectors:
    def __init__(self, embedder: Embedder) -> None:
        self._embedder: Embedder | None = embedder
        self._matrix = lru_cache(SCOPES_KEPT)(lambda scope: _Matrix())
        self._epoch = 0
        self._lock = threading.Lock()

    def embed(self, text: str) -> bytes | None:
        """Embeds the text. Returns None if no embedding model is available, and search then uses keywords alone."""
        try:
            return self._embedder.embed([text])[0] if self._embedder and text.strip() else None
        except SetupError:
            self._embedder = None
            return None

    def nearest(
        self, uow: UnitOfWork, query: bytes, scopes: Sequence[str], revision: int, limit: int, floor: float
    ) -> list[FactId]:
        state, cosines = uow.state.get(), dict[FactId, float]()
        with self._lock:
            if state.memory_epoch > self._epoch:
                self._matrix.cache_clear()
                self._epoch = state.memory_epoch
            for scope in scopes:
                if (matrix := self._matrix(scope)).revision < state.memory_revision:
                    matrix.update(uow.memory.vectors_since(scope, matrix.revision), state.memory_revision)
                cosines |= matrix.nearest(query, revision, limit, floor)
        return sorted(cosines, key=lambda fact_id: (-cosines[fact_id], fact_id))[:limit]
