"""Reads a file of cases. Its format is told from its suffix."""

import json
from collections.abc import Sequence
from pathlib import Path

from agent_self_improvement.contracts.cases import CaseContent
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.contracts.evaluation import CaseFile, CaseSource
from agent_self_improvement.implementations.evaluation import case_fields, rows, suggestion
from agent_self_improvement.implementations.evaluation.columns import Columns
from agent_self_improvement.support.files import read_text

MAX_FILE_BYTES = 200_000_000
SPREADSHEETS = (".xlsx", ".xls", ".ods", ".numbers")


class FileCaseReader:
    def read(
        self, source: CaseSource, *, input: str | None = None, expected: str | None = None, encoding: str | None = None
    ) -> CaseFile:
        if isinstance(source, str | Path):
            name, suffix, text = str(source), Path(source).suffix.lower(), text_of(Path(source), encoding)
        else:
            name, suffix, text = "The cases", ".json", json.dumps(list(map(dict, source)), default=str)
        columns = Columns(input, expected)
        try:
            found = rows.READERS.get(suffix, rows.delimited)(text, columns)
            if not found:
                raise InputError("there is no case in it. Give a header, then a row for each case.")
            roles = columns.roles(list(dict.fromkeys(column for row in found for column in row.values)))
            cases = [case_fields.to_case(row, roles) for row in found]
        except InputError as error:
            raise InputError(f"{name}: {error}") from None
        if any(case.expected_calls for case in cases):
            cases = [case_fields.empty_list_as_no_calls(case) for case in cases]
        return CaseFile(cases=tuple(cases), columns=roles)

    def revise(self, case: CaseContent, expected: str) -> CaseContent:
        try:
            revised = case.model_copy(update=case_fields.expectation(expected))
        except ValueError as error:
            raise InputError(f"The expected calls cannot be read: {error}.") from None
        if case.expected is None and case.expected_calls is not None:
            revised = case_fields.empty_list_as_no_calls(revised)
        if revised.expected is None and case.expected_calls is not None:
            return revised.model_copy(update={"expected": case.expected})
        return revised

    def suggest_scorer(self, cases: Sequence[CaseContent], current: str) -> str | None:
        return suggestion.better_scorer(cases, current)


def text_of(path: Path, encoding: str | None, limit: int = MAX_FILE_BYTES) -> str:
    if path.suffix.lower() in SPREADSHEETS:
        raise InputError(f"{path} is a workbook. Save it as CSV (UTF-8), and give that file.")
    advice = "Name its encoding with --encoding, such as cp1252 or utf-16."
    text = read_text(path, limit, encoding, advice)
    # Cases pasted from a chat come in a code fence. Its first line stays, empty, so that line numbers hold.
    fenced = text.startswith("```") and text.rstrip().endswith("\n```")
    return text[text.index("\n") : text.rindex("```")] if fenced else text
