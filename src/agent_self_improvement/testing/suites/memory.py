"""What every store must do with facts."""

from typing import Any

from agent_self_improvement.contracts.components.persistence import Store
from agent_self_improvement.contracts.ids import FactId
from agent_self_improvement.contracts.stored.memory import NEVER, SHARED, Fact, scope_of
from agent_self_improvement.text.terms import terms_of


def _fact(key: str, value: str, added: int, **fields: Any) -> Fact:
    return Fact(id=FactId.random(), key=key, value=value, added=added, source="operator", reason="A test.", **fields)


class MemoryStoreContract:
    """Needs `store`, empty and with its schema."""

    def test_a_search_sees_its_own_scopes_as_they_were_at_its_revision(self, store: Store) -> None:
        old, new = _fact("city", "Oslo", 1), _fact("city", "Bergen", 2)
        theirs, held = _fact("city", "Lima", 1, user="ann"), _fact("city", "Cairo", NEVER)
        with store.write() as uow:
            for fact in (old, new, theirs, held):
                uow.memory.add(fact, None)
            uow.memory.retire(old.model_copy(update={"retired": 2, "ending": "superseded"}))
        with store.read() as uow:
            memory, terms = uow.memory, terms_of("city")
            assert [memory.matching(terms, [SHARED], revision, 9) for revision in range(3)] == [[], [old.id], [new.id]]
            assert memory.matching(terms, [scope_of("ann")], 2, 9) == [theirs.id]
            assert (memory.in_slot(SHARED, old.slot), memory.in_scope(SHARED), memory.held()) == (new, [new], [held])
            assert ([fact.id for fact in memory.touched_by(2)], memory.count(SHARED)) == ([old.id, new.id], 1)

    def test_a_rare_term_outranks_a_common_one(self, store: Store) -> None:
        facts = [*(_fact(f"note{number}", "parcel", 1) for number in range(5)), _fact("other", "zebra", 1)]
        with store.write() as uow:
            for fact in facts:
                uow.memory.add(fact, None)
        with store.read() as uow:
            assert uow.memory.matching(terms_of("parcel zebra"), [SHARED], 1, 1) == [facts[-1].id]

    def test_vectors_come_as_the_changes_since_a_revision(self, store: Store) -> None:
        first, second, bare = _fact("a", "x", 1), _fact("b", "x", 2), _fact("c", "x", 2)
        with store.write() as uow:
            for fact, vector in ((first, b"1111"), (second, b"2222"), (bare, None)):
                uow.memory.add(fact, vector)
            uow.memory.retire(first.model_copy(update={"retired": 3, "ending": "forgotten"}))
        with store.read() as uow:
            changes = [{row.vector for row in uow.memory.vectors_since(SHARED, since)} for since in (0, 2, 3)]
            assert (changes, uow.memory.without_vectors(9)) == ([{b"1111", b"2222"}, {b"1111"}, set()], [bare])

    def test_erasure_takes_what_is_a_users_or_was_heard_from_them(self, store: Store) -> None:
        gone, kept = [_fact("a", "x", 1, user="ann"), _fact("b", "x", 1, heard_from="ann")], _fact("c", "x", 1)
        with store.write() as uow:
            for fact in (*gone, kept):
                uow.memory.add(fact, b"1111")
            assert uow.memory.of_user("ann") == gone
            uow.memory.delete(gone)
        store.compact()
        with store.read() as uow:
            assert uow.memory.matching(terms_of("x"), [SHARED, scope_of("ann")], 1, 9) == [kept.id]
            assert (uow.memory.vector(gone[1].id), uow.memory.holds_any(scope_of("ann"))) == (None, False)
