"""Compares the last number in the reply with the expected one."""

from fractions import Fraction

from agent_self_improvement.contracts.cases import Case, CaseContent
from agent_self_improvement.contracts.evaluation import Score, Scorer, ScoringContext
from agent_self_improvement.contracts.runs import Run
from agent_self_improvement.evals.scorers.numerals import final_number, only_number
from agent_self_improvement.text.formatting import shorten

RELATIVE_ERROR, ABSOLUTE_ERROR = Fraction(1, 10**12), Fraction(1, 10**9)
"""What floating point leaves, as in 0.30000000000000004. A difference must be within both."""


class Number(Scorer):
    def objection(self, case: CaseContent) -> str | None:
        if case.expected is not None and only_number(case.expected_text) is None:
            return "its expected answer is not a number, such as 1234.5 or 3/8"
        return super().objection(case)

    async def score(self, case: Case, run: Run, context: ScoringContext) -> Score:
        if (last := final_number(run.output)) is None:
            return Score(value=0, reason="The reply holds no number.")
        (written, given), expected = last, only_number(case.expected_text)
        if given is None or expected is None:
            return Score(value=0, reason="The reply ends in a formula, and not in a plain number.")
        if abs(given - expected) <= min(abs(expected) * RELATIVE_ERROR, ABSOLUTE_ERROR):
            return Score(value=1)
        return Score(value=0, reason=f"The last number in the reply is {shorten(written, 60)}.")
