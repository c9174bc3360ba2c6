"""Reads and writes files of cases."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path

from agent_self_improvement.contracts.cases import CaseContent
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.contracts.evaluation import AS_IT_IS, CaseFile, CaseSource, ReadOptions
from agent_self_improvement.implementations.evaluation import case_export, case_fields, rows, suggestion
from agent_self_improvement.implementations.evaluation.columns import Columns
from agent_self_improvement.implementations.evaluation.rows import Row
from agent_self_improvement.implementations.evaluation.tabular import rows_of

MAX_FILE_BYTES = 200_000_000
MOST_NAMED = 20


class FileCaseReader:
    def read(self, source: CaseSource, options: ReadOptions = AS_IT_IS) -> CaseFile:
        columns = Columns(options.input, options.expected)
        if isinstance(source, str | Path):
            found = rows_of(Path(source), columns, MAX_FILE_BYTES, options.encoding, options.sheet)
            return _as_cases(str(source), lambda: found, columns)
        return _as_cases(
            "The cases", lambda: rows.json_array(json.dumps([*map(dict, source)], default=str), columns), columns
        )

    def write(self, cases: Sequence[CaseContent], path: Path) -> None:
        case_export.write(cases, path)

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


def _as_cases(name: str, read_rows: Callable[[], list[Row]], columns: Columns) -> CaseFile:
    cases, notes = list[CaseContent](), list[str]()
    try:
        if not (found := read_rows()):
            raise InputError("there is no case in it. Give a header, then a row for each case.")
        roles = columns.roles(list(dict.fromkeys(column for row in found for column in row.values)))
        for row in found:
            case, left_out = case_fields.to_case(row, roles)
            cases.append(case)
            notes += [f"Left out, as it cannot be run: the assertion `{text}` ({row.place})." for text in left_out]
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    if any(case.expected_calls for case in cases):
        cases = [case_fields.empty_list_as_no_calls(case) for case in cases]
    more = [f"So were {len(notes) - MOST_NAMED:,} more."] * (len(notes) > MOST_NAMED)
    return CaseFile(cases=tuple(cases), columns=roles, notes=(*notes[:MOST_NAMED], *more))
