"""Received spans, kept for a while so that a late one can be joined to them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from agent_self_improvement.contracts.components.spans import SpanRecord
from agent_self_improvement.contracts.ids import RunId

SECONDS_KEPT = 86_400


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
