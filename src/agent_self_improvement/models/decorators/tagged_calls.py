"""Reads the tool calls that many open models write into their text, between `<tool_call>` tags."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from pydantic_core import from_json

from agent_self_improvement.contracts.llm import Delta, LlmClient, LlmReply, LlmRequest, Message, ToolCall

OPEN, CLOSE = "<tool_call>", "</tool_call>"

_CALL = re.compile(rf"{OPEN}(.*?)(?:{CLOSE}|(?={OPEN})|\Z)", re.DOTALL)
_NAME = re.compile(r"""(?:["']name["']\s*:\s*["']|<function=)([^"'>]+)""")


@dataclass(frozen=True)
class TaggedCallsRead:
    """A server passes such a call on as text, unless it was started with a parser for its model."""

    inner: LlmClient

    async def complete(self, request: LlmRequest) -> LlmReply:
        if not request.tools or request.controls.tool_choice == "none":
            return await self.inner.complete(request)
        stream = TextBeforeCalls(request.on_text)
        reply = await self.inner.complete(replace(request, on_text=stream))
        if not reply.message.calls and (message := calls_in(reply.message.text, request)):
            return reply.model_copy(update={"message": message})
        stream.show(reply.message.text)
        return reply


def calls_in(text: str, request: LlmRequest) -> Message | None:
    """The reply as a turn with calls, if it has any. A tag in Markdown's code is only being spoken of."""
    start = next((tag.start() for tag in re.finditer(OPEN, text) if text.count("`", 0, tag.start()) % 2 == 0), None)
    if start is None:
        return None
    bodies = _CALL.findall(text, start)[: 1 if request.controls.one_call else None]
    calls = (_call(body, f"call_{len(request.messages)}_{n}") for n, body in enumerate(bodies))
    return Message(role="assistant", text=text[:start].strip(), calls=tuple(calls))


def _call(body: str, call_id: str) -> ToolCall:
    try:
        parsed = from_json(body, allow_inf_nan=False)
        return ToolCall(id=call_id, name=parsed["name"], arguments=parsed.get("arguments") or {})
    except (ValueError, TypeError, KeyError):
        name = _NAME.search(body)
        return ToolCall(id=call_id, name=name[1] if name else "unknown", unreadable=body.strip() or "nothing")


@dataclass
class TextBeforeCalls:
    """Streams a reply up to its first call."""

    on_text: Callable[[Delta], None]
    is_held: bool = False
    received: str = ""
    shown: int = 0

    def __call__(self, delta: Delta) -> None:
        if delta.restart:
            self.received, self.shown = "", 0
            self.on_text(delta)
        self.received += delta.text
        text = self.received.partition(OPEN)[0]
        start = text.rfind("<")
        if not self.is_held:
            self.show(text[:start] if start >= 0 and OPEN.startswith(text[start:]) else text)

    def show(self, text: str) -> None:
        if len(text) > self.shown:
            self.on_text(Delta(text[self.shown :]))
            self.shown = len(text)
