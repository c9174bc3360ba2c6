"""Reads and writes files of cases."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from agent_self_improvement.contracts.cases import CaseContent
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.contracts.evaluation import AS_IT_IS, CaseFile, CaseSource, ReadOptions
from agent_self_improvement.evals.formats import (
    case_export,
    case_fields,
    case_images,
    nested,
    promptfoo,
    promptfoo_tests,
    several_answers,
    turn_lists,
)
from agent_self_improvement.evals.formats.columns import ASSERTION, IMAGES, Columns
from agent_self_improvement.evals.formats.promptfoo_tests import ConfigFiles
from agent_self_improvement.evals.scorers import suggestion
from agent_self_improvement.tables import json_text
from agent_self_improvement.tables.files import rows_of
from agent_self_improvement.tables.rows import VARIABLE, Row

MAX_FILE_BYTES = 200_000_000
MOST_NAMED = 20


class _AnyColumns:
    """For a file that a config names, whose columns are judged with the config's."""

    def role(self, name: str) -> str:
        return ASSERTION if promptfoo.is_assertion(name) else VARIABLE

    def roles(self, names: Sequence[str]) -> dict[str, str]:
        return {name: self.role(name) for name in names}


class FileCaseReader:
    def read(self, source: CaseSource, options: ReadOptions = AS_IT_IS) -> CaseFile:
        def beside(path: Path, sheet: str | None) -> list[Row]:
            return rows_of(path, _AnyColumns(), MAX_FILE_BYTES, options.encoding, sheet)

        columns = Columns(options.input, options.expected, options.scorer)
        if isinstance(source, str | Path):
            found = rows_of(Path(source), columns, MAX_FILE_BYTES, options.encoding, options.sheet)
            return _as_cases(str(source), lambda: found, columns, ConfigFiles(Path(source).parent, beside))
        given = [
            {key: case_images.as_json(it) if key == IMAGES else it for key, it in dict(row).items()} for row in source
        ]
        text = json.dumps(given, default=str)
        return _as_cases("The cases", lambda: json_text.json_array(text, columns), columns, ConfigFiles(None, beside))

    def write(self, cases: Sequence[CaseContent], path: Path) -> None:
        case_export.write(cases, path)

    def revise(self, case: CaseContent, expected: str) -> CaseContent:
        try:
            revised = case.model_copy(update=case_fields.expectation(expected))
            revised = revised if expected == case.expected_text else revised.model_copy(update={"alternatives": ()})
        except ValueError as error:
            raise InputError(f"The expected calls cannot be read: {error}.") from None
        if case.expected is None and case.expected_calls is not None:
            revised = case_fields.empty_list_as_no_calls(revised)
        if revised.expected is None and case.expected_calls is not None:
            return revised.model_copy(update={"expected": case.expected})
        return revised

    def suggest_scorer(self, cases: Sequence[CaseContent], current: str) -> str | None:
        return suggestion.better_scorer(cases, current)


def _names(found: list[Row]) -> list[str]:
    return list(dict.fromkeys(column for row in found for column in row.values))


def _as_table(found: list[Row], columns: Columns, files: ConfigFiles) -> list[Row]:
    """Other tools' shapes, as rows with a column for each part of a case."""
    names = _names(found)
    if found and promptfoo_tests.are_tests(found, names):
        found = promptfoo_tests.as_rows(found, files)
    else:
        found = nested.opened(found, names, columns)
    if not found:
        raise InputError("there is no case in it. Give a header, then a row for each case.")
    return found


def _as_cases(name: str, read_rows: Callable[[], list[Row]], columns: Columns, files: ConfigFiles) -> CaseFile:
    cases, notes, turns = list[CaseContent](), list[str](), 0
    try:
        names = _names(found := _as_table(read_rows(), columns, files))
        if "turns" in names and columns.input is None and "input" not in map(columns.role, names):
            columns = replace(columns, input="turns")
        roles = replace(columns, is_opened=True).roles(names)
        keys = {column: match["key"] for column, match in columns.keys(names).items()}
        question, answer = (next((it for it in names if roles[it] == role), "") for role in ("input", "expected"))
        for whole in found:
            # To the `json` scorer, a list that answers a list is no conversation.
            for row, earlier in (
                [(whole, {})] if columns.scorer == "json" else turn_lists.by_turn(whole, question, answer)
            ):
                case, left_out = case_fields.to_case(row, roles, keys, earlier, files)
                cases.append(case)
                turns += bool(earlier)
                notes += [f"Left out, as it cannot be run: the assertion `{text}` ({row.place})." for text in left_out]
    except InputError as error:
        raise error.at(name) from None
    if any(case.expected_calls for case in cases):
        cases = [case_fields.empty_list_as_no_calls(case) for case in cases]
    if len(notes) > MOST_NAMED:
        notes[MOST_NAMED:] = [f"So were {len(notes) - MOST_NAMED:,} more."]
    cases, warnings = (
        several_answers.settled(cases, keys.get(answer, answer), columns.scorer) if answer else (cases, [])
    )
    if played := sum(bool(case.scenario) for case in cases if case.input and case.expected is not None):
        warnings.append(
            f"A simulated user will play the `scenario` of {played:,} cases. "
            "If that column is only a label or a variable, rename it."
        )
    if cases and (named := [name for name, it in cases[0].variables.items() if case_images.looks_like_one(it)]):
        warnings.append(f"{named[0]!r} was read as text. To send the model its images, rename it to {IMAGES}.")
    if turns:
        warnings.append(f"Lists of inputs were read as conversations, with a case for each of {turns:,} turns.")
    return CaseFile(cases=tuple(cases), columns=roles, notes=(*notes, *warnings))
