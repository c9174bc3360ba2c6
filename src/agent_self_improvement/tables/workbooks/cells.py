"""What the formats of workbook share: sheets, merged cells, and a cell's value as it was typed."""

import re
import zipfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import date, datetime, time
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

from openpyxl.utils import get_column_letter

from agent_self_improvement.contracts.errors import InputError

MAX_UNPACKED_BYTES = 500_000_000
MOST_TIMES_LARGER, ALWAYS_ALLOWED_BYTES = 100, 20_000_000
MAX_CELLS = 30_000_000
_DIGITS = re.compile(r"[#,]*(0+)(?:\.(0+)#*)?(%?)")
_DECORATION = re.compile(r';.*|"[^"]*"|\[[^]]*]|[_*\\].|[$€£¥ ]')
_CODE = re.compile(r"0+(?:\\?[- ]0+)+")


class Merge(NamedTuple):
    """Rows count from 1, and columns from 0."""

    top: int
    bottom: int
    column: int


@dataclass(frozen=True)
class Sheet:
    title: str
    is_visible: bool
    rows: Callable[[], Iterator[tuple[int, list[str]]]]
    merges: Callable[[], Iterable[Merge]]


def refuse_huge(path: Path) -> None:
    """The zip reader stops at the size that a part declares, so these figures cannot understate it."""
    with zipfile.ZipFile(path) as archive:
        size = sum(part.file_size for part in archive.infolist())
    if size > min(MAX_UNPACKED_BYTES, max(ALWAYS_ALLOWED_BYTES, MOST_TIMES_LARGER * path.stat().st_size)):
        raise InputError(
            f"it unpacks to {size // 10**6:,} MB. The limit is {MAX_UNPACKED_BYTES // 10**6} MB, and "
            f"{MOST_TIMES_LARGER} times its size. Save the sheet as CSV."
        )


def require_room(cells: int) -> None:
    if cells > MAX_CELLS:
        raise InputError(f"it is over the limit of {MAX_CELLS:,} cells. Remove what lies beside the table.")


def broken(row: int, column: int, error: str) -> InputError:
    place = f"{get_column_letter(column + 1)}{row}"
    return InputError(f"the cell {place} holds the error {error}. Mend its formula, or empty it.")


def as_typed(value: object, number_format: str = "") -> str:
    match value:
        case bool():
            return str(value).upper()
        case int() | float():
            return number(value, number_format)
        case datetime():
            return value.date().isoformat() if value.time() == time() else value.isoformat(" ")
        case date() | time():
            return value.isoformat()
    return str(value)


def number(value: float, number_format: str) -> str:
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
    sign, point = "-" if value < 0 else "", "." if decimals else ""
    return f"{sign}{whole.zfill(least_digits)}{point}{decimals}{percent}"
