"""Tells a list of right answers from one answer that is a list."""

import ast
import re
from contextlib import suppress
from typing import Any

from agent_self_improvement.contracts.cases import CaseContent
from agent_self_improvement.evals.formats.columns import SEVERAL
from agent_self_improvement.evals.scorers.any_answer import OF_TEXT, listed_answers
from agent_self_improvement.text.formatting import as_text
from agent_self_improvement.text.words import bare

UNSETTLED = (
    "Every answer is a list, so a reply passes with any one item or with the whole list. If the items are several "
    "right answers, name the column 'answers'. If the list is the answer, set scorer = \"json\"."
)
_PYTHON_LIST = re.compile(r"\['.{0,100000}['\"]]", re.DOTALL)


def settled(cases: list[CaseContent], column: str, scorer: str) -> tuple[list[CaseContent], list[str]]:
    """The column's name may say so, or the scorer, or a plain answer in another row. With a note, if nothing does."""
    if scorer not in (*OF_TEXT, "exact", "judge", "regex"):
        return cases, []
    is_named = bare(column) in map(bare, (*SEVERAL, "ideal"))
    listed = [_items(case, scorer, is_named=is_named) for case in cases]
    has_plain = any(
        case.expected_text and case.expected_json is None and not it for case, it in zip(cases, listed, strict=True)
    )
    if not (is_named or scorer in OF_TEXT or (scorer == "exact" and has_plain)):
        is_unsettled = scorer == "exact" and any(listed_answers(case, scorer) for case in cases)
        return cases, [UNSETTLED] if is_unsettled else []
    return [
        case.model_copy(update={"expected": items[0], "alternatives": tuple(items[1:])}) if items else case
        for case, items in zip(cases, listed, strict=True)
    ], []


def _items(case: CaseContent, scorer: str, *, is_named: bool) -> list[str]:
    if "alternatives" in case.model_fields_set:  # An export says which they are.
        return []
    value: Any = case.expected_json if scorer != "regex" else case.expected
    if value is None and _PYTHON_LIST.fullmatch(case.expected_text):  # As a data frame writes one to a cell.
        with suppress(ValueError, SyntaxError, RecursionError, MemoryError):
            value = ast.literal_eval(case.expected_text)
            case = case.model_copy(update={"expected": value})
    if not is_named:
        return list(dict.fromkeys(listed_answers(case, scorer)))
    # SQuAD's are {"text": [...]}, or [{"text": ...}].
    value = value.get("text") if isinstance(value, dict) else value
    items = [it.get("text") if isinstance(it, dict) else it for it in value] if isinstance(value, list) else []
    are_plain = all(isinstance(it, str | int | float) for it in items)
    return list(dict.fromkeys(filter(str.strip, map(as_text, items)))) if are_plain else []
