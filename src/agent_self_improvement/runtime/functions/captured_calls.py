"""Prices the calls that were captured from a user's function, or read from a trace, and logs them as a run's own."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from agent_self_improvement.capture.calls import read_calls
from agent_self_improvement.capture.conventions import read_request
from agent_self_improvement.capture.spans import CapturedCall, CapturedModelCall, CapturedToolCall, Span
from agent_self_improvement.contracts.budget import Usage
from agent_self_improvement.contracts.events import (
    CallFailed,
    Event,
    ModelReplied,
    PaidCall,
    ToolCalled,
    ToolOutcome,
    ToolReturned,
)
from agent_self_improvement.contracts.llm import LlmRequest, Price
from agent_self_improvement.runtime.durability.requests import RequestEncoder
from agent_self_improvement.runtime.execution import Attempt
from agent_self_improvement.text.formatting import BYTES_PER_TOKEN
from agent_self_improvement.text.personal import without_keys

LARGEST_CONTEXT = 2_000_000
"""For a model whose own is not known."""

Pricing = Callable[[str, str], tuple[str, Price | None]]
"""From a span's provider and model, to the name that the settings would give that model, and its price."""


@dataclass(frozen=True)
class CapturedCalls:
    pricing: Pricing
    context_tokens: Callable[[str], int | None]

    def costs(self, spans: Sequence[Span]) -> list[Usage]:
        return [self._usage(call) for call in read_calls(spans) if isinstance(call, CapturedModelCall)]

    def worst_cost(self, span: Span) -> float:
        """Of a call that is about to be made, at a token for each byte of its prompt. 0 if it has no known price.

        Only the model's context bounds a prompt that the span does not show, or a reply that has no limit.
        """
        provider, name, read, limit, replies = read_request(span)
        model, price = self.pricing(provider, name)
        if price is None:
            return 0.0
        context = self.context_tokens(model) or LARGEST_CONTEXT
        read, written = read or context, (limit or context) * replies
        return max(price(read, written), price(read, written, cache_write=read))

    def log(self, attempt: Attempt, spans: Sequence[Span]) -> list[PaidCall]:
        paid = []
        for call in read_calls(spans):
            if isinstance(call, CapturedModelCall):
                paid.append(self._log_model_call(attempt, call))
            else:
                for event in _tool_events(attempt.path, call):
                    attempt.event_log.record(event)
        return paid

    def events(self, step: str, calls: Sequence[CapturedCall]) -> Iterator[Event]:
        """The log of a run that took place elsewhere."""
        encoder = RequestEncoder()
        for call in calls:
            if isinstance(call, CapturedToolCall):
                yield from _tool_events(step, call)
                continue
            request = LlmRequest(self.pricing(call.provider, call.model)[0], call.messages, "", tools=call.tools)
            encoder.note(requested := encoder.encode(step, request, {}, ()))
            yield requested.model_copy(update={"at": call.started_at, "captured": True})
            yield self._ending(step, call)

    def _log_model_call(self, attempt: Attempt, call: CapturedModelCall) -> PaidCall:
        step, (model, _) = attempt.path, self.pricing(call.provider, call.model)
        # The function had the session's earlier turns as text, so these messages must go when those runs do.
        sources = attempt.sources | {turn.run for turn in attempt.execution.backlog.earlier_turns.values()}
        request = LlmRequest(model, call.messages, attempt.run.id, tools=call.tools)
        attempt.event_log.record_request(step, request, {}, sources, at=call.started_at, captured=True)
        attempt.event_log.record(ending := self._ending(step, call))
        return ending

    def _ending(self, step: str, call: CapturedModelCall) -> CallFailed | ModelReplied:
        (model, _), usage = self.pricing(call.provider, call.model), self._usage(call)
        if call.error is None:
            return ModelReplied(
                step=step, at=call.ended_at, model=model, usage=usage, message=call.reply, finish=call.finish
            )
        error = without_keys(call.error.partition("\n")[0])  # A server may quote the key that it refuses.
        return CallFailed(step=step, at=call.ended_at, model=model, usage=usage, error=error)

    def _usage(self, call: CapturedModelCall) -> Usage:
        read, written = call.input_tokens, call.output_tokens or 0
        if not read and (usage := self._given_up(call)):
            return usage
        if not read and call.error is not None:
            return Usage(calls=1)
        if not read and not call.messages:
            return Usage(calls=1, usd=None)
        if not read:  # As in a stream that was not asked for its usage.
            read, written = (
                LlmRequest("", call.messages, "", tools=call.tools).estimated_tokens,
                call.reply.estimated_tokens,
            )
        _, price = self.pricing(call.provider, call.model)
        usd = price(read, written, call.cache_read_tokens, call.cache_write_tokens) if price else None
        return Usage(calls=1, input_tokens=read, output_tokens=written, usd=usd)

    def _given_up(self, call: CapturedModelCall) -> Usage | None:
        """A call that nobody waited for may be billed in full. It is charged as ours are: its prompt and its limit."""
        if not (call.span and (call.span.ended_at is None or re.search("Timeout|Cancel", call.error or ""))):
            return None
        provider, name, size, limit, replies = read_request(call.span)
        _, price = self.pricing(provider, name)
        read, written = round(size / BYTES_PER_TOKEN), (limit or 0) * replies
        if not (read or written):
            return None
        return Usage(calls=1, input_tokens=read, output_tokens=written, usd=price(read, written) if price else None)


def _tool_events(step: str, use: CapturedToolCall) -> Iterator[Event]:
    call = use.call
    yield ToolCalled(step=step, at=use.started_at, call=call, captured=True)
    if use.result is not None:
        outcome: ToolOutcome = "ran" if use.error is None else "refused"
        result = use.result if use.error is None else without_keys(use.error)
        yield ToolReturned(step=step, at=use.ended_at, call_id=call.id, name=call.name, outcome=outcome, result=result)
