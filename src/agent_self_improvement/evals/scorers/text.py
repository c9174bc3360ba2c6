"""Scorers that compare the reply's text with the expected text."""

import json
import unicodedata
from collections import Counter
from contextlib import suppress

import regex

from agent_self_improvement.contracts.cases import Case, CaseContent
from agent_self_improvement.contracts.errors import InfrastructureError
from agent_self_improvement.contracts.evaluation import Score, Scorer, ScoringContext
from agent_self_improvement.contracts.runs import Run
from agent_self_improvement.evals.scorers.spelling import caseless, says, terms
from agent_self_improvement.text.formatting import shorten
from agent_self_improvement.text.json_in_text import strict_json

PATTERN_SECONDS = 2


def same(reply: str, expected: str) -> bool:
    """Spacing and the order of keys are no part of an object or a list."""
    if reply != expected and expected.startswith(("{", "[")):
        with suppress(ValueError):
            return _canonical(reply) == _canonical(expected)
    return reply == expected


def _canonical(text: str) -> str:
    return json.dumps(strict_json(text), sort_keys=True)


def pattern_fault(pattern: str) -> str | None:
    try:
        regex.compile(pattern)
    except (regex.error, ValueError, OverflowError, RecursionError) as error:
        return str(error)
    return None


def matches(pattern: str, reply: str) -> bool:
    """In `regex`, unlike `re`, a vowel sign is part of a word."""
    pattern, reply = (unicodedata.normalize("NFC", each) for each in (pattern, reply))
    try:
        return regex.search(pattern, reply, timeout=PATTERN_SECONDS) is not None
    except TimeoutError:
        raise InfrastructureError(
            f"The pattern {shorten(pattern, 60)!r} took over {PATTERN_SECONDS} seconds on a reply. Simplify it."
        ) from None


class Exact(Scorer):
    async def score(self, case: Case, run: Run, context: ScoringContext) -> Score:
        given, expected = caseless(run.output), caseless(case.expected_text)
        if same(given, expected):
            return Score(value=1)
        return Score(
            value=0, reason="The reply holds the answer, but also other text." if says(given, expected) else ""
        )


class Contains(Scorer):
    async def score(self, case: Case, run: Run, context: ScoringContext) -> Score:
        return Score(value=says(run.output, case.expected_text))


class Regex(Scorer):
    expects_answer = False

    def objection(self, case: CaseContent) -> str | None:
        if fault := pattern_fault(case.expected_text):
            return f"its expected answer is not a regular expression ({fault})"
        return super().objection(case)

    async def score(self, case: Case, run: Run, context: ScoringContext) -> Score:
        if matches(case.expected_text, run.output.strip()):
            return Score(value=1)
        return Score(value=0, reason="The reply does not match the expected regular expression.")


class WordOverlap(Scorer):
    async def score(self, case: Case, run: Run, context: ScoringContext) -> Score:
        # An answer such as "?" has no word, and so is its own.
        given, expected = (Counter(terms(text) or caseless(text).split()) for text in (run.output, case.expected_text))
        if given == expected:
            return Score(value=1)
        shared = (given & expected).total()
        reason = f"It has {shared} of the {expected.total()} expected words, and {given.total() - shared} others."
        return Score(value=2 * shared / (given.total() + expected.total()), reason=reason)
