"""The memory policy: which entries may be written, and how they confirm or replace existing facts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from agent_self_improvement.contracts.components.persistence import UnitOfWork
from agent_self_improvement.contracts.components.prompts import PromptValidator
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.contracts.records import Record, now
from agent_self_improvement.contracts.settings import MemorySettings
from agent_self_improvement.contracts.stored.memory import NEVER, SHARED, Entry, Fact
from agent_self_improvement.memory import importance
from agent_self_improvement.memory.revisions import Revision, revising
from agent_self_improvement.memory.vectors import Vectors
from agent_self_improvement.text.formatting import shorten, well_formed
from agent_self_improvement.text.terms import terms_of
from agent_self_improvement.text.words import has_phrase, words

MAX_KEY_CHARACTERS = 200
QUOTED_CHARACTERS = 100
MOST_HELD_FOR_ONE_USER = 20
SHORTEST_RESTATEMENT = 4
"""The fewest words that count as a duplicate. Two keys may well share a shorter value, such as "blue"."""
_KEYED_BY_INPUT = ("answer", "correction", "teaching")


class Written(Record):
    fact: Fact
    outcome: Literal["added", "superseded", "confirmed", "held"]
    replaced: Fact | None = None

    @property
    def replacement(self) -> str:
        """Says which fact this one replaced, and how to undo that. Empty if it replaced none."""
        return replacement(self.replaced, self.fact.added)


def replacement(old: Fact | None, revision: int) -> str:
    if old is None:
        return ""
    what = "the answer" if old.kind == "answer" else f'"{shorten(old.key, QUOTED_CHARACTERS)}":'
    undo = f"`asi memory revert {revision}`"
    return f'It replaces {what} "{shorten(old.value, QUOTED_CHARACTERS)}". To undo that, run {undo}.'


@dataclass(frozen=True)
class Vetted:
    entry: Entry
    vector: bytes | None


@dataclass(frozen=True)
class MemoryPolicy:
    settings: MemorySettings
    validator: PromptValidator
    vectors: Vectors

    def vet(self, entry: Entry, context: Sequence[str] = ()) -> Vetted:
        """Validates and embeds an entry. It does not touch the store, so no lock is held while embedding.

        `context` is the text that the writer was shown. An entry that only restates it is refused.
        """
        texts = entry.key, entry.value, entry.reason
        key_limit = self.settings.max_characters if entry.kind in _KEYED_BY_INPUT else MAX_KEY_CHARACTERS
        if not all(text.strip() for text in texts):
            raise InputError("A memory needs a key, a value and a reason. Give each some text.")
        if len(entry.key) > key_limit or max(len(entry.value), len(entry.reason)) > self.settings.max_characters:
            raise InputError(
                f"A memory's key may have {key_limit:,} characters, and its value {self.settings.max_characters:,} "
                "(memory.max_characters in asi.toml). Shorten it or split it."
            )
        if (whole := "\n".join([*texts, entry.user or "", entry.session or ""])) != well_formed(whole):
            raise InputError("The memory holds bytes that are not UTF-8 text. Decode it first.")
        if kinds := self.validator.secrets_in(whole):
            raise InputError(
                f"It holds a secret ({', '.join(kinds)}), and a memory is sent to the model. Leave it out.",
                code="secret",
            )
        if phrases := self.validator.forbidden_in(whole):
            raise InputError(f"It holds text that asi.toml forbids: {', '.join(map(repr, phrases))}. Leave it out.")
        if any(_restates(entry.value, shown) for shown in context):
            raise InputError("That only restates your instructions or what you already remember. Store new things.")
        return Vetted(entry, self.vectors.embed(entry.searchable_text))

    def write(self, uow: UnitOfWork, vetted: Vetted, *, hold: bool = False) -> Written:
        with revising(uow, vetted.entry.source, "written") as revision:
            return self.write_in(revision, vetted, hold=hold)

    def write_in(self, revision: Revision, vetted: Vetted, *, hold: bool = False) -> Written:
        uow, entry = revision.uow, vetted.entry
        old = uow.memory.in_slot(entry.scope, entry.slot)
        if (same := _duplicate(uow, entry, old)) and not _outranks(entry, same):
            is_news = entry.run_id is None or entry.run_id != same.run_id
            confirmed = same.model_copy(update={"confirmations": same.confirmations + is_news, "used_at": now()})
            uow.memory.note_use(confirmed)
            return Written(fact=confirmed, outcome="confirmed")
        if hold or (old and entry.scope == SHARED and old.source == "operator" and entry.source != "operator"):
            return Written(fact=_hold(revision, vetted), outcome="held")
        if entry.scope != SHARED and old is None:
            self._make_room(revision, entry)
        return Written(fact=revision.add(entry, vetted.vector), outcome="superseded" if old else "added", replaced=old)

    def _make_room(self, revision: Revision, entry: Entry) -> None:
        """Prunes one fact if the user's memory is full.

        Shared memory is too large to rank here, so `tidy` prunes it.
        """
        memory, limit = revision.uow.memory, self.settings.max_facts_a_user
        if memory.count(entry.scope) < limit:
            return
        spare = importance.least_first(memory.in_scope(entry.scope), self.settings)
        if not spare:
            raise InputError(
                f"This user's memory is full of {limit:,} new facts (memory.max_facts_a_user). Forget some.",
                code="memory_full",
            )
        revision.retire(spare[0], "pruned")


def _restates(value: str, shown: str) -> bool:
    return len(words(value)) >= SHORTEST_RESTATEMENT and has_phrase(shown, value)


def _is_same(first: str, second: str) -> bool:
    return first.casefold().rstrip(". \n").split() == second.casefold().rstrip(". \n").split()


def _duplicate(uow: UnitOfWork, entry: Entry, old: Fact | None) -> Fact | None:
    """Returns the fact with the same key and value or, if the key is new, one with the same value."""
    if old:
        return old if _is_same(old.value, entry.value) and not old.has_expired else None
    if entry.source == "operator" or entry.kind in _KEYED_BY_INPUT or len(words(entry.value)) < SHORTEST_RESTATEMENT:
        return None
    near = uow.memory.by_ids(uow.memory.matching(terms_of(entry.value), [entry.scope], NEVER - 1, 5)).values()
    return next((fact for fact in near if _is_same(fact.value, entry.value) and not fact.has_expired), None)


def _outranks(entry: Entry, same: Fact) -> bool:
    """Whether an operator's entry replaces an identical fact, because the source or the expiry differs."""
    return entry.source == "operator" and (same.source != "operator" or entry.expires_at != same.expires_at)


def _hold(revision: Revision, vetted: Vetted) -> Fact:
    entry = vetted.entry
    theirs = [fact for fact in revision.uow.memory.held() if fact.heard_from == entry.heard_from]
    for fact in theirs:
        if fact.slot == entry.slot and _is_same(fact.value, entry.value):
            return fact
    if len(theirs) >= MOST_HELD_FOR_ONE_USER:
        raise InputError(f"{len(theirs)} shared facts already wait for a person. Add no more until they are decided.")
    return revision.add(entry, vetted.vector, held=True)
