"""Rows of named values, each knowing its place in its file, and how a header names a table's cells."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any, Protocol

from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.text.words import bare

VARIABLE = "variable"
"""The role of a column whose name has no special meaning."""
MAX_ROW_CHARACTERS = 1_000_000
MAX_ROWS = 1_000_000
LINES_ABOVE_A_HEADER = 30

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
    require_room(len(rows))
    return rows


def header_among(candidates: Sequence[Sequence[str]], columns: ColumnRoles) -> int:
    """The first that names an input, so that a title above is skipped and no row of data can outdo it."""
    filled = [[cell.strip() for cell in cells if cell.strip()] for cells in candidates]
    known = [{columns.role(cell) for cell in cells} - {VARIABLE} for cells in filled]
    is_one_column = max(map(len, known), default=0) < 2
    named = (n for n, roles in enumerate(known) if "input" in roles and (len(filled[n]) > 1 or is_one_column))
    likeliest = max(range(len(known)), key=lambda n: (len(known[n]), min(len(filled[n]), 2), -n), default=0)
    return min(next(named, likeliest), likeliest)


def require_room(rows: int) -> None:
    if rows > MAX_ROWS:
        raise InputError(f"it is over the limit of {MAX_ROWS:,} rows. Split it.")


def _named(place: str, cells: list[str], names: list[str], if_too_wide: str) -> Row:
    if any(cell.strip() for cell in cells[len(names) :]):
        raise InputError(f"{place} has {len(cells)} cells, and the header has {len(names)}. {if_too_wide}")
    padded = cells + [""] * len(names)
    # The first column may be a data frame's unnamed index. Text under any other blank heading would be lost.
    if any(cell.strip() and not name for name, cell in zip(names[1:], padded[1:], strict=False)):
        raise InputError(f"{place} has text in a column with no heading. Name the column, or empty it.")
    return Row(place, {name: cell for name, cell in zip(names, padded, strict=False) if name})
