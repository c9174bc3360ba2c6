"""The operator's memory API: add, search, forget and revert."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from agent_self_improvement._util.run_inputs import checked_name
from agent_self_improvement.contracts.components.persistence import Store, UnitOfWork
from agent_self_improvement.contracts.errors import InputError, NotFound
from agent_self_improvement.contracts.proposals import OPERATOR
from agent_self_improvement.contracts.records import Record, now
from agent_self_improvement.contracts.stored.memory import NEVER, NO_SESSION, SHARED, Entry, Fact, scope_of, slot_of
from agent_self_improvement.memory import importance
from agent_self_improvement.memory.policy import MemoryPolicy, Written, replacement
from agent_self_improvement.memory.recall import MemoryScope, Recall
from agent_self_improvement.memory.revisions import Revision, revising

MOST_DAYS = 36_500


class Revised(Record):
    revision: int
    added: tuple[Fact, ...]
    retired: tuple[Fact, ...]

    @property
    def replacement(self) -> str:
        """Says which fact the approved one replaced, and how to undo that. Empty if it replaced none."""
        old = (fact for fact in self.retired if fact.ending == "superseded" and fact.added != NEVER)
        return replacement(next(old, None), self.revision)

    @classmethod
    def of(cls, revision: Revision) -> "Revised":
        return cls(revision=revision.number, added=tuple(revision.added), retired=tuple(revision.retired))


def in_days(days: float | None) -> datetime | None:
    if days is not None and not 0 < days <= MOST_DAYS:
        raise InputError(f"A memory can last for more than 0 days and at most {MOST_DAYS:,}. Leave it out for no end.")
    return None if days is None else now() + timedelta(days=days)


@dataclass(frozen=True)
class Memory:
    """Remembered facts. With no `user` and no `session`, a method works on the shared facts and your own runs'."""

    _store: Store
    _policy: MemoryPolicy
    _recall: Recall

    def add(
        self,
        key: str,
        value: str,
        *,
        user: str | None = None,
        session: str | None = None,
        kind: Literal["fact", "note", "procedure"] = "fact",
        reason: str = "",
        days: float | None = None,
    ) -> Written:
        """Remembers a fact from the next run on, replacing any with the same key.

        Args:
            key: What the fact is about.
            value: The text to remember.
            user: Use this end user's memory.
            session: Use this conversation's memory.
            kind: "fact", "note" or "procedure".
            reason: Your reason, which is kept in the history.
            days: Forget it after this many days.

        Example:
            ```python
            agent.memory.add("return window", "30 days")
            ```
        """
        names = {"user": user, "session": session}
        place = {what: checked_name(what, name).strip() for what, name in names.items() if name is not None}
        fields = {"kind": kind, "key": key, "value": value, "reason": reason or "Added by the operator.", **place}
        vetted = self._policy.vet(Entry.checked(**fields, source="operator", expires_at=in_days(days)))
        with self._store.write() as uow:
            return self._policy.write(uow, vetted)

    def search(
        self, query: str, *, user: str | None = None, session: str | None = None, limit: int = 10
    ) -> Sequence[Fact]:
        """Returns the facts that a run would recall for a query, best match first.

        Args:
            query: The words to look for.
            user: Use this end user's memory.
            session: Use this conversation's memory.
            limit: The most to return.
        """
        return self._recall.search(query, MemoryScope(user, session), limit)

    def list(self, *, user: str | None = None, session: str | None = None, stale: bool = False) -> Sequence[Fact]:
        """Lists the remembered facts.

        Args:
            user: Use this end user's memory.
            session: Use this conversation's memory.
            stale: List only facts that have long been unused.
        """
        with self._store.read() as uow:
            facts = [fact for scope in _scopes(user, session) for fact in uow.memory.in_scope(scope)]
        return [fact for fact in facts if not fact.has_expired and (importance.is_stale(fact) or not stale)]

    def held(self) -> Sequence[Fact]:
        """Lists shared facts that came from an end user or a tool, and so wait for `approve` or `forget`."""
        with self._store.read() as uow:
            return uow.memory.held()

    def approve(self, fact_id: str) -> Revised:
        """Approves the held fact with this id, which shares it with every user."""
        with self._store.write() as uow, revising(uow, OPERATOR, "approved") as revision:
            fact = next(iter(uow.memory.by_ids([fact_id]).values()), None)
            if fact is None or not fact.is_held:
                raise InputError(
                    f"No fact {fact_id!r} waits for approval. For those that do, see `agent.memory.held()`."
                )
            revision.retire(fact, "superseded")
            revision.restore(fact)
        return Revised.of(revision)

    def forget(self, key: str, *, user: str | None = None, session: str | None = None) -> Revised:
        """Stops recalling a fact. Its text stays in the store, so that `revert` can bring it back.

        Args:
            key: The fact's key or id.
            user: Use this end user's memory.
            session: Use this conversation's memory.
        """
        with self._store.write() as uow, revising(uow, OPERATOR, "forgotten") as revision:
            revision.retire(_find(uow, key, _scopes(user, session)), "forgotten")
        return Revised.of(revision)

    def revert(self, number: int) -> Revised:
        """Undoes one revision of memory. Facts that have changed again since are left alone.

        Args:
            number: The revision's number.
        """
        with self._store.write() as uow, revising(uow, OPERATOR, "reverted") as revision:
            touched = uow.memory.touched_by(number) if 0 < number < revision.number else []
            for fact in touched:
                if fact.added == number and fact.retired == NEVER:
                    revision.retire(fact, "reverted")
            for fact in touched:
                if fact.added < number == fact.retired and uow.memory.in_slot(fact.scope, fact.slot) is None:
                    revision.restore(fact)
            if not revision.added and not revision.retired:
                raise InputError(
                    f"Nothing of memory revision {number} is left to undo. `asi audit` lists the revisions.",
                    code="nothing_to_undo",
                )
        return Revised.of(revision)


def _scopes(user: str | None, session: str | None) -> list[str]:
    return [SHARED, scope_of(None, NO_SESSION)] if user is None and session is None else [scope_of(user, session)]


def _find(uow: UnitOfWork, key: str, scopes: Sequence[str]) -> Fact:
    by_id = next(iter(uow.memory.by_ids([key]).values()), None)
    fact = next(filter(None, (uow.memory.in_slot(scope, slot_of("fact", key)) for scope in scopes)), by_id)
    if fact is None or fact.retired != NEVER:
        raise NotFound(f"Nothing is remembered as {key!r}. Check `user=`, or find its id with `asi memory search`.")
    return fact
