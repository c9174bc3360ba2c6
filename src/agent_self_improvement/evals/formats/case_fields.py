"""Makes a case of one row. A structured field is JSON, which in a spreadsheet is written out in its cell."""

import json
import re
from collections.abc import Callable
from typing import Any

from pydantic import ValidationError

from agent_self_improvement.contracts.cases import CaseContent
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.contracts.llm import ToolCall
from agent_self_improvement.contracts.overrides import NO_OVERRIDES, RequestOverrides
from agent_self_improvement.contracts.records import explain
from agent_self_improvement.evals.formats import case_images, chats, promptfoo
from agent_self_improvement.evals.formats.columns import (
    ALTERNATIVES,
    ASSERTION,
    BRIEF,
    CHATS,
    CHECKS,
    FIELD,
    IMAGES,
    IN_JSON,
    PROMPTFOO,
    is_known,
    key_of,
)
from agent_self_improvement.evals.formats.promptfoo_tests import ConfigFiles
from agent_self_improvement.tables.rows import VARIABLE, Row, parsed_cell
from agent_self_improvement.text.formatting import as_text, shorten, stored_size

Fields = dict[str, Any]

MAX_CASE_BYTES = 5_000_000
_YES, _NO = ("true", "yes", "y", "1", "x"), ("false", "no", "n", "0")


def to_case(
    row: Row, roles: dict[str, str], keys: dict[str, str], earlier: Fields, files: ConfigFiles
) -> tuple[CaseContent, list[str]]:
    """With the assertions that were left out. `keys` names the nested columns, and `earlier` holds any turns before."""
    variables = {keys.get(name, name): value for name, value in row.values.items() if roles[name] == VARIABLE}
    fields, left_out = _read_cells(row, roles, keys), list[str]()
    opens_with = [name for name in ("images", "follow_ups", "scenario") if fields.get(name)]
    if not fields.get("input", "").strip() and opens_with not in (["images"], ["scenario"]):
        raise InputError(f"{row.place} has no input. Fill it in, or remove the row.")
    if earlier:
        fields = earlier | fields | {"history": [*fields.get("history", ()), *earlier["history"]]}
    if any(role in (ASSERTION, PROMPTFOO) for role in roles.values()):
        named = fields.get("variables", {}) | {keys.get(name, name): value for name, value in row.values.items()}
        try:
            fields, left_out = promptfoo.applied(fields, row.values, named)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{row.place}: {shorten(str(error), 200)}. Correct that row.") from None
    if tools := fields.pop("tools", None):
        fields["brief"] = fields.get("brief", NO_OVERRIDES).model_copy(update={"tools": tools})
    try:
        case = CaseContent(**fields | {"variables": variables | fields.get("variables", {})})
        case = case.with_each_image(lambda named: case_images.read(named, files))
        size = stored_size(case.model_dump(mode="json", exclude_defaults=True))
    except InputError as error:
        raise error.at(row.place) from None
    except ValueError as error:
        fault = "it is nested over 90 deep, or holds a broken \\u escape"
        cause = explain(error) if isinstance(error, ValidationError) and "recursion" not in str(error) else fault
        raise InputError(f"{row.place}: {shorten(cause, 200)}. Correct that row.") from None
    if size > MAX_CASE_BYTES:
        raise InputError(f"{row.place} is over the limit of {MAX_CASE_BYTES // 10**6} MB for one case. Shorten it.")
    return case, left_out


def _read_cells(row: Row, roles: dict[str, str], keys: dict[str, str]) -> Fields:
    fields = _gathered({keys[name]: it for name, it in row.values.items() if roles[name] == FIELD and it != ""})
    in_json = as_text(row.values.get(IN_JSON) or "").split()
    # The input goes first, so that a column outranks what a chat in it says.
    for name, value in sorted(row.values.items(), key=lambda cell: roles[cell[0]] != "input"):
        if (role := roles[name]) in _READERS and value is not None and (not isinstance(value, str) or value.strip()):
            try:
                value = _json(value, list) if role == "input" and _is_a_chat_in_a_cell(name, value) else value
                reply = chats.reply_fields(parsed_cell(value)) if role == "expected" and name in keys else {}
                fields |= {role: json.loads(as_text(value))} if name in in_json else reply or _READERS[role](value)
            except (ValueError, RecursionError) as error:
                cause = explain(error) if isinstance(error, ValidationError) else error
                raise InputError(f"{row.place}, column {name!r}: {cause}. Correct that cell.") from None
    return fields


