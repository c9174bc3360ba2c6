"""Reads JSON and JSON Lines as rows."""

import io
import json
from collections.abc import Callable
from typing import Any

from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.tables.rows import MAX_ROW_CHARACTERS, VARIABLE, ColumnRoles, Row, require_room

_NOT_NUMBERS = {"NaN": None, "Infinity": "Infinity", "-Infinity": "-Infinity"}


def json_lines(text: str, columns: ColumnRoles) -> list[Row]:
    rows = []
    for number, line in enumerate(io.StringIO(text, newline=""), 1):
        if len(line) > MAX_ROW_CHARACTERS:
            raise InputError(f"line {number} is over the limit of {MAX_ROW_CHARACTERS:,} characters. Shorten it.")
        if line.strip():
            parsed, as_typed = _parse(
                line.rstrip("\r\n"), number, "Put one whole JSON object on each line, or name the file .json."
            )
            rows.append(_json_row(f"line {number}", parsed, as_typed))
            require_room(len(rows))
    return rows


def json_array(text: str, columns: ColumnRoles) -> list[Row]:
    parsed, as_typed = _parse(text, 1, "Write a list of objects, or name the file .jsonl for one on each line.")
    if isinstance(parsed, dict) and is_a_config(parsed):
        return [Row("the config", parsed)]
    if isinstance(parsed, dict) and all(columns.role(key) == VARIABLE for key in parsed):  # As in {"cases": [...]}.
        lists = [
            key for key, value in parsed.items() if isinstance(value, list) and value and isinstance(value[0], dict)
        ]
        parsed, as_typed = (parsed[lists[0]], as_typed[lists[0]]) if len(lists) == 1 else (parsed, as_typed)
    parsed, as_typed = _by_row(parsed), _by_row(as_typed)
    require_room(len(parsed) if isinstance(parsed, list) else 1)
    items = zip(parsed, as_typed, strict=True) if isinstance(parsed, list) else [(parsed, as_typed)]
    return [_json_row(f"item {number}", *item) for number, item in enumerate(items, 1)]


def is_a_config(fields: dict[str, Any]) -> bool:
    """promptfoo's, in which what is beside the tests bears on them."""
    tests = fields.get("tests")
    if not fields.keys() & {"tests", "scenarios"}:
        return False
    if fields.keys() & {"prompts", "providers", "targets", "defaultTest"}:
        return True
    return any(
        it.startswith("file://") if isinstance(it, str) else isinstance(it, dict) and it.keys() & {"vars", "assert"}
        for it in (tests if isinstance(tests, list) else [tests])
    )


def _by_row(table: Any) -> Any:
    """A data frame writes a column at a time: as a list, or as an object by row number."""
    columns = list(table.values()) if isinstance(table, dict) else []
    if all(isinstance(it, dict) and it.keys() == columns[0].keys() and all(map(str.isdigit, it)) for it in columns):
        columns = [[column[number] for number in columns[0]] for column in columns]
    are_alike = all(isinstance(it, list) and it and len(it) == len(columns[0]) for it in columns)
    if not (are_alike and any(not isinstance(column[0], dict) for column in columns)):
        return table
    return [dict(zip(table, cells, strict=True)) for cells in zip(*columns, strict=True)]


def _parse(text: str, first_line: int, advice: str) -> tuple[Any, Any]:
    """The value, and the value again with its numbers left as text."""
    try:
        # A data frame writes NaN for an empty cell.
        return json.loads(text, parse_constant=_NOT_NUMBERS.get), json.loads(text, parse_float=str, parse_int=str)
    except json.JSONDecodeError as error:
        raise InputError(f"line {first_line + error.lineno - 1} is not JSON ({error.msg}). {advice}") from None
    except (RecursionError, ValueError):
        raise InputError(f"line {first_line} holds too deep a nesting or too long a number. Simplify it.") from None


def _json_row(place: str, parsed: Any, as_typed: Any) -> Row:
    if not isinstance(parsed, dict):
        raise InputError(f'{place} is not a JSON object. Write each row as {{"input": ..., ...}}.')
    values = {key: value if isinstance(value, dict | list | None) else as_typed[key] for key, value in parsed.items()}
    outputs = parsed.get("outputs")
    if "inputs" in parsed and isinstance(outputs, dict) and [*map(type, outputs.values())] == [float]:
        (key,) = outputs  # LangSmith's one answer, such as 1.50.
        values["outputs"] = outputs if repr(outputs[key]) == as_typed["outputs"][key] else as_typed["outputs"]
    return Row(place, values)


READERS: dict[str, Callable[[str, ColumnRoles], list[Row]]] = {
    ".jsonl": json_lines,
    ".ndjson": json_lines,
    ".json": json_array,
}
