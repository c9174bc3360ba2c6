"""Scorers that compare the reply's text with the expected text."""

import re
import unicodedata
from collections import Counter

from agent_self_improvement.contracts.cases import Case, CaseContent
from agent_self_improvement.contracts.evaluation import Score, Scorer, ScoringContext
from agent_self_improvement.contracts.runs import Run
from agent_self_improvement.contracts.text import words


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", text).strip().casefold()


class Exact(Scorer):
    async def score(self, case: Case, run: Run, context: ScoringContext) -> Score:
        given, expected = _folded(run.output), _folded(case.expected_text)
        if given == expected:
            return Score(value=1)
        return Score(value=0, reason="The reply holds the answer, but also other text." if expected in given else "")


class Contains(Scorer):
    async def score(self, case: Case, run: Run, context: ScoringContext) -> Score:
        return Score(value=_folded(case.expected_text) in _folded(run.output))


class Regex(Scorer):
    expects_answer = False

    def objection(self, case: CaseContent) -> str | None:
        try:
            re.compile(case.expected_text)
        except re.error as error:
            return f"its expected answer is not a regular expression ({error})"
        return super().objection(case)

    async def score(self, case: Case, run: Run, context: ScoringContext) -> Score:
        if re.search(case.expected_text, run.output.strip()):
            return Score(value=1)
        return Score(value=0, reason="The reply does not match the expected regular expression.")


class WordOverlap(Scorer):
    async def score(self, case: Case, run: Run, context: ScoringContext) -> Score:
        given, expected = Counter(words(run.output)), Counter(words(case.expected_text))
        if given == expected:
            return Score(value=1)
        shared = (given & expected).total()
        reason = f"It has {shared} of the {expected.total()} expected words, and {given.total() - shared} others."
        return Score(value=2 * shared / (given.total() + expected.total()), reason=reason)
