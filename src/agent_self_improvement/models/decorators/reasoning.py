"""Keeps a model's reasoning out of its reply, and out of the text that is streamed."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import timedelta

from agent_self_improvement.contracts.components.persistence import Store
from agent_self_improvement.contracts.errors import StoreError
from agent_self_improvement.contracts.llm import Delta, Endpoint, LlmClient, LlmReply, LlmRequest
from agent_self_improvement.contracts.records import digest, now
from agent_self_improvement.contracts.stored.breakers import Gauge
from agent_self_improvement.models.decorators import reasoning_tags

HOLD_STREAMS_FOR = timedelta(days=1)


class ReasoningRemoved:
    """Reasoning with no opening tag looks like an answer until it closes, so only earlier replies can tell.

    A gauge remembers them: `amount` is 1 if the last began with such reasoning, and streams are held `until` then.
    """

    def __init__(self, inner: LlmClient, endpoint: Endpoint, store: Store) -> None:
        self._inner, self._endpoint, self._store = inner, endpoint, store
        self._name = f"reasoning/{digest(endpoint.model, endpoint.base_url)}"
        self._seen: Gauge | None = None
        if endpoint.passes_raw_text:
            with suppress(StoreError), store.read() as uow:
                self._seen = uow.gauges.get(self._name)

    async def complete(self, request: LlmRequest) -> LlmReply:
        is_held = self._endpoint.passes_raw_text and (self._seen is None or self._seen.until > now())
        stream = _ReasoningFilter(request.on_text, is_held)
        reply = await self._inner.complete(replace(request, on_text=stream))
        text = reply.message.text
        answer = reasoning_tags.answer_in(text)
        # A grammar leaves no room for reasoning, so such a reply says nothing of the model's habit.
        if self._endpoint.passes_raw_text and not (request.output_schema or request.choices):
            if answer != text or (reply.finish == "stop" and text and not request.controls.stop):
                self._note(reasoning_tags.lacks_opening(text))
            elif self._seen and self._seen.amount:
                answer = ""  # It ended before its reasoning did.
        stream.end(answer)
        if answer == text:
            return reply
        message = reply.message.model_copy(update={"text": answer})
        return reply.model_copy(update={"message": message, "has_reasoned": True})

    def _note(self, lacks_opening: bool) -> None:
        seen, moment = self._seen, now()
        if seen and seen.amount == lacks_opening and (seen.until > moment or not lacks_opening):
            return
        until = moment + HOLD_STREAMS_FOR if lacks_opening else seen.until if seen else moment
        self._seen = Gauge(name=self._name, amount=lacks_opening, until=until)
        with suppress(StoreError), self._store.write() as uow:  # The reply is paid for, and worth more.
            uow.gauges.save(self._seen)


@dataclass
class _ReasoningFilter:
    on_text: Callable[[Delta], None]
    is_held: bool
    """Text with no tag may be reasoning, and waits for one or for the reply's end."""
    waiting: list[str] = field(default_factory=list)
    shown: list[str] = field(default_factory=list)
    text: str = ""
    has_closing: bool = False

    def __call__(self, delta: Delta) -> None:
        if delta.restart:
            self.waiting, self.shown, self.text, self.has_closing = [], [], "", False
            self.on_text(delta)
        elif self.shown:
            self._show(delta.text)
        else:
            self._wait_for_the_answer(delta.text)

    def _wait_for_the_answer(self, piece: str) -> None:
        self.waiting.append(piece)
        self.text += piece
        self.has_closing |= reasoning_tags.closes_within(self.text, len(piece))
        if not self.has_closing and (self.is_held or reasoning_tags.has_opening(self.text)):
            return  # Reading long reasoning again for each piece would stall the loop.
        answer = reasoning_tags.answer_in(self.text)
        if not (reasoning_tags.may_become_opening(answer) or (self.is_held and answer == self.text)):
            self._show(answer)

    def end(self, answer: str) -> None:
        shown = "".join(self.shown)
        if not answer.startswith(shown):
            self.on_text(Delta("", restart=True))
            shown = ""
        is_all_waiting = not self.shown and answer == self.text
        for piece in self.waiting if is_all_waiting else [answer[len(shown) :]]:
            self._show(piece)

    def _show(self, text: str) -> None:
        if text:
            self.shown.append(text)
            self.on_text(Delta(text))
