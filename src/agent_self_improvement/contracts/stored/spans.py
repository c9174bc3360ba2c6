"""Received spans, kept for a while so that a late one can be joined to them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Protocol

from agent_self_improvement.contracts.ids import RunId
from agent_self_improvement.contracts.records import Record

SECONDS_KEPT = 86_400
UNDATED = datetime.fromtimestamp(0, UTC)


class SpanRecord(Record):
    """A finished span, as it was received or as a row of an export describes it."""

    trace: str
    id: str
    parent: str | None = None
    name: str = ""
    service: str = ""
    scope: str = ""
    """The instrumentation that made it."""
    started_at: datetime = UNDATED
    ended_at: datetime = UNDATED
    attributes: dict[str, Any] = {}
    events: tuple[tuple[str, dict[str, Any]], ...] = ()
    error: str | None = None
    is_log: bool = False
    """It is a log record, whose one event belongs to its `parent`."""
    place: str = ""
    """Where it is in its file."""

    @property
    def key(self) -> str:
        return f"{self.trace}:{self.id}"


@dataclass(frozen=True)
class SpanLink:
    """Where a span that carries a conversation belongs."""

    run_id: RunId | None = None
    conversation: str | None = None
    """Shared by the spans that must be read together."""
    follows: str | None = None
    leads: str | None = None
    """Set only at a conversation's two ends, where another may yet join it."""
    advice: str | None = None
    """For a model call with no messages, how to capture them."""


class SpanRepository(Protocol):
    """Deleting a run deletes the spans of its conversation."""

    def add(self, records: Sequence[SpanRecord]) -> None:
        """Skips those that are there already."""

    def known(self, traces: Collection[str]) -> set[str]: ...

    def around(self, traces: Collection[str]) -> list[tuple[SpanRecord, RunId | None]]:
        """Every span of these traces and of the others in their conversations, each with its run."""

    def neighbours(self, follows: Mapping[str, int], leads: Mapping[str, int]) -> set[str]:
        """The traces whose conversations could come before or after these ends: the latest, so many for each."""

    def relink(self, traces: Collection[str], links: Mapping[str, SpanLink]) -> None:
        """Replaces the links of these traces' spans, by their keys, and counts the spans as received just now."""

    def run_of(self, trace: str) -> RunId | None: ...

    def latest_advice(self) -> str | None:
        """That of the latest model call, unless it had its messages."""

    def drop_before(self, moment: float) -> None: ...

    def drop_of(self, run_ids: Collection[RunId]) -> None: ...

    def drop_unlinked(self) -> None:
        """Deletes the traces that belong to no run, as nothing says whose words they hold."""
