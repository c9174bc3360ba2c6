"""Reads a file of past conversations: rows become messages, and messages become exchanges."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import dropwhile, takewhile
from pathlib import Path

from agent_self_improvement._util.files import read_text
from agent_self_improvement.capture.transcripts import LoggedExchange, Transcript, TranscriptFile
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.contracts.llm import ToolCall
from agent_self_improvement.tables.files import rows_of
from agent_self_improvement.tables.json_text import READERS
from agent_self_improvement.tables.rows import Row
from agent_self_improvement.text.formatting import counted
from agent_self_improvement.traces.log_files import scales
from agent_self_improvement.traces.log_files.exports.formats import format_named, format_of
from agent_self_improvement.traces.log_files.headings import Headings
from agent_self_improvement.traces.log_files.messages import RowReader, Said, remark_of
from agent_self_improvement.traces.log_files.traces import holds_traces, json_rows, read_traces

MAX_FILE_BYTES = 200_000_000
MAX_ROWS = 500_000


def read_log(
    path: Path, columns: Mapping[str, str], scale: str | None, encoding: str | None, sheet: str | None = None
) -> TranscriptFile:
    """Reads the whole file, or raises InputError naming the line. `columns` names the column for a role."""
    headings = _LogHeadings(columns)
    if path.is_dir():
        rows, are_traces = _folder_rows(path, headings, encoding), True
    else:
        rows, are_traces = _rows(path, headings, encoding, sheet)
    try:
        if are_traces:
            return read_traces(_limited(rows), headings, scale)
        reader = RowReader(headings)
        return _transcribe([reader.read(row) for row in [*_limited(rows)]], reader, scale)
    except InputError as error:
        raise error.at(path) from None


class _LogHeadings(Headings):
    def roles(self, names: Sequence[str]) -> dict[str, str]:
        """An export of traces has columns of its own."""
        return {} if format_named(names) else super().roles(names)


def _rows(path: Path, headings: Headings, encoding: str | None, sheet: str | None) -> tuple[Iterable[Row], bool]:
    """The rows, and whether they are traces."""
    if path.suffix.lower() in READERS and sheet is None:
        text = read_text(path, MAX_FILE_BYTES, encoding, "Name its encoding with `encoding=`, such as cp1252.")
        if holds_traces(text):
            return json_rows(text), True
    rows = rows_of(path, headings, MAX_FILE_BYTES, encoding, sheet)
    return rows, any(format_of(row.values) for row in rows)


def _folder_rows(folder: Path, headings: Headings, encoding: str | None) -> Iterable[Row]:
    """Langfuse exports traces, observations and scores as separate files, which only make sense together."""
    files = [file for file in sorted(folder.rglob("*")) if file.suffix.lower() in (*READERS, ".csv") and file.is_file()]
    files = [file for file in files if file.stat().st_size]
    if sum(file.stat().st_size for file in files) > MAX_FILE_BYTES:
        raise InputError(f"{folder} is over the limit of {MAX_FILE_BYTES // 10**6} MB. Import a part at a time.")
    found: list[Row] = []
    for file in files:
        rows, are_traces = _rows(file, headings, encoding, None)
        if not are_traces and rows:
            raise InputError(f"{file} is not an export of traces. Move it out of the folder, and import it alone.")
        try:
            found += [Row(f"{row.place} of {file.relative_to(folder)}", row.values) for row in rows]
        except InputError as error:
            raise error.at(file) from None
    return found


def _limited(rows: Iterable[Row]) -> Iterator[Row]:
    for number, row in enumerate(rows):
        if number == MAX_ROWS:
            raise InputError(f"it is over the limit of {MAX_ROWS:,} rows. Split it.")
        yield row


def _transcribe(read: Sequence[tuple[list[Said], bool]], reader: RowReader, scale: str | None) -> TranscriptFile:
    for role, name in reader.headings.chosen.items():
        if name and role not in reader.seen.values():
            raise InputError(f"no column is named {name!r}. Correct the {role} in `columns=`.", code="missing_column")
    everything, notes = [each for said, _ in read for each in said], list[str]()
    is_in_stars = any(name.casefold() == "stars" and role == "rating" for name, role in reader.seen.items())
    ratings = scales.ratings(_cells(everything, "rating"), scale or ("1-5" if is_in_stars else None), notes)
    builder = _ExchangeBuilder(ratings, scales.times(_cells(everything, "time")))
    conversations: dict[int | str, list[Said]] = defaultdict(list)
    for number, (said, is_whole) in enumerate(read):
        conversations[number if is_whole else said[0].details.get("conversation", number)] += said
    transcripts = [
        Transcript(said[0].details.get("conversation"), user, exchanges)
        for key, said in conversations.items()
        for user, theirs in _by_user(builder.in_order(said) if isinstance(key, str) else said).items()
        if (exchanges := builder.exchanges(theirs))
    ]
    if not transcripts:
        first = f", from {everything[0].place} on" if everything else ""
        raise InputError(f"no user's message in it has an answer{first}. Give both sides of each conversation.")
    if left := builder.unanswered:
        notes.append(f"Left out: {counted(len(left), 'message')} with no answer, the first at {left[0]}.")
    return TranscriptFile(transcripts, reader.seen, notes)


def _cells(said: Sequence[Said], role: str) -> scales.Cells:
    cells: dict[str, str] = {}
    for each in said:
        if role in each.details:
            cells.setdefault(each.details[role], each.place)
    return cells


def _by_user(said: Sequence[Said]) -> dict[str | None, list[Said]]:
    """Two users who share a conversation's id get one each. An answer belongs to whoever asked."""
    named = (each.details.get("user") for each in sorted(said, key=lambda each: each.role != "user"))
    user, parts = next(filter(None, named), None), defaultdict(list)
    for each in said:
        user = each.details.get("user", user) if each.role == "user" else user
        parts[user].append(each)
    return parts


