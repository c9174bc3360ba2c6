"""Writes cases to a file that reads back the same, and in which no cell is a live formula."""

import csv
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from agent_self_improvement._util.files import replacing, write_text
from agent_self_improvement.contracts.cases import CaseContent
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.evals.formats import case_images, chats
from agent_self_improvement.evals.formats.columns import ALTERNATIVES, BRIEF, CHECKS, IMAGES, IN_JSON, REQUIREMENTS

LONGEST_IN_EXCEL = 32_767
SEPARATORS = {".csv": ",", ".tsv": "\t"}
_FORMULA = re.compile(r"(?!-\d+(\.\d+)?\Z)\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_FRAGILE = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_x[0-9A-Fa-f]{4}_|\A[\t#]")
"""A workbook cannot hold these as they are."""
_FREE_TEXT = ("input", "scenario", "expected", "rubric", "conversation")


def write(cases: Sequence[CaseContent], path: Path) -> None:
    named = (case.with_each_image(lambda image: case_images.named_by_file(image, path)) for case in cases)
    rows, suffix = [*map(_fields, named)], path.suffix.lower()
    if suffix == ".jsonl":
        write_text(path, "".join(json.dumps(_for_json(row), ensure_ascii=False) + "\n" for row in rows))
    elif suffix == ".json":
        write_text(path, json.dumps([_for_json(row) for row in rows], ensure_ascii=False, indent=2) + "\n")
    elif suffix in (*SEPARATORS, ".xlsx"):
        cells = [_for_a_sheet(row) for row in rows]
        names = list(dict.fromkeys(("input", "expected", *(name for row in cells for name in row))))
        table = [names, *([row.get(name, "") for name in names] for row in cells)]
        with replacing(path) as partial:
            _as_workbook(table, partial) if suffix == ".xlsx" else _as_text(table, partial, SEPARATORS[suffix])
    else:
        raise InputError("The file's name must end in its format: .csv, .tsv, .xlsx, .jsonl or .json.")
    case_images.write(cases, path)


def _fields(case: CaseContent) -> dict[str, Any]:
    data = case.model_dump(mode="json", exclude_defaults=True)
    structured = "follow_ups", "expected_calls", *REQUIREMENTS, "variables", "tags", "golden"
    fields = {name: data.get(name) for name in (*_FREE_TEXT, *structured)}
    fields |= {"history": chats.write_turns(case.history) or None, "tool_results": data.get("recordings")}
    fields |= {IMAGES: chats.write_images(case.images) or None}
    fields |= {CHECKS: data.get("checks"), BRIEF: data.get("brief")}
    if case.alternatives or case.expected_text.lstrip().startswith("["):
        fields[ALTERNATIVES] = [*case.alternatives]  # Even none, so that a list is not read back as several answers.
    return {name: value for name, value in fields.items() if value is not None}


def _for_json(fields: dict[str, Any]) -> dict[str, Any]:
    """A bare number is read as the text that was typed, so one that was stored as a number is marked."""
    expected = fields.get("expected")
    marked = {"expected": json.dumps(expected), IN_JSON: "expected"} if isinstance(expected, int | float) else {}
    return {"input": "", "expected": None} | fields | marked


def _for_a_sheet(fields: dict[str, Any]) -> dict[str, str]:
    """Text that a spreadsheet would run or change is written as a JSON string, and one column says which."""
    safe = {
        name
        for name, value in fields.items()
        if isinstance(value, str) and not (_FORMULA.match(value) or _FRAGILE.search(value))
    }
    cells = {name: value if name in safe else _json(value) for name, value in fields.items()}
    quoted = [name for name in _FREE_TEXT if name in fields and name not in safe]
    return cells | ({IN_JSON: " ".join(quoted)} if quoted else {})


def _json(value: Any) -> str:
    return _FRAGILE.sub(lambda found: f"\\u{ord(found[0][0]):04x}{found[0][1:]}", json.dumps(value, ensure_ascii=False))


def _as_text(table: list[list[str]], path: Path, separator: str) -> None:
    # Excel needs the BOM to read UTF-8. The quotes keep a cell whole in a locale that splits at another separator.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file, delimiter=separator, quoting=csv.QUOTE_ALL).writerows(table)


def _as_workbook(table: list[list[str]], path: Path) -> None:
    import openpyxl

    for number, row in enumerate(table, 1):
        if any(len(cell) > LONGEST_IN_EXCEL for cell in row):
            raise InputError(
                f"Row {number} has a cell over Excel's {LONGEST_IN_EXCEL:,} characters. Export .jsonl or .csv."
            )
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("cases")
    for row in table:
        sheet.append([cell or None for cell in row])
    book.save(path)
