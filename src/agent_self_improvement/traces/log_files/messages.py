"""Makes one shape of every row: a list of messages, whichever product wrote them."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from agent_self_improvement.capture import payloads
from agent_self_improvement.capture.messages import listed as listed_in
from agent_self_improvement.capture.messages import read_messages, read_tools, role_named
from agent_self_improvement.capture.transcripts import Remark
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.contracts.llm import ToolCall, ToolSpec
from agent_self_improvement.tables.rows import Row
from agent_self_improvement.text.formatting import as_text, shorten, stored_size
from agent_self_improvement.text.words import bare
from agent_self_improvement.traces.log_files import scales
from agent_self_improvement.traces.log_files.headings import Headings

JUDGEMENTS = ("rating", "comment", "correction", "expected", "completed", "outcome")
DETAILS = ("conversation", "position", "user", "time", *JUDGEMENTS)
ENVELOPES = ("metadata", "feedback")
EMPTY_IN_AN_EXPORT = ("", "NULL", "NaN", "\\N")
EMPTY_AS_TYPED = ("null", "none", "nan", "n/a", "na", "-")
_CALLERS = ("call", "functioncall", "toolcall")
"""Roles that some logs give to the assistant's tool calls."""
_UNSPOKEN = ("tool_use", "tool_result", "thinking", "redacted_thinking", "reasoning")


@dataclass
class Said:
    place: str
    role: str
    text: str = ""
    calls: list[ToolCall] = field(default_factory=list)
    call_id: str = ""
    """That of the call which a tool's message answers."""
    details: dict[str, str] = field(default_factory=dict)
    tools: tuple[ToolSpec, ...] = ()


@dataclass
class RowReader:
    headings: Headings
    seen: dict[str, str] = field(default_factory=dict)
    """What each name was read as."""
    _columns: dict[tuple[str, ...], dict[str, str]] = field(default_factory=dict)

    def read(self, row: Row) -> tuple[list[Said], bool]:
        """Its messages, and whether they are a whole conversation."""
        try:
            stored_size(row.values)
        except ValueError:
            raise InputError(f"{row.place} holds a broken \\u escape or too deep a nesting. Correct it.") from None
        try:
            return self._read(row)
        except InputError as error:
            raise error.at(row.place) from None

    def details(self, values: dict[str, Any]) -> dict[str, str]:
        """By role, what a row says beside its messages."""
        return _details(self._fields(values))

    def _read(self, row: Row) -> tuple[list[Said], bool]:
        fields = self._fields(row.values)
        listed = _take_messages(fields)
        details = _details(fields)
        if listed is None and fields.keys() >= {"role", "content"}:
            if "conversation" not in details:
                raise InputError(
                    "it has no conversation id. Fill it in, or give `columns={'conversation': 'NAME'}`.",
                    code="missing_column",
                )
            return [*self._message(row.place, row.values)], False
        if listed is not None:
            said = [each for message in listed for each in self._message(row.place, message)]
        elif fields.keys() >= {"input", "output"}:
            said = [Said(row.place, "user", _input_text(fields["input"]))]
        else:
            raise self.headings.shapeless([*row.values])
        if "output" in fields:
            said.append(Said(row.place, "assistant", _output_text(fields["output"])))
        if not any(each.role == "user" and each.text.strip() for each in said):
            raise InputError("it has no input. Fill it in, or remove the row.")
        for each in said:
            each.details = {role: text for role, text in details.items() if role not in JUDGEMENTS} | each.details
        said[-1].details |= {role: text for role, text in details.items() if role in JUDGEMENTS}
        said[0].tools = read_tools(listed_in(row.values.get("tools") or row.values.get("functions")))
        return said, listed is not None

    def _fields(self, values: dict[str, Any]) -> dict[str, Any]:
        """By role. What the row says itself outranks what an envelope does."""
        envelopes = {name: value for name, value in values.items() if name in ENVELOPES and isinstance(value, dict)}
        names = tuple(name for name in values if name not in envelopes)
        if names not in self._columns:
            self._columns[names] = self.headings.columns(names)
            self.seen = dict.fromkeys(names, "ignored") | self.seen
            self.seen |= {name: role for role, name in self._columns[names].items()}
        fields = {role: values[name] for role, name in self._columns[names].items()}
        for envelope, inner in envelopes.items():
            for name, value in inner.items():
                role = self.headings.role(name)
                role = "feedback" if (envelope, role) == ("feedback", "content") else role
                if role in (*DETAILS, "feedback"):
                    fields.setdefault(role, value)
                    self.seen[name] = role
        return fields

    def _message(self, place: str, message: Any) -> Iterator[Said]:
        fields = self._fields(message) if isinstance(message, dict) else {}
        name, content = as_text(fields.get("role", "")), fields.get("content")
        role = "call" if bare(name) in _CALLERS else role_named(name)
        if role is None:
            found = shorten(as_text(fields.get("role", message)), 40)
            raise InputError(f"{found!r} names no role. Give each message one of user, assistant, system and tool.")
        parts = [part for part in content if isinstance(part, dict)] if isinstance(content, list) else []
        results = [part for part in parts if part.get("type") == "tool_result"]
        for part in results:
            text = _text(part.get("content"))
            text = f"Error: {text}" if part.get("is_error") and not text.lower().startswith("error") else text
            yield Said(place, "tool", text, call_id=str(part.get("tool_use_id") or ""))
        calls = [*_as_list(message.get("tool_calls")), *_as_list(message.get("function_call"))]
        calls += [part for part in parts if part.get("type") == "tool_use"]
        if role == "call":
            role, content, calls = "assistant", None, _as_list(content)
        if not results or _text(content):
            call_id = str(message.get("tool_call_id") or "")
            yield Said(place, role, _text(content), [*map(_call, calls)], call_id, _details(fields))