@dataclass
class _ExchangeBuilder:
    ratings: Mapping[str, float | None]
    times: Mapping[str, datetime]
    unanswered: list[str] = field(default_factory=list)

    def in_order(self, said: list[Said]) -> list[Said]:
        """By position or by time, where every message has one, since many exports put the newest first."""
        positions = [scales.number(each.details.get("position", "")) for each in said]
        seconds = [self.times[time].timestamp() if (time := each.details.get("time")) else None for each in said]
        for keys in ([key for key in each if key is not None] for each in (positions, seconds)):
            if len(keys) == len(said):
                # A row that is one message may tie with the one that it answers.
                is_backwards = keys[0] > keys[-1] and said[0].role != "user"
                keyed = [*zip(keys, said, strict=True)][:: -1 if is_backwards else 1]
                return [each for _, each in sorted(keyed, key=lambda pair: pair[0])]
        return said

    def exchanges(self, said: Sequence[Said]) -> list[LoggedExchange]:
        done: list[LoggedExchange] = []
        system = [each for each in takewhile(lambda each: each.role != "user", said) if each.role == "system"]
        for asked, replies in _turns(said):
            answered = [*dropwhile(lambda each: each.role == "system", replies)]
            system += replies[: len(replies) - len(answered)]
            exchange = LoggedExchange(asked[0].place, _joined(asked), system=_joined(system), calls=_calls(replies))
            exchange.tools = said[0].tools
            system += [each for each in answered if each.role == "system"]
            answers = [each for each in replies if each.role == "assistant"]
            exchange.output = _joined([each for each in answers if not each.calls]) or _joined(answers)
            exchange.at = next(
                (self.times[time] for each in asked + replies if (time := each.details.get("time"))), None
            )
            remarks = [
                remark for each in asked + replies if (remark := remark_of(each.place, each.details, self.ratings)).said
            ]
            if exchange.input and (exchange.output or exchange.calls):
                exchange.remarks = remarks
                done.append(exchange)
            else:
                self.unanswered.append(exchange.place)
                if done and not answers:  # A closing "thanks" often carries the rating.
                    done[-1].remarks += remarks
        return done


def _turns(said: Sequence[Said]) -> Iterator[tuple[list[Said], list[Said]]]:
    """The user's messages in a row, and all that follows them. What comes before the first is a greeting."""
    asked, replies = list[Said](), list[Said]()
    for each in said:
        if each.role == "user" and any(reply.role != "system" for reply in replies):
            yield asked, replies
            asked, replies = [], []
        if each.role == "user":
            asked.append(each)
        elif asked:
            replies.append(each)
    if asked:
        yield asked, replies


def _joined(said: Sequence[Said]) -> str:
    return "\n\n".join(each.text for each in said if each.text.strip())


def _calls(replies: Sequence[Said]) -> list[tuple[ToolCall, str]]:
    """A result goes with the call of its id, or else the oldest that has none yet."""
    waiting, paired = list[ToolCall](), []
    for each in replies:
        waiting += each.calls
        if each.role == "tool":
            call = next((call for call in waiting if call.id == each.call_id), waiting[0] if waiting else None)
            waiting = [other for other in waiting if other is not call]
            paired.append((call or ToolCall(name="tool"), each.text))
    return paired + [(call, "") for call in waiting]
