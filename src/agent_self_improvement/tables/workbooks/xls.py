"""Workbooks of Excel 97 to 2003."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import xlrd
from xlrd.sheet import Cell

from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.tables.workbooks import cells
from agent_self_improvement.tables.workbooks.cells import Merge, Sheet

MAX_BYTES = 200_000_000


@contextmanager
def sheets(path: Path) -> Iterator[list[Sheet]]:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"it is over the limit of {MAX_BYTES // 10**6} MB. Split it.")
    with xlrd.open_workbook(str(path), logfile=io.StringIO(), formatting_info=True, ragged_rows=True) as book:
        yield [
            Sheet(sheet.name, not sheet.visibility, partial(_rows, book, sheet), partial(_merges, sheet))
            for sheet in book.sheets()
        ]


def _merges(sheet: xlrd.sheet.Sheet) -> list[Merge]:
    return [Merge(top + 1, bottom, left) for top, bottom, left, _ in sheet.merged_cells]


def _rows(book: xlrd.Book, sheet: xlrd.sheet.Sheet) -> Iterator[tuple[int, list[str]]]:
    for number, row in enumerate(sheet.get_rows(), 1):
        yield number, [_as_typed(book, cell, number, column) for column, cell in enumerate(row)]


def _as_typed(book: xlrd.Book, cell: Cell, number: int, column: int) -> str:
    match cell.ctype:
        case xlrd.XL_CELL_ERROR:
            raise cells.broken(number, column, xlrd.error_text_from_code[int(cell.value)])
        case xlrd.XL_CELL_BOOLEAN:
            return cells.as_typed(bool(cell.value))
        case xlrd.XL_CELL_DATE:
            moment = xlrd.xldate_as_datetime(days := float(cell.value), book.datemode)
            return cells.as_typed(moment.time() if days < 1 else moment)
        case xlrd.XL_CELL_NUMBER:
            value, shape = float(cell.value), book.format_map.get(book.xf_list[cell.xf_index or 0].format_key)
            return cells.number(int(value) if value.is_integer() else value, (shape and shape.format_str) or "")
    return str(cell.value)