def remark_of(place: str, details: Mapping[str, str], ratings: Mapping[str, float | None]) -> Remark:
    texts = {role: details[role] for role in JUDGEMENTS if role in details}
    said: dict[str, object] = {**texts, "rating": ratings.get(texts.get("rating", ""))}
    if "completed" in texts:
        said["completed"] = scales.yes_or_no(texts["completed"], place, "completed")
    if "outcome" in texts:
        said["outcome"] = "good" if scales.yes_or_no(texts["outcome"], place, "outcome") else "bad"
    return Remark(place, {name: value for name, value in said.items() if value is not None})


def _input_text(value: Any) -> str:
    if not isinstance(value, dict):
        return _text(value)
    if asked := [each.text for each in read_messages(payloads.read_input(value)) if each.role == "user"]:
        return asked[-1]
    raise InputError(
        f"its input is an object with the keys {shorten(', '.join(value), 80)}, and none holds a user's message. "
        "Give the message as text, or under `input`, `question` or `messages`.",
        code="unreadable_input",
    )


def _output_text(value: Any) -> str:
    """An object is the agent's structured answer, unless it is a provider's response."""
    is_a_response = isinstance(value, dict) and value.keys() & {"choices", "candidates", "generations", "usage"}
    said = read_messages(payloads.read_output(value)) if is_a_response else ()
    return said[-1].text if said else _text(value)


def _take_messages(fields: dict[str, Any]) -> list[Any] | None:
    for role in ("messages", "conversation", "input"):
        value = fields.get(role)
        listed = _as_list(value) if isinstance(value, list) or str(value).lstrip().startswith("[") else []
        if role == "messages" and value and not listed and "input" not in fields:
            raise InputError('its messages are not a JSON list. Write [{"role": ..., "content": ...}, ...].')
        if listed and (role != "input" or all(isinstance(each, dict) and "role" in each for each in listed)):
            del fields[role]
            return listed
    return None


def _as_list(value: Any) -> list[Any]:
    """A spreadsheet holds JSON written out in its cell."""
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            stored_size(parsed := json.loads(value))
            value = parsed
    return value if isinstance(value, list) else [value] if isinstance(value, dict) else []


def _details(fields: dict[str, Any]) -> dict[str, str]:
    texts = {role: as_text(fields[role]).strip() for role in (*DETAILS, "feedback") if fields.get(role) is not None}
    # A right answer may well be "none", and a user may be called Nan.
    free = ("expected", "correction", "user", "conversation")
    details = {
        role: text
        for role, text in texts.items()
        if text not in EMPTY_IN_AN_EXPORT and (role in free or text.casefold() not in EMPTY_AS_TYPED)
    }
    for role in details.keys() & {"user", "conversation"}:  # A data frame writes 42.0 in a column that has gaps.
        details[role] = re.sub(r"^(\d+)\.0$", r"\1", details[role])
    if text := details.pop("feedback", None):
        details.setdefault("comment" if scales.thumb(text) is None and scales.number(text) is None else "rating", text)
    return details


def _text(content: Any) -> str:
    if isinstance(content, list) and all(isinstance(part, dict) and part.keys() & {"type", "text"} for part in content):
        spoken = (part for part in content if part.get("type") not in _UNSPOKEN)
        return "\n".join(as_text(part["text"]) if "text" in part else f"[{part['type']}]" for part in spoken)
    if isinstance(content, dict) and "role" in content:
        return _text(content.get("content"))
    return "" if content is None else as_text(content)


def _call(call: Any) -> ToolCall:
    function = call.get("function", call) if isinstance(call, dict) else None
    if not isinstance(function, dict) or not isinstance(function.get("name"), str):
        raise InputError('a tool call has no name. Write each as {"name": ..., "arguments": {...}}.')
    arguments = next(iter(_as_list(function.get("arguments", function.get("input")))), None)
    return ToolCall(
        name=function["name"], arguments=arguments if isinstance(arguments, dict) else {}, id=str(call.get("id") or "")
    )
