"""Compares the last number in the reply with the expected one."""

import math
import re

from agent_self_improvement.contracts.cases import Case, CaseContent
from agent_self_improvement.contracts.evaluation import Score, Scorer, ScoringContext
from agent_self_improvement.contracts.runs import Run

# A minus right after a digit or a bracket is a subtraction or a range, not a sign.
_NUMBER = re.compile(
    r"(?P<minus>(?<![\w)])[-\u2212])?[$€£]?"
    r"(?P<digits>(?:(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?|(?<![\w.])\.\d+)(?:[eE][-+]?\d+)?)%?"
)


def _value(found: re.Match[str]) -> float:
    return float(found["digits"].replace(",", "")) * (-1 if found["minus"] else 1)


class Number(Scorer):
    def objection(self, case: CaseContent) -> str | None:
        if case.expected is not None and not _NUMBER.fullmatch(case.expected_text.strip()):
            return "its expected answer is not a number written as in 1234.5"
        return super().objection(case)

    async def score(self, case: Case, run: Run, context: ScoringContext) -> Score:
        (expected,) = map(_value, _NUMBER.finditer(case.expected_text))
        given = list(map(_value, _NUMBER.finditer(run.output)))
        if not given:
            return Score(value=0, reason="The reply holds no number.")
        if math.isclose(given[-1], expected, rel_tol=1e-12, abs_tol=1e-9):
            return Score(value=1)
        return Score(value=0, reason=f"The last number in the reply is {given[-1]:.12g}.")
