"""Facts, and the index of their terms. The index is a plain table, so it works the same in any database."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from sqlalchemy import ColumnElement, bindparam, case, func, select, union_all

from agent_self_improvement.contracts.ids import FactId
from agent_self_improvement.contracts.stored.memory import NEVER, SHARED, Fact, FactKind, VectorRow
from agent_self_improvement.storage.prepared import Prepared
from agent_self_improvement.storage.repositories.base import Repository, batches, parsed
from agent_self_improvement.storage.tables import fact_terms, fact_vectors, facts
from agent_self_improvement.text.terms import terms_of

MOST_TERMS = 200
MOST_POSTINGS = 10_000
"""A search reads the rarest terms first, and stops at this many rows. Common terms cost much and add little."""
TYPICAL_TERMS = 10

# Nearly every fact is in force. As an expression, this test cannot lure the planner onto the index of `retired`.
_IN_FORCE = (facts.c.retired + 0 == NEVER) & (facts.c.added != NEVER)
_IN_SLOT = select(facts.c.body).where(facts.c.scope == bindparam("scope"), facts.c.slot == bindparam("slot"), _IN_FORCE)
_ANY_TERM = Prepared(select(fact_terms.c.term).where(fact_terms.c.scope == bindparam("scope")).limit(1))
_ONE_TERM = (
    (fact_terms.c.scope == bindparam("in_scope"))
    & (fact_terms.c.term == bindparam("of_term"))
    & (fact_terms.c.fact_id == bindparam("of_fact"))
)


class SqlMemory(Repository):
    def add(self, fact: Fact, vector: bytes | None) -> None:
        self._insert(facts, [self._row(fact)])
        self._index(fact)
        self.set_vectors({fact.id: vector} if vector else {})

    def rebuild(self, change: Callable[[Fact], Fact]) -> None:
        self._delete_from(fact_terms)
        for batch in batches(self.connection.scalars(select(facts.c.id)).all()):
            for fact in map(change, self.by_ids(batch).values()):
                self._update(facts, facts.c.id == fact.id, **self._row(fact))
                self._index(fact)

    def _row(self, fact: Fact) -> dict[str, Any]:
        links = {"user_id": fact.user or fact.heard_from, "scope": fact.scope, "slot": fact.slot, "kind": fact.kind}
        return {"id": fact.id, **links, "added": fact.added, "retired": fact.retired, "body": self._dump(fact)}

    def _index(self, fact: Fact) -> None:
        terms = terms_of(fact.searchable_text)
        posting = {
            "scope": fact.scope,
            "fact_id": fact.id,
            "weight": 2 / (1.5 + len(terms) / TYPICAL_TERMS / 2),
            "added": fact.added,
            "retired": fact.retired,
        }
        self._insert(fact_terms, [{"term": term, **posting} for term in terms])

    def retire(self, fact: Fact) -> None:
        self._update(facts, facts.c.id == fact.id, retired=fact.retired)
        self.note_use(fact)
        if postings := _postings(fact):
            self.connection.execute(fact_terms.update().where(_ONE_TERM).values(retired=fact.retired), postings)

    def note_use(self, fact: Fact) -> None:
        self._update(facts, facts.c.id == fact.id, body=self._dump(fact))

    def by_ids(self, ids: Collection[str]) -> dict[FactId, Fact]:
        rows = self._rows_by_ids(facts, ids, "sequence", "body")
        return {fact.id: fact for fact in (parsed(Fact.model_validate_json, body) for _, body in rows)}

    def in_slot(self, scope: str, slot: str) -> Fact | None:
        return self._one(Fact, _IN_SLOT, scope=scope, slot=slot)

    def last_in_slot(self, scope: str, slot: str) -> Fact | None:
        query = select(facts.c.body).where(facts.c.scope == scope, facts.c.slot == slot)
        return self._one(Fact, query.order_by(facts.c.sequence.desc()).limit(1))

    def in_scope(self, scope: str) -> list[Fact]:
        return self._where((facts.c.scope == scope) & _IN_FORCE)

    def of_kind(self, kind: FactKind) -> list[Fact]:
        return self._where((facts.c.kind == kind) & _IN_FORCE)

    def count(self, scope: str) -> int:
        return self.connection.scalar(select(func.count()).where(facts.c.scope == scope, _IN_FORCE)) or 0

    def scopes(self) -> list[str]:
        return list(self.connection.scalars(select(facts.c.scope).distinct()))

    def holds_any(self, scope: str) -> bool:
        return bool(self._rows(_ANY_TERM, scope=scope))

    def held(self) -> list[Fact]:
        return self._where((facts.c.added == NEVER) & (facts.c.retired + 0 == NEVER))

    def touched_by(self, revision: int) -> list[Fact]:
        return self._where((facts.c.added == revision) | (facts.c.retired == revision))

    def matching(self, terms: Collection[int], scopes: Sequence[str], revision: int, limit: int) -> list[FactId]:
        index = fact_terms.c
        wanted = index.scope.in_(scopes) & index.term.in_(sorted(terms)[:MOST_TERMS])
        spread = self.connection.execute(select(index.term, func.count()).where(wanted).group_by(index.term))
        rarity, read = dict[int, float](), 0
        for term, count in sorted(spread, key=lambda row: row[1]):
            if rarity and (read + count) > MOST_POSTINGS:
                break
            rarity[term], read = math.log(1 + 10 * MOST_POSTINGS / count), read + count
        if not rarity:
            return []
        query = (
            select(index.fact_id)
            .where(index.scope.in_(scopes), index.term.in_(rarity), index.added <= revision, index.retired > revision)
            .group_by(index.fact_id)
            .order_by(func.sum(case(rarity, value=index.term) * index.weight).desc(), index.fact_id)
        )
        return [FactId(found) for found in self.connection.scalars(query.limit(limit))]

    def vectors_since(self, scope: str, revision: int) -> Sequence[VectorRow]:
        # As an expression, the scope cannot lure the planner off the indexes on revisions.
        in_scope = (facts.c.scope + "" if revision else facts.c.scope) == scope
        rows = (
            select(facts.c.id, facts.c.added, facts.c.retired, fact_vectors.c.vector).join(fact_vectors).where(in_scope)
        )
        added = rows.where(facts.c.added.between(revision + 1, NEVER - 1))
        retired = rows.where(facts.c.retired.between(revision + 1, NEVER - 1), facts.c.added + 0 <= revision)
        return [VectorRow(*row) for row in self.connection.execute(union_all(added, retired))]

    def vector(self, fact_id: FactId) -> bytes | None:
        vector: bytes | None = self.connection.scalar(select(fact_vectors.c.vector).where(fact_vectors.c.id == fact_id))
        return vector

    def without_vectors(self, limit: int) -> list[Fact]:
        return self._where(_IN_FORCE & (facts.c.kind != "answer") & facts.c.id.not_in(select(fact_vectors.c.id)), limit)

    def set_vectors(self, vectors: Mapping[FactId, bytes]) -> None:
        self._insert_missing(fact_vectors, {fact_id: {"vector": vector} for fact_id, vector in vectors.items()})

    def of_user(self, user: str) -> list[Fact]:
        return self._where(func.trim(facts.c.user_id) == user.strip(" "))  # As their scope goes by the trimmed name.

    def ever_shared(self, kind: FactKind) -> list[Fact]:
        return self._where((facts.c.scope == SHARED) & (facts.c.kind == kind))

    def by_the_agent(self) -> list[Fact]:
        return [fact for fact in self._where(facts.c.body.contains('"source":"agent"')) if fact.source == "agent"]

    def delete(self, gone: Sequence[Fact], /) -> None:
        if postings := [posting for fact in gone for posting in _postings(fact)]:
            self.connection.execute(fact_terms.delete().where(_ONE_TERM), postings)
        for batch in batches([fact.id for fact in gone]):
            for table in (fact_vectors, facts):
                self._delete_from(table, table.c.id.in_(batch))

    def _where(self, condition: ColumnElement[bool], limit: int | None = None) -> list[Fact]:
        return self._many(Fact, select(facts.c.body).where(condition).order_by(facts.c.sequence).limit(limit))


def _postings(fact: Fact) -> list[dict[str, Any]]:
    return [{"in_scope": fact.scope, "of_term": term, "of_fact": fact.id} for term in terms_of(fact.searchable_text)]
