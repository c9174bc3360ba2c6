"""Reads CSV and TSV as rows, finding the separator and the header's line."""

import csv
import io
import re
from collections.abc import Iterator
from functools import partial
from itertools import islice

from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.tables.rows import (
    LINES_ABOVE_A_HEADER,
    MAX_ROW_CHARACTERS,
    VARIABLE,
    ColumnRoles,
    Record,
    Row,
    header_among,
    tabular,
)

SEPARATORS = ",;\t|"
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\t|]*[\r\n]', re.IGNORECASE)


def delimited(text: str, columns: ColumnRoles) -> list[Row]:
    lines = io.StringIO(text, newline="").readlines()
    declared = _SEPARATOR_LINE.match(text)
    start, separator = _find_header(lines, declared[1] if declared else SEPARATORS, columns, 1 if declared else 0)
    # A header typed as "input, expected" says that the spaces after separators are not part of the values.
    spaced = start < len(lines) and f"{separator} " in lines[start].rstrip()
    return tabular(
        _records(lines, start, separator, spaced), columns, f"Put quotes round any cell that holds {separator!r}."
    )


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
