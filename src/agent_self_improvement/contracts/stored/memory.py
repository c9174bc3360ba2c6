"""What the agent remembers. A fact is never overwritten: it is added in one revision, and retired in a later one."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, Protocol

from pydantic import Field, ValidationError

from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.contracts.ids import FactId, RunId
from agent_self_improvement.contracts.records import Record, digest, explain, now

FactKind = Literal["fact", "note", "procedure", "correction", "answer", "teaching", "file"]
Source = Literal["operator", "user", "agent"]
Ending = Literal["superseded", "forgotten", "pruned", "expired", "reverted"]

SHARED = "shared"
NO_SESSION = ""
"""The operator's own runs, which have no user and no session, keep their private facts under this one."""
UNQUOTED = "(shared correction)"
"""The key of a correction that was given on an end user's run, and shared without their words."""
NEVER = 2**62
"""The revision at which a fact that still holds is retired, and at which one that waits for a person is added."""


def scope_of(user: str | None, session: str | None = None) -> str:
    return SHARED if user is None and session is None else digest(_trimmed(user), _trimmed(session))[:24]


def _trimmed(name: str | None) -> str | None:
    return name and name.strip()


def private_to(user: str | None, session: str | None) -> dict[str, str | None]:
    """The `user` and `session` of an entry that only a run's owner may recall."""
    return {"user": user, "session": None if user is not None else session or NO_SESSION}


def scopes_seen_by(user: str | None, session: str | None) -> list[str]:
    """The narrowest first."""
    own = scope_of(**private_to(user, session))
    return [scope_of(user, session), own, SHARED] if user is not None and session else [own, SHARED]


class Entry(Record):
    """Something that someone wants remembered. With no user and no session, it is shared by all."""

    kind: FactKind = "fact"
    key: str
    value: str
    cue: str = ""
    """It is found by these words in place of its key. They are an end user's, so no prompt or export shows them."""
    subject: str = ""
    """For a correction of a follow-up, the earlier turn that says what it is about."""
    user: str | None = None
    session: str | None = None
    source: Source
    reason: str
    confidence: float = Field(1.0, gt=0, le=1)
    expires_at: datetime | None = None
    run_id: RunId | None = None
    heard_from: str | None = None
    """The end user of that run. Erasing them erases this too, even if it is shared."""
    drawn_from: tuple[str, ...] | None = None
    """For a shared procedure, a digest of each end user whose runs it rests on. Erasing one of them erases it."""
    origin: str | None = None
    """Stands for that run's input, so that no case under test is helped by what was drawn from itself."""

    @classmethod
    def checked(cls, **fields: object) -> "Entry":
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            raise InputError(f"{explain(error)}. A memory's key, value and reason are text.") from None

    @property
    def scope(self) -> str:
        return scope_of(self.user, self.session)

    @property
    def slot(self) -> str:
        """A scope holds one fact in each slot, so a new one there supersedes the old."""
        return slot_of(self.kind, self.cue or self.key, self.value)

    @property
    def searchable_text(self) -> str:
        """A right answer is recalled only for its own input, which may be held out. No search finds it."""
        return "" if self.kind == "answer" else f"{(self.cue or self.key).replace('_', ' ')}: {self.value}"


def slot_of(kind: FactKind, key: str, value: str = "") -> str:
    if kind in ("fact", "note", "procedure"):
        return digest(" ".join(key.casefold().replace("_", " ").replace("-", " ").split()))[:24]
    # One input can need several corrections.
    return digest(kind, key.casefold().split(), value if kind == "correction" else "")[:24]


class Fact(Entry):
    id: FactId
    added: int
    retired: int = NEVER
    ending: Ending | None = None
    created_at: datetime = Field(default_factory=now)
    used_at: datetime = Field(default_factory=now)
    sessions: int = 0
    """How often it was recalled in a session other than the last that used it."""
    last_session: str = ""
    confirmations: int = 0

    @property
    def is_held(self) -> bool:
        return self.added == NEVER and self.retired == NEVER

    @property
    def has_expired(self) -> bool:
        return self.expires_at is not None and self.expires_at <= now()


@dataclass(frozen=True)
class VectorRow:
    id: FactId
    added: int
    retired: int
    vector: bytes


class MemoryRepository(Protocol):
    """A fact is in force at revision r when `added <= r < retired`. Lists are oldest first."""

    def add(self, fact: Fact, vector: bytes | None) -> None: ...

    def retire(self, fact: Fact) -> None:
        """Stores the fact's `retired` and `ending`."""

    def note_use(self, fact: Fact) -> None:
        """Stores the fact's usage counters, which belong to no revision."""

    def rebuild(self, change: Callable[[Fact], Fact]) -> None:
        """Changes every fact in place, in all revisions, and rebuilds the index. For upgrades only."""

    def by_ids(self, ids: Collection[str]) -> dict[FactId, Fact]: ...
    def in_slot(self, scope: str, slot: str) -> Fact | None: ...
    def in_scope(self, scope: str) -> list[Fact]: ...
    def of_kind(self, kind: FactKind) -> list[Fact]: ...
    def count(self, scope: str) -> int: ...
    def scopes(self) -> list[str]: ...

    def holds_any(self, scope: str) -> bool:
        """Whether the scope has ever had a fact that a search could find."""

    def last_in_slot(self, scope: str, slot: str) -> Fact | None:
        """Returns the last fact written to the slot, even if it is held or retired."""

    def held(self) -> list[Fact]: ...

    def touched_by(self, revision: int) -> list[Fact]:
        """Returns the facts that this revision added or retired."""

    def matching(self, terms: Collection[int], scopes: Sequence[str], revision: int, limit: int) -> list[FactId]:
        """Returns keyword matches, best first. Rare terms and short facts rank higher."""

    def vectors_since(self, scope: str, revision: int) -> Sequence[VectorRow]:
        """Returns the vectors of the facts that were added or retired after this revision."""

    def vector(self, fact_id: FactId) -> bytes | None: ...
    def without_vectors(self, limit: int) -> list[Fact]: ...
    def set_vectors(self, vectors: Mapping[FactId, bytes]) -> None: ...

    def of_user(self, user: str) -> list[Fact]:
        """Returns the facts that the user owns or was the source of, in every revision."""

    def ever_shared(self, kind: FactKind) -> list[Fact]:
        """Returns the shared facts of this kind, including held and retired ones."""

    def by_the_agent(self) -> list[Fact]:
        """Returns the facts that the agent wrote, in every scope and revision."""

    def delete(self, facts: Sequence[Fact], /) -> None:
        """Permanently deletes the facts from every revision."""
