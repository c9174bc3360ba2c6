"""Reads a sheet of an Excel workbook, with each cell as the text that was typed."""

import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import closing
from datetime import date, datetime, time
from decimal import Decimal
from itertools import chain, islice
from pathlib import Path
from typing import Any

from agent_self_improvement.contracts.errors import InputError, unknown
from agent_self_improvement.implementations.evaluation import rows
from agent_self_improvement.implementations.evaluation.rows import Columns, Record, Row

MAX_UNPACKED_BYTES = 500_000_000
MOST_TIMES_LARGER, ALWAYS_ALLOWED_BYTES = 100, 20_000_000
MAX_CELLS = 30_000_000
_DIGITS = re.compile(r"[#,]*(0+)(?:\.(0+)#*)?(%?)")
_DECORATION = re.compile(r';.*|"[^"]*"|\[[^]]*]|[_*\\].|[$€£¥ ]')
_CODE = re.compile(r"0+(?:\\?[- ]0+)+")


def read(path: Path, columns: Columns, sheet: str | None) -> list[Row]:
    import openpyxl

    try:
        _refuse_huge(path)
        with warnings.catch_warnings(), closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
            warnings.simplefilter("ignore")  # About styles and extensions, which are not read.
            return _rows_in(_chosen(book.worksheets, columns, sheet), columns)
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror or error}. Check the path.") from None
    except Exception:  # A damaged file fails in whichever parser meets the damage.
        raise InputError("it is damaged, has a password, or is not a workbook. Save it again as .xlsx.") from None


def _refuse_huge(path: Path) -> None:
    """The zip reader stops at the size that a part declares, so these figures cannot understate it."""
    with zipfile.ZipFile(path) as archive:
        size = sum(part.file_size for part in archive.infolist())
    if size > min(MAX_UNPACKED_BYTES, max(ALWAYS_ALLOWED_BYTES, MOST_TIMES_LARGER * path.stat().st_size)):
        raise InputError(
            f"it unpacks to {size // 10**6:,} MB. The limit is {MAX_UNPACKED_BYTES // 10**6} MB, and "
            f"{MOST_TIMES_LARGER} times its size. Save the sheet as CSV."
        )


def _chosen(sheets: list[Any], columns: Columns, name: str | None) -> Any:
    if name is not None:
        named = [sheet for sheet in sheets if sheet.title.casefold() == name.casefold()]
        if not named:
            raise unknown("sheet", name, (sheet.title for sheet in sheets))
        return named[0]
    visible = [sheet for sheet in sheets if sheet.sheet_state == "visible"] or sheets
    tops = [list(islice(_records(sheet), rows.LINES_ABOVE_A_HEADER)) for sheet in visible]
    filled = [sheet for sheet, top in zip(visible, tops, strict=True) if top]
    fitting = [sheet for sheet, top in zip(visible, tops, strict=True) if top and _has_a_header(top, columns)]
    if len(fitting) > 1:
        raise InputError(
            f"{' and '.join(repr(sheet.title) for sheet in fitting)} could each be it. Choose with --sheet."
        )
    return (fitting or filled or visible)[0]


def _has_a_header(top: list[Record], columns: Columns) -> bool:
    try:
        columns.roles([name.strip() for name in top[_header_in(top, columns)][1] if name.strip()])
    except InputError:
        return False
    return True


def _header_in(top: list[Record], columns: Columns) -> int:
    return rows.header_among([cells for _, cells in top], columns)


def _rows_in(sheet: Any, columns: Columns) -> list[Row]:
    records = _records(sheet)
    top = list(islice(records, rows.LINES_ABOVE_A_HEADER))
    return rows.tabular(chain(top[_header_in(top, columns) :], records), columns, "Name the column, or empty it.")


def _records(sheet: Any) -> Iterator[Record]:
    sheet.reset_dimensions()  # Some programs write a wrong size, which would cut the sheet short.
    seen = 0
    for number, cells in enumerate(sheet.iter_rows(), 1):
        if (seen := seen + len(cells) + 1) > MAX_CELLS:
            raise InputError(f"it is over the limit of {MAX_CELLS:,} cells. Remove what lies beside the table.")
        texts = _texts(cells)
        if any(text.strip() for text in texts):
            yield f"sheet {sheet.title!r}, row {number}", texts


def _texts(cells: Iterable[Any]) -> list[str]:
    return ["" if cell.value is None else _as_typed(cell.value, cell) for cell in cells]


def _as_typed(value: object, cell: Any) -> str:
    from openpyxl.utils.escape import unescape

    match value:
        case str() if cell.data_type == "e":
            raise InputError(f"the cell {cell.coordinate} holds the error {value}. Mend its formula, or empty it.")
        case str():
            return unescape(value)
        case bool():
            return str(value).upper()
        case int() | float():
            return _number(value, cell.number_format or "")
        case datetime():
            return value.date().isoformat() if value.time() == time() else value.isoformat(" ")
        case date() | time():
            return value.isoformat()
    return str(value)


def _number(value: float, number_format: str) -> str:
    """Excel keeps 007, 1.50 and 15% as numbers, and how they were typed as a format. No digit is rounded away."""
    if _CODE.fullmatch(number_format) and isinstance(value, int) and 0 <= value < 10 ** number_format.count("0"):
        digits = iter(str(value).zfill(number_format.count("0")))  # Such as a postal code.
        return "".join(next(digits) if mark == "0" else mark for mark in number_format.replace("\\", ""))
    shape = _DIGITS.fullmatch(_DECORATION.sub("", number_format))
    least_digits, least_decimals, percent = (len(shape[1]), len(shape[2] or ""), shape[3]) if shape else (1, 0, "")
    value = value * 100 if percent else value
    plain = str(abs(value)) if isinstance(value, int) else format(Decimal(f"{abs(value):.15g}"), "f")
    whole, _, decimals = plain.partition(".")
    decimals = decimals.ljust(least_decimals, "0")
    return f"{'-' * (value < 0)}{whole.zfill(least_digits)}{'.' * bool(decimals)}{decimals}{percent}"
