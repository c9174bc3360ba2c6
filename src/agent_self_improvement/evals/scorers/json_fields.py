"""Scores a JSON reply by the share of the expected fields that it has right."""

import unicodedata
from collections.abc import Iterator

from pydantic import JsonValue
from pydantic_core import from_json

from agent_self_improvement.contracts.cases import Case, CaseContent
from agent_self_improvement.contracts.evaluation import Score, Scorer, ScoringContext
from agent_self_improvement.contracts.runs import Run
from agent_self_improvement.text.formatting import as_text, shorten
from agent_self_improvement.text.json_in_text import find_json
from agent_self_improvement.tools.arguments import loosen


class JsonFields(Scorer):
    def objection(self, case: CaseContent) -> str | None:
        try:
            structured = isinstance(from_json(case.expected_text), dict | list)
        except ValueError:
            structured = False
        return None if structured else "its expected answer is not a JSON object or list"

    async def score(self, case: Case, run: Run, context: ScoringContext) -> Score:
        reply = find_json(run.output, opening=case.expected_text.lstrip()[0])
        if reply is None:
            return Score(value=0, reason="The reply holds no valid JSON of the expected kind.")
        expected, given = dict(_fields(from_json(case.expected_text))), dict(_fields(reply))
        faults = [
            f"{'.'.join(path) or 'the value'} is "
            + (f"{as_text(given[path])!r}, not {as_text(value)!r}" if path in given else "missing")
            for path, value in expected.items()
            if path not in given or loosen(given[path]) != loosen(value)
        ]
        return Score(value=1 - len(faults) / len(expected), reason=shorten("; ".join(faults), 400))


def _fields(value: JsonValue, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], JsonValue]]:
    """Objects are opened, and a list is one field."""
    if isinstance(value, dict) and value:
        for name, inner in value.items():
            yield from _fields(inner, (*path, unicodedata.normalize("NFC", name)))
    else:
        yield path, value
