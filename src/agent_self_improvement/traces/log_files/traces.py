"""Reads files of traces: OTLP's JSON, Langfuse's and LangSmith's exports, and logs of requests and responses."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from agent_self_improvement.capture.conversations import Conversations, read_conversations
from agent_self_improvement.capture.transcripts import LoggedExchange, Remark, Transcript, TranscriptFile
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.tables.rows import Row
from agent_self_improvement.text.formatting import counted
from agent_self_improvement.traces.log_files import scales
from agent_self_improvement.traces.log_files.exports.common import Export
from agent_self_improvement.traces.log_files.exports.formats import format_of, read_row
from agent_self_improvement.traces.log_files.headings import Headings
from agent_self_improvement.traces.log_files.messages import RowReader, remark_of
from agent_self_improvement.traces.log_files.scores import read_scores

_SPACE = re.compile(r"\s*")


def holds_traces(text: str) -> bool:
    """Whether a JSON file's first row is in one of the formats."""
    start = _skip(text, 0)
    with suppress(ValueError, RecursionError):
        row, _ = json.JSONDecoder().raw_decode(
            text, _skip(text, start + 1) if text[start : start + 1] == "[" else start
        )
        return isinstance(row, dict) and format_of(row) is not None
    return False


def json_rows(text: str) -> Iterator[Row]:
    """From any number of JSON values. A collector writes one a line, and a line may be a whole batch."""
    decoder, position, line = json.JSONDecoder(parse_constant=lambda name: None), _skip(text, 0), 1
    while position < len(text):
        try:
            value, end = decoder.raw_decode(text, position)
        except json.JSONDecodeError as error:
            raise InputError(f"line {error.lineno} is not JSON ({error.msg}). Export the file again.") from None
        except (RecursionError, ValueError):
            raise InputError(f"line {line} holds too deep a nesting or too long a number. Simplify it.") from None
        items: Iterable[tuple[str, Any]] = [(f"line {line}", value)]
        for place, item in ((f"item {n}", it) for n, it in enumerate(value, 1)) if isinstance(value, list) else items:
            if not isinstance(item, dict):
                raise InputError(f"{place} is not a JSON object. Remove it.")
            yield Row(place, item)
        line += text.count("\n", position, end := _skip(text, end))
        position = end


def _skip(text: str, position: int) -> int:
    return found.end() if (found := _SPACE.match(text, position)) else position


def read_traces(rows: Iterable[Row], headings: Headings, scale: str | None) -> TranscriptFile:
    export, notes = Export(RowReader(headings)), list[str]()
    for row in rows:
        read_row(export, row.place, row.values)
    found = read_conversations(export.spans)
    columns = {name: role for name, role in export.rows.seen.items() if role != "ignored"}
    remarks = read_scores(export.scores, headings.chosen.get("rating"), scale, notes, columns)
    cells = {said["rating"]: place for place, said in reversed(export.judgements.values()) if "rating" in said}
    ratings = scales.ratings(cells, scale, notes)
    for trace, (place, said) in export.judgements.items():
        if (remark := remark_of(place, said, ratings)).said:
            remarks[trace, ""] = remark

    last, late = _last_exchanges(found.transcripts), dict[str, list[Remark]]()
    for (trace, session), remark in remarks.items():
        (last[trace, session].remarks if (trace, session) in last else late.setdefault(trace, [])).append(remark)
    notes += _left_out(found, is_otlp=export.is_otlp, may_be_empty=bool(late) and not export.spans)
    return TranscriptFile(found.transcripts, columns, notes, late)


def _last_exchanges(transcripts: Iterable[Transcript]) -> dict[tuple[str, str], LoggedExchange]:
    """A score of a whole trace or session goes to its last answer."""
    last: dict[tuple[str, str], LoggedExchange] = {}
    for transcript in transcripts:
        for exchange in transcript.exchanges:
            spans = exchange.traced.spans if exchange.traced else ()
            last |= {(span.rpartition(":")[0], ""): exchange for span in spans}
        if transcript.name:
            last["", transcript.name] = transcript.exchanges[-1]
    return last


def _left_out(found: Conversations, *, is_otlp: bool, may_be_empty: bool) -> Iterator[str]:
    """Raises InputError if that is everything."""
    if is_otlp and found.without_content:
        switch = next(iter(found.without_content.values()))
        text = f"{counted(len(found.without_content), 'model call')} with no messages. {switch}"
        if not found.transcripts:
            raise InputError(f"it has only {text}", code="no_content")
        yield f"Left out: {text}"
    elif not (found.transcripts or may_be_empty):
        place = f", from {found.unread[0].place} on" if found.unread and found.unread[0].place else ""
        raise InputError(
            f"no user's message with an answer could be read in it{place}. Export model calls with their inputs and "
            "outputs, by the GenAI conventions or in a provider's own form.",
            code="no_conversations",
        )
    elif found.unread and not is_otlp:  # There, such a trace is another service's.
        count, place = counted(len(found.unread), "trace"), found.unread[0].place
        yield f"Left out: {count} in which no user's message with an answer could be read, the first at {place}."
