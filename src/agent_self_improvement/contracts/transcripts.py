"""Past conversations, as a file holds them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Protocol

from agent_self_improvement.contracts.llm import ToolCall


@dataclass(frozen=True)
class Remark:
    place: str
    said: Mapping[str, object]
    """Fields of Feedback."""


@dataclass
class Exchange:
    """A user's turn and the answer to it."""

    place: str
    input: str
    output: str = ""
    at: datetime | None = None
    system: str = ""
    calls: list[tuple[ToolCall, str]] = field(default_factory=list)
    """Each with its result."""
    remarks: list[Remark] = field(default_factory=list)


@dataclass(frozen=True)
class Transcript:
    name: str | None
    """The conversation's id in the file."""
    user: str | None
    exchanges: list[Exchange]
    repeat: int = 0
    """How many that read the same came before it in the file."""


@dataclass(frozen=True)
class TranscriptFile:
    transcripts: list[Transcript]
    columns: dict[str, str]
    """What each column was read as."""
    notes: list[str]
    """What was assumed, and what was left out."""


class TranscriptReader(Protocol):
    def read(
        self,
        path: Path,
        *,
        columns: Mapping[str, str],
        scale: str | None,
        encoding: str | None,
        sheet: str | None = None,
    ) -> TranscriptFile:
        """Reads the whole file, or raises InputError naming the line. `columns` names the column for a role."""
