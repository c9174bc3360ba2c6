"""Splits one trace into turns. A turn is a user's message, with all the calls that were made to answer it."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

from agent_self_improvement.capture import payloads
from agent_self_improvement.capture.calls import model_calls, tool_calls
from agent_self_improvement.capture.conventions import (
    KIND,
    REDACTED,
    SESSION_NAMES,
    USER_NAMES,
    is_model_call,
    is_tool_call,
)
from agent_self_improvement.capture.messages import first, read_messages, text_of
from agent_self_improvement.capture.spans import CapturedModelCall, CapturedToolCall, Span
from agent_self_improvement.contracts.llm import Message
from agent_self_improvement.contracts.records import digest
from agent_self_improvement.contracts.stored.spans import SpanRecord
from agent_self_improvement.text.formatting import printable

STEPS = ("RETRIEVER", "EMBEDDING", "RERANKER", "GUARDRAIL", "EVALUATOR", "PROMPT")
"""OpenInference's kinds of span whose input and output are no exchange with a user."""
LONGEST_NAME = 200
DEEPEST = 200
"""Parents above this are cut off, which also ends a loop among them."""


@dataclass(eq=False)
class Turn:
    key: str
    """The trace's id, with a number for any turn after its first."""
    dialogue: list[CapturedModelCall]
    """The calls that carry the conversation."""
    user: str | None = None
    session: str | None = None
    others: list[CapturedModelCall] = field(default_factory=list)
    """Calls on the side, such as a guardrail's or a sub-agent's."""
    tools: list[CapturedToolCall] = field(default_factory=list)
    input: str | None = None
    output: str | None = None
    """What the application says that it was asked and that it answered."""
    error: str | None = None

    @property
    def started_at(self) -> datetime:
        return self.dialogue[0].started_at

    @property
    def is_continuation(self) -> bool:
        """It starts with tools' results, so the user's message came in an earlier trace."""
        return self.dialogue[0].messages[-1].role == "tool" and not self.dialogue[0].is_stated

    @property
    def follows(self) -> str | None:
        """What the `leads` of the turn before it would be. Within a named session, only a continuation needs it."""
        call = self.dialogue[0]
        if call.is_stated:  # Its messages run on into its own tool calls.
            call = replace(call, messages=call.messages[: last_user_message(call.messages)])
        return follows(call) if self.is_continuation or not self.session else None

    @property
    def leads(self) -> str | None:
        last = self.dialogue[-1]
        return leads(last) if not last.error and (last.reply.calls or not self.session) else None


def follows(call: CapturedModelCall) -> str | None:
    """A request repeats the reply before it. That is the only link between calls that share no trace or session."""
    replies = [place for place, message in enumerate(call.messages) if message.role == "assistant"]
    return _link(call.messages[: replies[-1]], call.messages[replies[-1]]) if replies else None


def leads(call: CapturedModelCall) -> str:
    return _link(call.messages, call.reply)


def _link(before: Sequence[Message], reply: Message) -> str:
    """Applications often change the system prompt and drop old tool calls, so neither counts."""
    return digest(_user_texts(before), [(call.id, call.name) for call in reply.calls] or reply.text.strip())[:32]


def _user_texts(messages: Sequence[Message]) -> tuple[str, ...]:
    return tuple(message.text.strip() for message in messages if message.role == "user")


def last_user_message(messages: Sequence[Message]) -> int:
    return max(place for place, message in enumerate(messages) if message.role == "user")


def link_spans(records: Sequence[SpanRecord]) -> list[Span]:
    """The spans of one trace, each once, with their parents and log records, in the order in which they began."""
    ordered = sorted({record.id: record for record in records}.values(), key=lambda record: record.started_at)
    spans = {
        it.id: Span(it.attributes, [*it.events], it.name, None, it.started_at, it.ended_at, it.error, record=it)
        for it in ordered
        if not it.is_log
    }
    for record in ordered:
        if (parent := spans.get(record.parent or "")) is None:
            continue
        if record.is_log:
            parent.events += record.events
        elif len(above := [*_upwards(parent)]) < DEEPEST and spans[record.id] not in above:
            spans[record.id].parent = parent
    return [*spans.values()]


def _upwards(span: Span | None) -> Iterator[Span]:
    while span:
        yield span
        span = span.parent


