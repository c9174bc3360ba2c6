"""Collects the replies that pass the scorer in a search, so that they can become examples."""

from collections.abc import Iterable

from agent_self_improvement.contracts.artifacts import Blueprint
from agent_self_improvement.contracts.cases import Case
from agent_self_improvement.contracts.components.prompts import PromptValidator
from agent_self_improvement.contracts.evaluation import CaseResult
from agent_self_improvement.contracts.ids import CaseId
from agent_self_improvement.optimize.training_data import TrainingData, is_safe, showable

LONGEST_REPLY = 2000
"""In characters. A longer one would crowd the other examples out."""


class Replies:
    def __init__(self, data: TrainingData, validator: PromptValidator) -> None:
        self.tried: dict[CaseId, CaseResult] = {}
        """The latest reply that a proposer wrote for each case."""
        # A reply to an end user is never shown to anyone else.
        own = (case for case in data.sound if case.is_the_operators and not case.is_open)
        self._cases = {case.id: case for case in own if not case.is_conversation}
        self._with_a_reply = data.with_a_reply
        self._validator = validator

    def passing(self, blueprint: Blueprint, results: Iterable[CaseResult]) -> dict[CaseId, tuple[Case, str]]:
        """A later result replaces an earlier one. Those that the version already shows come first."""
        texts = {case.id: blueprint.working_for(case) for case in blueprint.examples}
        passed = filter(is_an_example, (*self.tried.values(), *results))
        texts |= {it.evaluation.case_id: it.evaluation.output.strip() for it in passed}
        answered = [
            case.model_copy(update={"expected": text}) for case in self._cases.values() if (text := texts.get(case.id))
        ]
        shown = showable(answered, self._validator, with_end_users=False)
        return {case.id: (self._cases[case.id], case.expected_text) for case in shown}

    def unanswered(self, passing: Iterable[CaseId]) -> list[Case]:
        done = {*self._with_a_reply, *self.tried, *passing}
        return [
            case for _, case in sorted(self._cases.items()) if case.id not in done and is_safe(case, self._validator)
        ]


def is_an_example(result: CaseResult) -> bool:
    """Text alone would teach the agent to skip the tool calls that led to it, so such runs are left out."""
    evaluation = result.evaluation
    return evaluation.passed and not evaluation.calls and len(evaluation.output) <= LONGEST_REPLY
