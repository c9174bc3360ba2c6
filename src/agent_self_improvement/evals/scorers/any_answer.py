"""Gives a reply its best score among a case's right answers."""

from typing import TypeVar

from agent_self_improvement.contracts.cases import Case, CaseContent
from agent_self_improvement.contracts.evaluation import Score, Scorer, ScoringContext
from agent_self_improvement.contracts.runs import Run
from agent_self_improvement.text.formatting import as_text
from agent_self_improvement.text.json_in_text import pieces

AnyCase = TypeVar("AnyCase", bound=CaseContent)

OF_TEXT = ("contains", "f1", "number", "similar")
"""To these a list can only be several right answers."""
ONE_ANSWER_AT_A_TIME = (*OF_TEXT, "exact", "regex", "json")


def listed_answers(case: CaseContent, scorer: str) -> list[str]:
    """The items of an expected list, if this scorer could take each for an answer."""
    items = case.expected if scorer == "regex" else case.expected_json
    if scorer == "json" or not isinstance(items, list) or not all(isinstance(it, str | int | float) for it in items):
        return []
    # To `exact`, [3, 1, 2] is a result. In a cell, [1] may be a footnote to look for.
    takes_numbers = scorer == "number" or (scorer != "exact" and isinstance(case.expected, list))
    if not (takes_numbers or any(isinstance(item, str) for item in items)):
        return []
    return [text for text in map(as_text, items) if text.strip()]


class AnyAnswer(Scorer):
    def __init__(self, scorer: Scorer, name: str) -> None:
        self._scorer, self._name, self.expects_answer = scorer, name, scorer.expects_answer

    def objection(self, case: CaseContent) -> str | None:
        objections = [self._scorer.objection(each) for each in self._one_by_one(case)]
        return objections[0] if all(objections) else None

    async def score(self, case: Case, run: Run, context: ScoringContext) -> Score:
        rivals = [each for each in self._one_by_one(case) if not self._scorer.objection(each)]
        if self._name in ("exact", "contains", "f1", "similar") and _is_a_list(run.output):
            # The reply may take the list for one answer.
            whole = [case.expected, *case.alternatives] if case.alternatives else case.expected
            rivals.append(case.model_copy(update={"expected": whole}))
        return max([await self._scorer.score(each, run, context) for each in rivals], key=lambda score: score.value)

    def _one_by_one(self, case: AnyCase) -> list[AnyCase]:
        answers = [case.expected_text, *case.alternatives] if case.alternatives else listed_answers(case, self._name)
        return [case.model_copy(update={"expected": answer}) for answer in answers] or [case]


def _is_a_list(reply: str) -> bool:
    return any(isinstance(piece.value, list) for piece in pieces(reply))
