"""Makes a case of one row. A structured field is JSON, which in a spreadsheet is written out in its cell."""

import json
import re
from collections.abc import Callable
from typing import Any

from pydantic import ValidationError

from agent_self_improvement.contracts.cases import CaseContent
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.contracts.llm import ToolCall
from agent_self_improvement.contracts.records import explain
from agent_self_improvement.contracts.text import as_text, shorten
from agent_self_improvement.implementations.evaluation.columns import VARIABLE
from agent_self_improvement.implementations.evaluation.rows import Row

Fields = dict[str, Any]

_YES, _NO = ("true", "yes", "y", "1", "x"), ("false", "no", "n", "0")


def to_case(row: Row, roles: dict[str, str]) -> CaseContent:
    variables = {name: value for name, value in row.values.items() if roles[name] == VARIABLE}
    fields: Fields = {}
    for name, value in row.values.items():
        if roles[name] != VARIABLE and value is not None and (not isinstance(value, str) or value.strip()):
            try:
                fields |= _READERS[roles[name]](value)
            except (ValueError, RecursionError) as error:
                cause = explain(error) if isinstance(error, ValidationError) else error
                raise InputError(f"{row.place}, column {name!r}: {cause}. Correct that cell.") from None
    if not fields.get("input", "").strip():
        raise InputError(f"{row.place} has no input. Fill it in, or remove the row.")
    try:
        case = CaseContent(**fields | {"variables": variables | fields.get("variables", {})})
        case.model_dump_json()  # Fails on half a surrogate pair, which JSON can spell and no store can hold.
    except ValueError as error:
        cause = explain(error) if isinstance(error, ValidationError) else "it holds a broken \\u escape"
        raise InputError(f"{row.place}: {shorten(cause, 200)}. Correct that row.") from None
    return case


def expectation(value: Any) -> Fields:
    """A list of `{"name", "arguments"}` expects tool calls. Anything else is the answer itself."""
    try:
        listed = _json(value, list)
    except (ValueError, RecursionError):
        listed = []
    if any(isinstance(call, dict) and call.keys() >= {"name", "arguments"} for call in listed):
        return {"expected_calls": as_calls(listed), "expected": None}
    return {"expected": as_text(value) if isinstance(value, bool) else value}


def as_calls(value: Any) -> tuple[ToolCall, ...]:
    calls = _json(value, list)
    if not all(isinstance(call, dict) and isinstance(call.get("name"), str) and call["name"] for call in calls):
        raise ValueError('each call must look like {"name": ..., "arguments": {...}}')
    return tuple(
        ToolCall(name=call["name"].strip(), arguments=_json(call.get("arguments") or {}, dict)) for call in calls
    )


def empty_list_as_no_calls(case: CaseContent) -> CaseContent:
    if case.expected_text.strip() != "[]":
        return case
    return case.model_copy(update={"expected": None, "expected_calls": ()})


def _json(value: Any, kind: type) -> Any:
    try:
        parsed = json.loads(value) if isinstance(value, str) else value
    except ValueError as error:
        raise ValueError(f"it is not JSON ({error})") from None
    if not isinstance(parsed, kind):
        raise ValueError(f"it must be a JSON {'list' if kind is list else 'object'}")
    return parsed


def _turns(value: Any) -> list[Fields]:
    turns = _json(value, list)
    for turn in turns:
        if not (
            isinstance(turn, dict)
            and turn.get("role") in ("user", "assistant")
            and isinstance(turn.get("content"), str)
        ):
            raise ValueError('each turn must look like {"role": "user" or "assistant", "content": "..."}')
    return [{"role": turn["role"], "text": turn["content"]} for turn in turns]


def _input(value: Any) -> Fields:
    if isinstance(value, list) and value and all(isinstance(turn, dict) and "role" in turn for turn in value):
        *history, last = _turns(value)
        if last["role"] != "user":
            raise ValueError("the last turn must be the user's")
        return {"input": last["text"], "history": history}
    return {"input": as_text(value)}


def _tags(value: Any) -> Fields:
    listed = isinstance(value, list) or as_text(value).lstrip().startswith("[")
    tags = map(as_text, _json(value, list)) if listed else re.split(r"[,;|]", as_text(value))
    return {"tags": sorted({tag.strip().casefold() for tag in tags} - {""})}


def _golden(value: Any) -> Fields:
    word = as_text(value).strip().casefold()
    if word not in _YES + _NO:
        raise ValueError(f"{shorten(word, 40)!r} is neither yes nor no")
    return {"golden": word in _YES}


_READERS: dict[str, Callable[[Any], Fields]] = {
    "input": _input,
    "expected": expectation,
    "expected_calls": lambda value: {"expected_calls": as_calls(value)},
    "variables": lambda value: {"variables": _json(value, dict)},
    "history": lambda value: {"history": _turns(value)},
    "tool_results": lambda value: {"recordings": _json(value, list)},
    "rubric": lambda value: {"rubric": as_text(value)},
    "conversation": lambda value: {"conversation": as_text(value).strip()},
    "tags": _tags,
    "golden": _golden,
}
