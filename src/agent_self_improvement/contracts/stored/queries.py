"""Reading a large store a page at a time, and hearing when it changes."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Generic, Literal, NamedTuple, Protocol, TypeVar

from agent_self_improvement.contracts.cases import Case
from agent_self_improvement.contracts.ids import CaseId
from agent_self_improvement.contracts.records import Record
from agent_self_improvement.contracts.runs import Run, RunStatus
from agent_self_improvement.contracts.stored.history import AuditEntry
from agent_self_improvement.contracts.stored.memory import Fact

Item = TypeVar("Item")


@dataclass(frozen=True)
class Window:
    """Which page is wanted. Lists run from the newest to the oldest."""

    limit: int = 50
    before: int | None = None
    text: str = ""


@dataclass(frozen=True)
class Page(Generic[Item]):
    items: Sequence[Item]
    before: int | None = None
    """Where the next page starts. A search looks only so far at a time, so even an empty page may have one."""


@dataclass(frozen=True)
class RunFilter:
    status: RunStatus | None = None
    version: int | None = None
    user: str | None = None
    session: str | None = None
    rated: Literal["good", "bad", "unrated"] | None = None
    token: str | None = None


class Chat(Record):
    session: str
    opening: str
    """The start of its first message."""
    turns: int
    last_at: datetime


class CaseOutline(NamedTuple):
    """A case without its text."""

    id: CaseId
    stamp: str
    split: Literal["learn", "heldout"]
    tags: tuple[str, ...]


class Period(Record):
    """The live runs that ended in one stretch of time. Each figure but the counts is a mean."""

    start: datetime
    runs: int
    failed: int
    rated: int
    rating: float | None
    tokens: float | None
    usd: float | None
    seconds: float | None


class Change(Record):
    """Says what to read again. It holds no text."""

    id: int
    kind: str
    """`run`, `feedback`, `question`, or an action of the audit log."""
    subject: str


class QueryRepository(Protocol):
    def runs(self, window: Window, only: RunFilter) -> Page[tuple[Run, float | None]]:
        """Returns root runs, each with its latest rating, and without events."""

    def chats(self, window: Window, token: str, user_prefix: str) -> Page[Chat]:
        """Returns the token's sessions whose user is the prefix followed by the session, by their latest turns."""

    def turns_around(self, run_id: str, count: int) -> tuple[list[tuple[Run, float | None]], int, int]:
        """Returns the run with `count` turns of its session on each side, and how many more are before and after."""

    def cases(self, window: Window, split: Literal["learn", "heldout"] | None) -> Page[Case]: ...

    def case_outlines(self, text: str = "") -> list[CaseOutline]:
        """Returns every case that holds the text, the newest first."""

    def audit(self, window: Window) -> Page[AuditEntry]: ...

    def facts(self, window: Window, user: str | None = None, *, held: bool = False) -> Page[Fact]:
        """Returns the current and held facts of every scope, or those that are for or from one user."""

    def first_ending(self, since: datetime) -> datetime | None: ...
    def period(self, start: datetime, end: datetime) -> Period: ...

    def changes(self, after: int, limit: int) -> list[Change]:
        """Returns the changes after this id. Ids have no gaps, until the oldest are dropped."""

    def last_change(self) -> int: ...
