"""Notices when the scorer in use does not suit the expected answers."""

from collections.abc import Sequence

from agent_self_improvement.contracts.cases import CaseContent
from agent_self_improvement.evals.scorers.json_fields import JsonFields
from agent_self_improvement.evals.scorers.number import Number

MOST = 0.8
SENTENCE_WORDS = 12
SAMPLE = 500
SUITED_TO = {
    "calls": {"calls"},
    "json": {"json"},
    "number": {"number"},
    "judge": {"judge", "f1", "similar", "contains"},
    "exact": {"exact", "contains", "f1", "similar", "judge"},
}
"""For the best scorer of each kind of answer, the scorers that are good enough."""


def better_scorer(cases: Sequence[CaseContent], current: str) -> str | None:
    if not any(current in suited for suited in SUITED_TO.values()):
        return None  # A pattern, a test or the user's own code can mean anything by `expected`.
    cases = [case for case in cases[:SAMPLE] if case.expected is not None or not (case.checks or case.requirements)]
    kinds = [*map(_kind, cases)]
    best = max(SUITED_TO, key=kinds.count)
    return best if kinds and kinds.count(best) >= MOST * len(kinds) and current not in SUITED_TO[best] else None


def _kind(case: CaseContent) -> str:
    if case.expected_calls is not None:
        return "calls"
    if JsonFields().objection(case) is None:
        return "json"
    if Number().objection(case) is None:
        return "number"
    return "judge" if case.expected is None or len(case.expected_text.split()) >= SENTENCE_WORDS else "exact"
