"""Ends a reply at a stop sequence. OpenAI's Responses API and several other models cannot be told to."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from agent_self_improvement.contracts.llm import Delta, LlmClient, LlmReply, LlmRequest, Message


@dataclass(frozen=True)
class StopEnforced:
    """The model's whole reply is read, since only its end says what it cost."""

    inner: LlmClient

    async def complete(self, request: LlmRequest) -> LlmReply:
        stops = request.controls.stop
        if not stops:
            return await self.inner.complete(request)
        stream = _StoppingStream(request.on_text, stops)
        reply = await self.inner.complete(replace(request, on_text=stream))
        stream.end()
        text = reply.message.text
        if (end := _first_stop(text, stops)) is None:
            return reply
        # Calls come after the text, so a model that had stopped would not have made them.
        return reply.model_copy(update={"message": Message(role="assistant", text=text[:end]), "finish": "stop"})


def _first_stop(text: str, stops: Sequence[str]) -> int | None:
    """Where the sequence that is complete first begins."""
    found = [(start + len(stop), start) for stop in stops if (start := text.find(stop)) >= 0]
    return min(found)[1] if found else None


@dataclass
class _StoppingStream:
    on_text: Callable[[Delta], None]
    stops: Sequence[str]
    held: str = ""
    """The end of the text so far, which may be the start of a stop sequence."""
    has_stopped: bool = False

    def __call__(self, delta: Delta) -> None:
        if delta.restart:
            self.held, self.has_stopped = "", False
            self.on_text(delta)
        elif not self.has_stopped:
            self._add(delta.text)

    def _add(self, piece: str) -> None:
        text = self.held + piece
        if (end := _first_stop(text, self.stops)) is not None:
            self.held, self.has_stopped = "", True
        else:
            lengths = (size for stop in self.stops for size in range(len(stop)) if text.endswith(stop[:size]))
            end = len(text) - max(lengths, default=0)
            self.held = text[end:]
        if end:
            self.on_text(Delta(text[:end]))

    def end(self) -> None:
        if self.held:
            self.on_text(Delta(self.held))
