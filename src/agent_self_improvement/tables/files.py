"""Opens a file of rows. Its format is told from its suffix."""

from pathlib import Path

from agent_self_improvement._util.files import read_text
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.tables import csv_text, json_text
from agent_self_improvement.tables.rows import ColumnRoles, Row

WORKBOOKS, OTHER_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods"), (".xlsb", ".numbers")
MAX_LINES = 5_000_000


def rows_of(path: Path, columns: ColumnRoles, limit: int, encoding: str | None, sheet: str | None = None) -> list[Row]:
    """`limit` is in bytes."""
    suffix = path.suffix.lower()
    if suffix in OTHER_WORKBOOKS:
        raise InputError(f"{path} is a kind of workbook that cannot be read. Save it as .xlsx, or as CSV (UTF-8).")
    if sheet is not None and suffix not in WORKBOOKS:
        raise InputError(f"{path} is not a workbook, so it has no sheets. Leave `sheet=` out.")
    text = "" if suffix in WORKBOOKS else _text_of(path, encoding, limit)
    try:
        if suffix in WORKBOOKS:
            from agent_self_improvement.tables import workbooks

            return workbooks.read(path, columns, sheet)
        if suffix in (".yaml", ".yml"):
            from agent_self_improvement.tables import yaml_text

            return json_text.json_array(yaml_text.as_json(text), columns)
        if max(text.count("\n"), text.count("\r")) > MAX_LINES:
            raise InputError(f"it is over the limit of {MAX_LINES:,} lines. Split it.")
        return json_text.READERS.get(suffix, csv_text.delimited)(text, columns)
    except InputError as error:
        raise error.at(path) from None


def _text_of(path: Path, encoding: str | None, limit: int) -> str:
    advice = "Name its encoding with `encoding=`, such as cp1252 or utf-16."
    text = read_text(path, limit, encoding, advice, newline="")
    # Cases pasted from a chat come in a code fence. Its first line stays, empty, so that line numbers hold.
    fenced = text.startswith("```") and text.rstrip().endswith("\n```")
    return text[text.index("\n") : text.rindex("```")] if fenced else text