def _gathered(outputs: Fields) -> Fields:
    """An object of all the outputs, unless there is one, such as `answer`, that only wraps the answer."""
    if len(outputs) == 1:
        ((key, value),) = outputs.items()
        if is_known(key, "expected") and isinstance(parsed_cell(value), dict | list):
            return expectation(value)
    return {"expected": {key: parsed_cell(value) for key, value in outputs.items()}} if outputs else {}


def _is_a_chat_in_a_cell(name: str, value: Any) -> bool:
    return isinstance(value, str) and (
        (name.casefold() in CHATS and value.lstrip().startswith("[{"))
        or (key_of(name) != name and chats.is_chat(parsed_cell(value)))
    )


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


def _history(value: Any) -> Fields:
    turns = chats.read_turns(_json(value, list))
    if any(turn.role == "system" for turn in turns):
        raise ValueError(chats.SHAPE)
    return {"history": turns}


def _input(value: Any) -> Fields:
    return chats.case_fields(value) if chats.is_chat(value) else {"input": as_text(value)}


def _tags(value: Any) -> Fields:
    listed = isinstance(value, list) or as_text(value).lstrip().startswith("[")
    tags = map(as_text, _json(value, list)) if listed else re.split(r"[,;|]", as_text(value))
    return {"tags": sorted({tag.strip().casefold() for tag in tags} - {""})}


def _texts(value: Any) -> list[str]:
    """A JSON list, or else one text."""
    listed = isinstance(value, list) or (isinstance(value, str) and re.match(r"""\s*\[\s*["'\]\d]""", value))
    items = _json(value, list) if listed else [value]
    if not all(isinstance(item, str | int | float) and as_text(item).strip() for item in items):
        raise ValueError('it must be a text, or a JSON list of texts such as ["a", "b"], and none may be empty')
    return [*map(as_text, items)]


def _tool_names(value: Any) -> list[str]:
    return [name for text in _texts(value) for name in re.split(r"[,;|\s]+", text) if name]


def _call_order(value: Any) -> Fields:
    """One list of tools, or several."""
    parsed = parsed_cell(value)
    is_several = isinstance(parsed, list) and all(isinstance(each, list) for each in parsed)
    orders = [*map(_tool_names, parsed if is_several else [value])]
    if any(len(names) < 2 or len({*names}) < len(names) for names in orders):
        raise ValueError('it must list two or more different tools, such as ["look_up", "refund"]')
    return {"call_order": orders}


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
    "history": _history,
    IMAGES: lambda value: {"images": chats.read_images(parsed_cell(value))},
    "tools": lambda value: {"tools": chats.read_tools(_json(value, list))},
    ALTERNATIVES: lambda value: {"alternatives": _json(value, list)},
    BRIEF: lambda value: {"brief": RequestOverrides.model_validate(_json(value, dict))},
    CHECKS: lambda value: {"checks": _json(value, list)},
    "tool_results": lambda value: {"recordings": _json(value, list)},
    "follow_ups": lambda value: {"follow_ups": _texts(value)},
    "scenario": lambda value: {"scenario": as_text(value).strip()},
    "must_say": lambda value: {"must_say": _texts(value)},
    "must_call": lambda value: {"must_call": _tool_names(value)},
    "must_not_call": lambda value: {"must_not_call": _tool_names(value)},
    "call_order": _call_order,
    "rubric": lambda value: {"rubric": as_text(value)},
    "conversation": lambda value: {"conversation": as_text(value).strip()},
    "tags": _tags,
    "golden": _golden,
}
