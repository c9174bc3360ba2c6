"""The one reader from traces to conversations. It serves received spans and every imported format."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from agent_self_improvement.capture.calls import in_order
from agent_self_improvement.capture.conventions import KIND, is_model_call
from agent_self_improvement.capture.spans import CapturedToolCall, Span
from agent_self_improvement.capture.transcripts import LoggedExchange, Traced, Transcript
from agent_self_improvement.capture.turns import Turn, last_user_message, link_spans, turns_in
from agent_self_improvement.contracts.llm import Message
from agent_self_improvement.contracts.stored.spans import UNDATED, SpanRecord

SWITCHES = {
    "pydantic": "Pass include_content=True to Pydantic AI's InstrumentationSettings.",
    "openinference": "Unset OPENINFERENCE_HIDE_INPUTS and the other OPENINFERENCE_HIDE_ variables in the application.",
    "openai_v2": "Set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=span_only and "
    "OTEL_SEMCONV_STABILITY_OPT_IN=gen_ai_latest_experimental in the application.",
}
USUAL_SWITCH = "Set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=span_only in the application."


@dataclass
class Conversations:
    transcripts: list[Transcript] = field(default_factory=list)
    without_content: dict[str, str] = field(default_factory=dict)
    """Each model call whose trace holds no user's message, with the switch that would capture it."""
    unread: list[SpanRecord] = field(default_factory=list)
    """The first span of each trace that gave no exchange."""


def read_conversations(records: Iterable[SpanRecord]) -> Conversations:
    """The records may be in any order, and may repeat."""
    traces, found, turns = defaultdict(list), Conversations(), list[Turn]()
    for record in records:
        traces[record.trace].append(record)
    for trace, own in traces.items():
        spans = link_spans(own)
        turns += (read := [turn for turn in turns_in(trace, spans) if _has_an_ending(turn)])
        if not read:
            found.unread.append(own[0])
            found.without_content |= {it.record.key: _switch(it) for it in spans if it.record and is_model_call(it)}
    turns.sort(key=lambda turn: (turn.started_at, len(turn.dialogue[0].messages)))
    found.transcripts = [
        Transcript(chain[0].session, chain[0].user, [*map(_exchange, chain)]) for chain in _chains(turns)
    ]
    return found


def _has_an_ending(turn: Turn) -> bool:
    """An empty reply from a model is worth knowing of. An application's output that was not understood is not one."""
    last = turn.dialogue[-1]
    return not last.is_stated or bool(last.reply.text or last.reply.calls or last.error)


def _switch(span: Span) -> str:
    scope = "openinference" if KIND in span.attributes else span.record.scope if span.record else ""
    return next((text for name, text in SWITCHES.items() if name in scope), USUAL_SWITCH)


def _chains(turns: Sequence[Turn]) -> list[list[Turn]]:
    """Groups turns by their session, or else by the reply that each request repeats."""
    chains: dict[object, list[Turn]] = {}
    open_ends = defaultdict[object, list[tuple[Turn, list[Turn]]]](list)
    for turn in turns:
        waiting = open_ends.get((turn.follows, turn.user, turn.session))
        before, chain = waiting.pop() if waiting else (None, None)
        if chain is None:
            chain = chains.setdefault((turn.session, turn.user) if turn.session else turn, [])
        if before and turn.is_continuation:
            turn = _absorb(before, turn)
        else:
            chain.append(turn)
        if link := turn.leads:
            open_ends[link, turn.user, turn.session].append((turn, chain))
    return [*chains.values()]


def _absorb(turn: Turn, rest: Turn) -> Turn:
    turn.dialogue += rest.dialogue
    turn.others += rest.others
    turn.tools += rest.tools
    turn.output, turn.error = rest.output, rest.error
    return turn


def _exchange(turn: Turn) -> LoggedExchange:
    opening, last = turn.dialogue[0], turn.dialogue[-1]
    asked_at = last_user_message(opening.messages)
    models = sorted((it for it in (*turn.dialogue, *turn.others) if not it.is_stated), key=lambda it: it.started_at)
    untraced = [*_untraced_calls(opening.messages[asked_at:], turn)]
    spans = [call.span.record for call in turn.dialogue if call.span and call.span.record]
    return LoggedExchange(
        place=spans[0].place or f"the trace {spans[0].trace}",
        input=turn.input or opening.messages[asked_at].text,
        output=turn.output or last.reply.text,
        at=None if opening.started_at == UNDATED else opening.started_at,
        system="\n\n".join(message.text for message in last.messages if message.role == "system"),
        tools=last.tools or opening.tools,
        traced=Traced(
            key=turn.key,
            spans=tuple(span.key for span in spans),
            follows=turn.follows,
            leads=turn.leads,
            history=tuple(message for message in opening.messages[:asked_at] if message.role != "system"),
            calls=(*untraced, *in_order(models, turn.tools)),
            error=turn.error or (None if turn.output else last.error),
            cut_short=last.finish == "length",
        ),
    )


def _untraced_calls(messages: Sequence[Message], turn: Turn) -> Iterator[CapturedToolCall]:
    """Calls that only a request's messages show, since the call that asked for them was not logged."""
    results, spanned = [message for message in messages if message.answers], [use.call for use in turn.tools]
    for call in (call for message in messages for call in message.calls):
        result = next((it for it in results if it.answers and call.id == it.answers.id), None)
        if result:
            results.remove(result)
        if not any((it.name, it.arguments) == (call.name, call.arguments) for it in spanned):
            yield CapturedToolCall(turn.started_at, turn.started_at, call, result.text if result else None)
