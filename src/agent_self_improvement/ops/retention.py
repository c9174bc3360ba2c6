"""Retention: prunes facts and deletes old runs. Each batch is one transaction, so a crash loses nothing."""

import math
import time
from dataclasses import dataclass
from datetime import timedelta

from agent_self_improvement.cases import open_cases
from agent_self_improvement.contracts.components.persistence import Store
from agent_self_improvement.contracts.records import Record, now
from agent_self_improvement.contracts.runs import Run
from agent_self_improvement.contracts.settings import Settings
from agent_self_improvement.contracts.stored.memory import SHARED
from agent_self_improvement.contracts.stored.spans import SECONDS_KEPT
from agent_self_improvement.insights.forgetting import forget_deleted_runs
from agent_self_improvement.memory import importance
from agent_self_improvement.memory.revisions import revising
from agent_self_improvement.memory.vectors import Vectors
from agent_self_improvement.storage import audit

ACTOR = "upkeep"
MOST_PRUNED_SHARE = 0.1
BATCH = 500
RUNS_IN_MEMORY = 2000
ABANDONED_SECONDS = 86_400
"""A heartbeat or an evaluation task this old was left by a process that died."""


class Tidied(Record):
    expired: int
    pruned: int
    revisions: tuple[int, ...]
    """The memory revisions that retired the facts. Reverting one brings its facts back."""
    embedded: int
    runs_deleted: int


@dataclass(frozen=True)
class Retention:
    _store: Store
    _settings: Settings
    _vectors: Vectors

    def tidy(self) -> Tidied:
        """Retires expired and surplus facts, and deletes runs and results that are past their retention."""
        with self._store.write() as uow:
            uow.heartbeats.drop_before(time.time() - ABANDONED_SECONDS)
            uow.eval_tasks.drop_before(time.time() - ABANDONED_SECONDS)
            uow.spans.drop_before(time.time() - SECONDS_KEPT)
        with self._store.read() as uow:
            scopes, results = uow.memory.scopes(), uow.results.expired()
        with self._store.write() as uow:
            uow.results.delete(results)
        done = [each for scope in scopes if (each := self._tidy_scope(scope))]
        return Tidied(
            expired=sum(expired for _, expired, _ in done),
            pruned=sum(pruned for _, _, pruned in done),
            revisions=tuple(revision for revision, _, _ in done),
            embedded=self._embed_missing(),
            runs_deleted=self._delete_old_runs(),
        )

    def _tidy_scope(self, scope: str) -> tuple[int, int, int] | None:
        """Retires a scope's expired and surplus facts.

        It prunes at most a tenth, so that a wrong limit does little harm.
        """
        settings = self._settings.memory
        with self._store.read() as uow:
            facts = uow.memory.in_scope(scope)
        expired, living = [fact for fact in facts if fact.has_expired], [fact for fact in facts if not fact.has_expired]
        excess = len(living) - (settings.max_facts if scope == SHARED else settings.max_facts_a_user)
        count = max(0, min(excess, math.ceil(len(living) * MOST_PRUNED_SHARE)))
        pruned = importance.least_first(living, settings)[:count]
        if not expired and not pruned:
            return None
        with self._store.write() as uow, revising(uow, ACTOR, "tidied") as revision:
            current = uow.memory.by_ids([fact.id for fact in (*expired, *pruned)])
            for fact in (*expired, *pruned):
                if current.get(fact.id) == fact:  # It may have been used or replaced since it was read.
                    revision.retire(fact, "expired" if fact.has_expired else "pruned")
        endings = [fact.ending for fact in revision.retired]
        return (revision.number, endings.count("expired"), endings.count("pruned")) if endings else None

    def _embed_missing(self) -> int:
        """Embeds the facts that were written while no embedding model was available."""
        embedded = 0
        while True:
            with self._store.read() as uow:
                facts = uow.memory.without_vectors(BATCH)
            vectors = {fact.id: vector for fact in facts if (vector := self._vectors.embed(fact.searchable_text))}
            if not vectors:
                return embedded
            with self._store.write() as uow:
                uow.memory.set_vectors({each: vectors[each] for each in uow.memory.by_ids(vectors)})
                uow.state.update(memory_epoch=uow.state.get().memory_epoch + 1)
            embedded += len(vectors)

    def _delete_old_runs(self) -> int:
        deleted, days = 0, self._settings.retention_days
        while days is not None:
            with self._store.write() as uow:
                old = uow.runs.ended_before(now() - timedelta(days=days), BATCH)
                if not old:
                    break
                deleted += (count := uow.runs.delete_families(old))
                audit.record(uow, ACTOR, "runs.expired", str(count))
                open_cases.drop_expired(uow)
                forget_deleted_runs(uow)
        if deleted:
            self._store.reclaim()
        return deleted


@dataclass
class InMemoryRetention:
    """Caps the runs in an in-memory store, which keeps them only as conversation history."""

    _store: Store
    _seen: int = 0

    def note(self, run: Run) -> None:
        self._seen += 1
        if self._seen % BATCH == 0 and self._seen > RUNS_IN_MEMORY:
            with self._store.write() as uow:
                oldest_kept = uow.runs.latest(RUNS_IN_MEMORY)[-1]
                uow.runs.delete_families(uow.runs.ended_before(oldest_kept.started_at, RUNS_IN_MEMORY))
