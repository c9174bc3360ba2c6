"""OpenDocument spreadsheets. A cell holds both its value and the text that was shown."""

import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from decimal import Decimal
from functools import partial
from pathlib import Path
from xml.etree.ElementTree import Element

from defusedxml.ElementTree import iterparse

from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.tables.workbooks import cells
from agent_self_improvement.tables.workbooks.cells import Merge, Sheet

MOST_COLUMNS, MOST_SPACES = 16_384, 1000
_OFFICE, _STYLE, _TABLE, _TEXT = (
    f"{{urn:oasis:names:tc:opendocument:xmlns:{name}:1.0}}" for name in ("office", "style", "table", "text")
)
_ERROR = re.compile(r"#[A-Z/0]+[!?]?|Err:\d+")


@contextmanager
def sheets(path: Path) -> Iterator[list[Sheet]]:
    cells.refuse_huge(path)
    found, hidden, number, seen = list[Sheet](), set[str | None](), 1, 0
    rows: list[tuple[range, list[str] | InputError]] = []
    merges = list[Merge]()
    with zipfile.ZipFile(path) as archive, archive.open("content.xml") as content:
        for _, element in iterparse(content):
            if element.tag == f"{_TABLE}table-row":
                numbers = range(number, number := number + int(element.get(f"{_TABLE}number-rows-repeated", 1)))
                try:
                    rows += [(numbers, texts)] if (texts := _texts(element, numbers.start, merges)) else []
                    seen += len(texts) * len(numbers)
                except InputError as error:  # It matters only if this sheet is the one that is read.
                    rows.append((numbers, error))
                cells.require_room(seen)
                element.clear()
            elif element.tag == f"{_TABLE}table":
                is_visible = element.get(f"{_TABLE}style-name", "") not in hidden
                found.append(Sheet(element.get(f"{_TABLE}name", ""), is_visible, partial(_each, rows), merges.copy))
                rows, merges, number = [], [], 1
            elif element.tag == f"{_STYLE}style" and element.find(f"*[@{_TABLE}display='false']") is not None:
                hidden.add(element.get(f"{_STYLE}name"))
    yield found


def _each(rows: list[tuple[range, list[str] | InputError]]) -> Iterator[tuple[int, list[str]]]:
    for numbers, texts in rows:
        if isinstance(texts, InputError):
            raise texts
        yield from ((number, [*texts]) for number in numbers)


def _texts(row: Element, number: int, merges: list[Merge]) -> list[str]:
    texts, column = list[str](), 0
    for cell in row:
        repeats = int(cell.get(f"{_TABLE}number-columns-repeated", 1))
        if cell.tag == f"{_TABLE}table-cell" and (text := _as_typed(cell, number, column)):
            if column + repeats > MOST_COLUMNS:
                raise InputError(
                    f"row {number} is over {MOST_COLUMNS:,} cells wide. Remove what lies beside the table."
                )
            texts += [""] * (column - len(texts)) + [text] * repeats
            if (height := int(cell.get(f"{_TABLE}number-rows-spanned", 1))) > 1:
                merges += [Merge(number, number + height - 1, column + each) for each in range(repeats)]
        column += repeats
    return texts


def _as_typed(cell: Element, number: int, column: int) -> str:
    shown = "\n".join(_text(paragraph) for paragraph in cell.findall(f"{_TEXT}p"))
    if cell.get(f"{_TABLE}formula") and _ERROR.fullmatch(shown):
        raise cells.broken(number, column, shown)
    match cell.get(f"{_OFFICE}value-type"):
        case "float" | "currency" | "percentage":
            return _number(Decimal(cell.attrib[f"{_OFFICE}value"]), shown, "%" if "%" in shown else "")
        case "date":
            return cell.attrib[f"{_OFFICE}date-value"].removesuffix("T00:00:00").replace("T", " ")
        case "time" if parts := re.fullmatch(r"PT(\d+)H(\d+)M(\d+)S", cell.get(f"{_OFFICE}time-value", "")):
            return ":".join(part.zfill(2) for part in parts.groups())
        case "boolean":
            return cell.attrib[f"{_OFFICE}boolean-value"].upper()
    return shown or cell.get(f"{_OFFICE}string-value", "")


def _number(value: Decimal, shown: str, percent: str) -> str:
    """What was shown gives the zeros, as in 007 and 1.50, and the value gives the digits."""
    if re.fullmatch(r"\d+(?:[- ]\d+)+", shown) and Decimal(re.sub(r"\D", "", shown)) == value:
        return cells.number(int(value), re.sub(r"\d", "0", shown) if "-" in shown else "")
    plain = cells.number(int(value) if value == value.to_integral() else float(value), f"0{percent}")
    whole, point, decimals = re.sub(r"[^\d.,]", "", shown).replace(",", ".").rpartition(".")
    with suppress(ArithmeticError):
        digits = f"{whole.replace('.', '')}{point}{decimals}"
        if Decimal(digits) == abs(Decimal(plain.removesuffix("%"))):
            return f"{'-' if value < 0 else ''}{digits}{percent}"
    return plain


def _text(element: Element) -> str:
    if element.tag == f"{_TEXT}s":
        return " " * min(int(element.get(f"{_TEXT}c", 1)), MOST_SPACES)
    own = {f"{_TEXT}tab": "\t", f"{_TEXT}line-break": "\n"}.get(element.tag, element.text or "")
    return own + "".join(_text(child) + (child.tail or "") for child in element)