def turns_in(trace: str, spans: Sequence[Span]) -> list[Turn]:
    """There are none if no span holds a user's message."""
    calls, top = model_calls(spans), _top_span(spans)
    stated = _stated_call(top) if top else None
    dialogue = _dialogue(calls, stated) or ([stated] if stated else [])
    groups = defaultdict(list)
    for call in dialogue:
        groups[_user_texts(call.messages), _named(_upwards(call.span), SESSION_NAMES)].append(call)
    user, session = _named(spans, USER_NAMES), _named(spans, SESSION_NAMES)
    turns = [
        Turn(
            f"{trace}/{number}" if number else trace,
            group,
            user=_named(_upwards(group[0].span), USER_NAMES) or user,
            session=_named(_upwards(group[0].span), SESSION_NAMES) or session,
        )
        for number, group in enumerate(each for group in groups.values() for each in _attempts(group))
    ]
    if not turns:
        return []
    turns.sort(key=lambda turn: turn.started_at)

    def turn_at(moment: datetime) -> Turn:
        return turns[max(bisect_right(turns, moment, key=lambda turn: turn.started_at) - 1, 0)]

    spoken = {id(call) for call in dialogue}
    for other in (call for call in calls if id(call) not in spoken):
        turn_at(other.started_at).others.append(other)
    for use in tool_calls(spans):
        turn_at(use.started_at).tools.append(use)
    if stated and len(turns) == 1:
        turns[0].input, turns[0].output = _user_texts(stated.messages)[-1], stated.reply.text or None
    turns[-1].error = stated.error if stated else None
    return turns


def _attempts(calls: Sequence[CapturedModelCall]) -> Iterator[list[CapturedModelCall]]:
    """Calls with the same user's messages are one turn, unless the same request comes again after an answer."""
    turn: list[CapturedModelCall] = []
    for call in calls:
        if turn and call.messages == turn[0].messages and turn[-1].reply.text and not turn[-1].reply.calls:
            yield turn
            turn = []
        turn.append(call)
    yield turn


def _top_span(spans: Sequence[Span]) -> Span | None:
    """The one span round all the work that says what the application was asked."""
    given = (it for it in spans if it.attributes.get("input.value") not in (None, REDACTED))
    asked = {it for it in given if it.attributes.get(KIND) not in STEPS and not (is_model_call(it) or is_tool_call(it))}
    tops = [it for it in asked if not any(above in asked or is_tool_call(above) for above in _upwards(it.parent))]
    if len(tops) != 1:
        return None
    is_round_all = all(tops[0] in _upwards(span) for span in spans if is_model_call(span))
    return tops[0] if is_round_all else None


def _stated_call(span: Span) -> CapturedModelCall | None:
    """The application's own input and output, in the form of a call that no model made."""
    messages = read_messages(payloads.read_input(span.attributes["input.value"]))
    if not any(_user_texts(messages)):
        return None
    said = read_messages(payloads.read_output(span.attributes.get("output.value")))
    asked_at = max((place for place, message in enumerate(said) if message.role == "user"), default=-1)
    *steps, reply = said[asked_at + 1 :] or [Message(role="assistant")]
    if reply.role != "assistant":
        steps, reply = [*steps, reply], Message(role="assistant")
    return CapturedModelCall(
        span.started_at,
        span.ended_at or span.started_at,
        messages=(*messages, *steps),
        reply=reply,
        error=None if span.error is None else span.error or "It failed.",
        span=span,
        is_stated=True,
    )


def _dialogue(calls: Sequence[CapturedModelCall], stated: CapturedModelCall | None) -> list[CapturedModelCall]:
    """The call that gave the answer, and those that belong to the same conversation."""
    spoken = [call for call in calls if any(_user_texts(call.messages))]
    spoken = [call for call in spoken if not any(map(is_tool_call, _upwards(call.span)))] or spoken
    if not spoken:
        return []
    answering = [call for call in spoken if stated and stated.reply.text and call.reply.text == stated.reply.text]
    main = (answering or spoken)[-1]
    # With nothing to say that the trace is one request, each call under the same instructions is an exchange.
    chosen = [call for call in spoken if call is main or (not stated and _system(call) == _system(main))]
    wanted, kept = {*map(follows, chosen)}, {*map(id, chosen)}
    for call in reversed(spoken):
        if id(call) in kept or leads(call) in wanted:
            kept.add(id(call))
            wanted.add(follows(call))
    return [call for call in spoken if id(call) in kept]


def _system(call: CapturedModelCall) -> list[str]:
    return [message.text for message in call.messages if message.role == "system"]


def _named(spans: Iterable[Span], names: tuple[str, ...]) -> str | None:
    found = (text_of(first(span.attributes, *names)).strip() for span in spans)
    return next((printable(name)[:LONGEST_NAME] for name in found if name), None)
