"""Workbooks of Excel 2007 and later."""

import re
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.utils import column_index_from_string
from openpyxl.utils.escape import unescape

from agent_self_improvement.tables.workbooks import cells
from agent_self_improvement.tables.workbooks.cells import Merge, Sheet

_MERGE = re.compile(rb"""<(?:\w+:)?mergeCell\s+ref=["']([A-Z]+)(\d+):[A-Z]+(\d+)["']""")


@contextmanager
def sheets(path: Path) -> Iterator[list[Sheet]]:
    cells.refuse_huge(path)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # About styles and extensions, which are not read.
        with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
            yield [
                Sheet(sheet.title, sheet.sheet_state == "visible", partial(_rows, sheet), partial(_merges, sheet))
                for sheet in book.worksheets
            ]


def _merges(sheet: Any) -> set[Merge]:
    """openpyxl gives them only when it holds every cell in memory."""
    found, tail = set[Merge](), b""
    with sheet._get_source() as source:
        while chunk := source.read(1 << 20):
            for left, top, bottom in _MERGE.findall(tail + chunk):
                found.add(Merge(int(top), int(bottom), column_index_from_string(left.decode()) - 1))
            tail = chunk[-100:]
    return found


def _rows(sheet: Any) -> Iterator[tuple[int, list[str]]]:
    sheet.reset_dimensions()  # Some programs write a wrong size, which would cut the sheet short.
    for number, row in enumerate(sheet.iter_rows(), 1):
        yield number, ["" if cell.value is None else _as_typed(cell) for cell in row]


def _as_typed(cell: Any) -> str:
    if cell.data_type == "e":
        raise cells.broken(cell.row, cell.column - 1, cell.value)
    if isinstance(cell.value, str):
        return unescape(cell.value)
    return cells.as_typed(cell.value, cell.number_format or "")
