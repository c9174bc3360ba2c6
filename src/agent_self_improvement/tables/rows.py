"""Turns a file's text into rows of named values, each knowing its place in the file."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, Protocol

from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.text.words import bare

VARIABLE = "variable"
"""The role of a column whose name has no special meaning."""
MAX_ROW_CHARACTERS = 1_000_000
MAX_ROWS = 1_000_000
SEPARATORS = ",;\t|"
LINES_ABOVE_A_HEADER = 30

_NOT_NUMBERS = {"NaN": None, "Infinity": "Infinity", "-Infinity": "-Infinity"}
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\t|]*[\r\n]', re.IGNORECASE)

Record = tuple[str, list[str]]
"""Where a row of cells is in its file, and the cells."""


class ColumnRoles(Protocol):
    def role(self, name: str) -> str:
        """VARIABLE for a name that means nothing to it."""

    def roles(self, names: Sequence[str]) -> dict[str, str]:
        """Raises InputError for a header that will not do."""


@dataclass(frozen=True, slots=True)
class Row:
    place: str
    values: dict[str, Any]


def parsed_cell(cell: Any) -> Any:
    """The object or list that is written out in a cell, or else the cell."""
    if isinstance(cell, str) and cell.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return json.loads(cell)
    return cell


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
            _require_room(len(rows))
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
    _require_room(len(parsed) if isinstance(parsed, list) else 1)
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


def delimited(text: str, columns: ColumnRoles) -> list[Row]:
    lines = io.StringIO(text, newline="").readlines()
    declared = _SEPARATOR_LINE.match(text)
    start, separator = _find_header(lines, declared[1] if declared else SEPARATORS, columns, 1 if declared else 0)
    # A header typed as "input, expected" says that the spaces after separators are not part of the values.
    spaced = start < len(lines) and f"{separator} " in lines[start].rstrip()
    return tabular(
        _records(lines, start, separator, spaced), columns, f"Put quotes round any cell that holds {separator!r}."
    )


def tabular(records: Iterator[Record], columns: ColumnRoles, if_too_wide: str) -> list[Row]:
    """The first record is the header."""
    place, header = next(records, ("", []))
    names = [name.strip() for name in header]
    spellings = Counter(name if name.startswith("__") else bare(name) for name in names)
    if repeated := [name for name, count in spellings.items() if name and count > 1]:
        raise InputError(f"{place} names the column {repeated[0]!r} twice. Rename or remove one.")
    if names:
        columns.roles(list(filter(None, names)))
    rows = [
        _named(place, cells, names, if_too_wide) for place, cells in islice(records, MAX_ROWS + 1) if cells != header
    ]
    _require_room(len(rows))
    return rows


def header_among(candidates: Sequence[Sequence[str]], columns: ColumnRoles) -> int:
    """The first that names an input, so that a title above is skipped and no row of data can outdo it."""
    filled = [[cell.strip() for cell in cells if cell.strip()] for cells in candidates]
    known = [{columns.role(cell) for cell in cells} - {VARIABLE} for cells in filled]
    is_one_column = max(map(len, known), default=0) < 2
    named = (n for n, roles in enumerate(known) if "input" in roles and (len(filled[n]) > 1 or is_one_column))
    likeliest = max(range(len(known)), key=lambda n: (len(known[n]), min(len(filled[n]), 2), -n), default=0)
    return min(next(named, likeliest), likeliest)


def _require_room(rows: int) -> None:
    if rows > MAX_ROWS:
        raise InputError(f"it is over the limit of {MAX_ROWS:,} rows. Split it.")


def _find_header(lines: list[str], separators: str, columns: ColumnRoles, first: int) -> tuple[int, str]:
    def cells(number: int, separator: str) -> list[str]:
        return next(csv.reader([lines[number][:10_000]], delimiter=separator), [])

    def rank(number: int, separator: str) -> tuple[int, int]:
        filled = [cell.strip() for cell in cells(number, separator) if cell.strip()]
        return len({columns.role(cell) for cell in filled} - {VARIABLE}), min(len(filled), 2)

    numbers = islice(range(first, len(lines)), LINES_ABOVE_A_HEADER)
    places = [(number, max(separators, key=partial(rank, number))) for number in numbers]
    return places[header_among([cells(*place) for place in places], columns)] if places else (first, ",")


def _records(lines: list[str], start: int, separator: str, spaced: bool) -> Iterator[Record]:
    csv.field_size_limit(MAX_ROW_CHARACTERS)
    reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=spaced, strict=True)
    line = start + 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield f"line {line}", cells
            line = start + reader.line_num + 1
    except csv.Error as error:
        if "field limit" in str(error):
            raise InputError(
                f"line {line} has a cell over the limit of {MAX_ROW_CHARACTERS:,} characters. "
                "Shorten it, or close its quote."
            ) from None
        raise InputError(
            f"line {line} cannot be read ({error}). Close each quote that opens a cell, and double those inside it."
        ) from None


def _named(place: str, cells: list[str], names: list[str], if_too_wide: str) -> Row:
    if any(cell.strip() for cell in cells[len(names) :]):
        raise InputError(f"{place} has {len(cells)} cells, and the header has {len(names)}. {if_too_wide}")
    padded = cells + [""] * len(names)
    # The first column may be a data frame's unnamed index. Text under any other blank heading would be lost.
    if any(cell.strip() and not name for name, cell in zip(names[1:], padded[1:], strict=False)):
        raise InputError(f"{place} has text in a column with no heading. Name the column, or empty it.")
    return Row(place, {name: cell for name, cell in zip(names, padded, strict=False) if name})


READERS: dict[str, Callable[[str, ColumnRoles], list[Row]]] = {
    ".jsonl": json_lines,
    ".ndjson": json_lines,
    ".json": json_array,
}
