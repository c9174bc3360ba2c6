"""Past conversations, as a file holds them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from agent_self_improvement.capture.spans import CapturedCall
from agent_self_improvement.contracts.llm import Message, ToolCall, ToolSpec


@dataclass(frozen=True)
class Remark:
    place: str
    said: Mapping[str, object]
    """Fields of Feedback."""


@dataclass(frozen=True)
class Traced:
    """What spans add to an exchange."""

    key: str
    """Its trace's id, with a number for any turn after the trace's first."""
    spans: tuple[str, ...]
    """The keys of the spans that carry the conversation, in order."""
    follows: str | None
    leads: str | None
    """An exchange comes after the one whose `leads` equals its `follows`."""
    history: tuple[Message, ...]
    calls: tuple[CapturedCall, ...]
    error: str | None
    cut_short: bool


@dataclass
class LoggedExchange:
    """A user's turn and the answer to it."""

    place: str
    input: str
    output: str = ""
    at: datetime | None = None
    system: str = ""
    calls: list[tuple[ToolCall, str]] = field(default_factory=list)
    """Each with its result."""
    remarks: list[Remark] = field(default_factory=list)
    tools: tuple[ToolSpec, ...] = ()
    traced: Traced | None = None


@dataclass(frozen=True)
class Transcript:
    name: str | None
    """The conversation's id in the file."""
    user: str | None
    exchanges: list[LoggedExchange]
    repeat: int = 0
    """How many that read the same came before it in the file."""


@dataclass(frozen=True)
class TranscriptFile:
    transcripts: list[Transcript]
    columns: dict[str, str]
    """What each column was read as."""
    notes: list[str]
    """What was assumed, and what was left out."""
    late_remarks: dict[str, list[Remark]] = field(default_factory=dict)
    """By trace, the scores of traces that are not in the file."""
