"""Reads the spans of one run as its calls: each request once, and each tool call with its result."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce

from agent_self_improvement.capture.conventions import (
    is_model_call,
    is_tool_call,
    read_model_call,
    read_tool_call,
    tokens_of,
)
from agent_self_improvement.capture.spans import CapturedCall, CapturedModelCall, CapturedToolCall, Span
from agent_self_improvement.contracts.llm import Message, ToolCall

MOST_AT_ONCE = 50
"""A twin starts right after its other half, so only the latest requests need be searched."""


def read_calls(spans: Sequence[Span]) -> list[CapturedCall]:
    """In the order in which they began."""
    return in_order(model_calls(spans), tool_calls(spans))


def model_calls(spans: Sequence[Span]) -> list[CapturedModelCall]:
    return sorted(map(_model_call, requests_in(spans)), key=lambda call: call.started_at)


def tool_calls(spans: Sequence[Span]) -> list[CapturedToolCall]:
    """Those that have a span of their own."""
    return [read_tool_call(span) for span in spans if is_tool_call(span) and not _is_shared(span)]


def in_order(models: Sequence[CapturedModelCall], tools: Sequence[CapturedToolCall]) -> list[CapturedCall]:
    """Adds the tool calls that only the models' messages show."""
    ran, calls = [*tools], list[CapturedCall]()
    for position, model in enumerate(models):
        calls.append(model)
        calls += (_tool_call(call, model, models[position + 1 :], ran) for call in model.reply.calls)
    return sorted([*calls, *ran], key=lambda call: call.started_at)


def requests_in(spans: Sequence[Span]) -> list[list[Span]]:
    """The spans of each request, innermost first. A framework and the SDK under it may each report the same one."""
    found = [span for span in spans if is_model_call(span)]
    outer = {each for span in found for each in _around(span)}
    innermost = sorted((span for span in found if span not in outer), key=lambda span: span.started_at)
    requests_within = Counter(each for span in innermost for each in _around(span))
    requests: list[list[Span]] = []
    for span in innermost:
        layers = [span, *(each for each in _around(span) if requests_within[each] == 1)]
        if twin := next(
            (each for each in requests[-MOST_AT_ONCE:] if all(_is_twin(other, span) for other in each)), None
        ):
            twin[:0] = layers
        else:
            requests.append(layers)
    return requests


def _is_twin(earlier: Span, span: Span) -> bool:
    """Some instrumentations do not make their span the current one, so the layer below reports beside it."""
    is_within = earlier.ended_at is not None and span.started_at <= earlier.ended_at
    return is_within and earlier.name != span.name and tokens_of(earlier) == tokens_of(span) and all(tokens_of(span))


def _around(span: Span) -> Iterator[Span]:
    """The model calls that it is part of. What a tool calls is a request of its own."""
    while span.parent and not is_tool_call(span := span.parent):
        if is_model_call(span):
            yield span


def _model_call(layers: Sequence[Span]) -> CapturedModelCall:
    span, call = layers[0], reduce(_completed, map(read_model_call, layers))
    # Its cost is counted, but its words may be another user's.
    return replace(call, messages=(), tools=(), reply=Message(role="assistant")) if _is_shared(span) else call


def _completed(call: CapturedModelCall, outer: CapturedModelCall) -> CapturedModelCall:
    if not call.messages and outer.messages:
        call = replace(call, messages=outer.messages, tools=outer.tools, reply=outer.reply)
    if call.input_tokens is None:
        call = replace(call, input_tokens=outer.input_tokens, output_tokens=outer.output_tokens)
    return call


def _is_shared(span: Span) -> bool:
    return span.is_shared is not None and span.is_shared()


def _tool_call(
    call: ToolCall, asker: CapturedModelCall, later: Sequence[CapturedModelCall], ran: list[CapturedToolCall]
) -> CapturedToolCall:
    """Takes the call's own span out of `ran`. Without one, its result is in the next request that answers it."""
    told = next((text for each in later if (text := _result(call, each.messages)) is not None), None)
    spans = [each for each in ran if each.started_at >= asker.started_at and _is_same(call, each.call)]
    if span := min(spans, key=lambda each: each.call.arguments != call.arguments, default=None):
        ran.remove(span)
        return replace(span, call=call, result=span.result or told or "")
    return CapturedToolCall(asker.ended_at, asker.ended_at, call, told)


def _result(call: ToolCall, messages: Sequence[Message]) -> str | None:
    """Some servers give each turn's calls the same ids, or none, so the latest answer is the one."""
    answers = [(it.answers, it.text) for it in reversed(messages) if it.answers and _is_same(call, it.answers)]
    return min(answers, key=lambda answer: answer[0] != call)[1] if answers else None


def _is_same(call: ToolCall, other: ToolCall) -> bool:
    return call.id == other.id if call.id and other.id else call.name == other.name
