"""Spans as plain data, and the model and tool calls that they describe."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from agent_self_improvement.contracts.llm import FinishReason, Message, ToolCall, ToolSpec
from agent_self_improvement.contracts.records import now
from agent_self_improvement.contracts.stored.spans import SpanRecord


@dataclass(eq=False)
class Span:
    attributes: dict[str, Any]
    events: list[tuple[str, Mapping[str, Any]]] = field(default_factory=list)
    """Its span events and log records: the name of each, and its attributes and body together."""
    name: str = ""
    parent: "Span | None" = None
    started_at: datetime = field(default_factory=now)
    ended_at: datetime | None = None
    error: str | None = None
    is_shared: Callable[[], bool] | None = None
    """For a span on a thread that the function started: whether that thread may be serving other calls too."""
    record: SpanRecord | None = None
    """What it was read from, unless it was captured in this process."""


@dataclass(eq=False)
class SpanSink:
    """Collects the spans of one call of a user's function."""

    spans: list[Span] = field(default_factory=list)
    is_open: bool = True
    on_start: Callable[[Span], None] = lambda span: None
    """Hears of a span as it starts, before its work is done. It may raise, to keep that work from being done."""


@dataclass(frozen=True)
class CapturedModelCall:
    started_at: datetime
    ended_at: datetime
    provider: str = ""
    model: str = ""
    messages: tuple[Message, ...] = ()
    """Empty if the instrumentation leaves out content."""
    tools: tuple[ToolSpec, ...] = ()
    reply: Message = field(default_factory=lambda: Message(role="assistant"))
    finish: FinishReason = "stop"
    error: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    span: Span | None = field(default=None, compare=False, repr=False)
    is_stated: bool = False
    """No model made it. It holds the input and output that an application logged for a whole request."""


@dataclass(frozen=True)
class CapturedToolCall:
    started_at: datetime
    ended_at: datetime
    call: ToolCall
    result: str | None = None
    """None if the model asked for the call, and nothing shows that it was made."""
    error: str | None = None


CapturedCall = CapturedModelCall | CapturedToolCall
