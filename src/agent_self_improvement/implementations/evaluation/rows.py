"""Turns a file's text into rows of named values, each knowing its place in the file."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, Protocol

from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.contracts.text import bare
from agent_self_improvement.implementations.evaluation.columns import VARIABLE

MAX_ROW_CHARACTERS = 1_000_000
SEPARATORS = ",;\t|"
LINES_ABOVE_A_HEADER = 30

_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\t|]*\n', re.IGNORECASE)


class Columns(Protocol):
    def role(self, name: str) -> str:
        """VARIABLE for a name that means nothing to it."""

    def roles(self, names: Sequence[str]) -> dict[str, str]:
        """Raises InputError for a header that will not do."""


@dataclass(frozen=True)
class Row:
    place: str
    values: dict[str, Any]


def json_lines(text: str, columns: Columns) -> list[Row]:
    rows = []
    for number, line in enumerate(text.split("\n"), 1):
        if len(line) > MAX_ROW_CHARACTERS:
            raise InputError(f"line {number} is over the limit of {MAX_ROW_CHARACTERS:,} characters. Shorten it.")
        if line.strip():
            parsed, as_typed = _parse(line, number, "Put one whole JSON object on each line, or name the file .json.")
            rows.append(_json_row(f"line {number}", parsed, as_typed))
    return rows


def json_array(text: str, columns: Columns) -> list[Row]:
    parsed, as_typed = _parse(text, 1, "Write a list of objects, or name the file .jsonl for one on each line.")
    items = zip(parsed, as_typed, strict=True) if isinstance(parsed, list) else [(parsed, as_typed)]
    return [_json_row(f"item {number}", *item) for number, item in enumerate(items, 1)]


def _parse(text: str, first_line: int, advice: str) -> tuple[Any, Any]:
    """The value, and the value again with its numbers left as text."""
    try:
        # A data frame writes NaN for an empty cell.
        return json.loads(text, parse_constant=lambda word: None), json.loads(text, parse_float=str, parse_int=str)
    except json.JSONDecodeError as error:
        raise InputError(f"line {first_line + error.lineno - 1} is not JSON ({error.msg}). {advice}") from None
    except (RecursionError, ValueError):
        raise InputError(f"line {first_line} holds too deep a nesting or too long a number. Simplify it.") from None


def _json_row(place: str, parsed: Any, as_typed: Any) -> Row:
    if not isinstance(parsed, dict):
        raise InputError(f'{place} is not a JSON object. Write each row as {{"input": ..., ...}}.')
    return Row(
        place, {key: value if isinstance(value, dict | list | None) else as_typed[key] for key, value in parsed.items()}
    )


def delimited(text: str, columns: Columns) -> list[Row]:
    lines = io.StringIO(text).readlines()
    declared = _SEPARATOR_LINE.match(text)
    start, separator = _find_header(lines, declared[1] if declared else SEPARATORS, columns, 1 if declared else 0)
    # A header typed as "input, expected" says that the spaces after separators are not part of the values.
    spaced = start < len(lines) and f"{separator} " in lines[start].rstrip()
    records = _records(lines, start, separator, spaced)
    _, header = next(records, (0, []))
    names = [name.strip() for name in header]
    if repeated := [name for name, count in Counter(filter(None, map(bare, names))).items() if count > 1]:
        raise InputError(f"line {start + 1} names the column {repeated[0]!r} twice. Rename or remove one.")
    if names:
        columns.roles(list(filter(None, names)))
    return [_delimited_row(line, cells, names, separator) for line, cells in records if cells != header]


def _find_header(lines: list[str], separators: str, columns: Columns, first: int) -> tuple[int, str]:
    """The line and the separator that give the most known column names, which skips any title above."""

    def likeness(place: tuple[int, str]) -> tuple[int, int, int]:
        cells = [cell for cell in next(csv.reader([lines[place[0]][:10_000]], delimiter=place[1]), []) if cell.strip()]
        known = {columns.role(cell) for cell in cells} - {VARIABLE}
        return len(known), min(len(cells), 2), -place[0]

    numbers = islice(range(first, len(lines)), LINES_ABOVE_A_HEADER)
    return max(((n, separator) for n in numbers for separator in separators), key=likeness, default=(first, ","))


def _records(lines: list[str], start: int, separator: str, spaced: bool) -> Iterator[tuple[int, list[str]]]:
    csv.field_size_limit(MAX_ROW_CHARACTERS)
    reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=spaced, strict=True)
    line = start + 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield line, cells
            line = start + reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"line {line} cannot be read ({error}). Close each quote that opens a cell, and double those inside it."
        ) from None


def _delimited_row(line: int, cells: list[str], names: list[str], separator: str) -> Row:
    if any(cell.strip() for cell in cells[len(names) :]):
        raise InputError(
            f"line {line} has {len(cells)} cells, and the header has {len(names)}. "
            f"Put quotes round any cell that holds {separator!r}."
        )
    padded = cells + [""] * len(names)
    # The first column may be a data frame's unnamed index. Text under any other blank heading would be lost.
    if any(cell.strip() and not name for name, cell in zip(names[1:], padded[1:], strict=False)):
        raise InputError(f"line {line} has text in a column with no heading. Name the column, or empty it.")
    return Row(f"line {line}", {name: cell for name, cell in zip(names, padded, strict=False) if name})


READERS: dict[str, Callable[[str, Columns], list[Row]]] = {
    ".jsonl": json_lines,
    ".ndjson": json_lines,
    ".json": json_array,
}
