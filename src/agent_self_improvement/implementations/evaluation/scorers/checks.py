"""Holds a reply to a case's own checks, whichever scorer is in use. It must pass them all."""

import csv
import json
import re
from collections.abc import Callable

from agent_self_improvement.contracts.cases import Case, CaseContent, Check
from agent_self_improvement.contracts.evaluation import Score, Scorer, ScoringContext, Surroundings
from agent_self_improvement.contracts.runs import Run
from agent_self_improvement.contracts.text import find_json
from agent_self_improvement.implementations.evaluation.scorers.judge import Judge
from agent_self_improvement.implementations.evaluation.scorers.similar import Similar

SIMILAR_ENOUGH = 0.8


def _items(value: str) -> list[str]:
    items = next(csv.reader([" ".join(value.splitlines())], skipinitialspace=True), [])
    return [item.strip() for item in items if item.strip()]


def _is_json(reply: str) -> bool:
    try:
        json.loads(reply)
    except (ValueError, RecursionError):
        return False
    return True


_ON_TEXT: dict[str, Callable[[str, str], bool]] = {
    "equals": lambda reply, value: reply.strip() == value,
    "contains": lambda reply, value: value in reply,
    "icontains": lambda reply, value: value.casefold() in reply.casefold(),
    "contains-any": lambda reply, value: any(item in reply for item in _items(value)),
    "contains-all": lambda reply, value: all(item in reply for item in _items(value)),
    "icontains-any": lambda reply, value: any(item in reply.casefold() for item in _items(value.casefold())),
    "icontains-all": lambda reply, value: all(item in reply.casefold() for item in _items(value.casefold())),
    "starts-with": lambda reply, value: reply.startswith(value),
    "regex": lambda reply, value: re.search(value, reply) is not None,
    "is-json": lambda reply, value: _is_json(reply),
    "contains-json": lambda reply, value: any(find_json(reply, opening) is not None for opening in "{["),
}
TYPES = (*_ON_TEXT, "similar", "llm-rubric")


def can_run(check: Check) -> bool:
    kind = check.type.removeprefix("not-")
    if kind == "regex":
        try:
            re.compile(check.value)
        except (re.error, OverflowError, RecursionError):
            return False
    has_a_schema = kind.endswith("-json") and check.value
    return kind in TYPES and not has_a_schema and not check.value.startswith(("file://", "package:"))


class WithChecks(Scorer):
    def __init__(self, scorer: Scorer) -> None:
        self._scorer, self.expects_answer = scorer, scorer.expects_answer

    def objection(self, case: CaseContent) -> str | None:
        for check in case.checks:
            if not can_run(check):
                return f"its check {check.type!r} cannot be run"
        return None if _has_only_checks(case) else self._scorer.objection(case)

    def fingerprint(self, case: Case, context: Surroundings) -> object:
        own = None if _has_only_checks(case) else self._scorer.fingerprint(case, context)
        return (own, context.settings.judge_model or context.settings.model) if case.checks else own

    async def score(self, case: Case, run: Run, context: ScoringContext) -> Score:
        for check in sorted(case.checks, key=lambda check: check.type.endswith("llm-rubric")):  # The free ones first.
            if await _holds(check, case, run, context) == check.type.startswith("not-"):
                return Score(value=0, reason=f"It fails the check {check}")
        return Score(value=1) if _has_only_checks(case) else await self._scorer.score(case, run, context)


def _has_only_checks(case: CaseContent) -> bool:
    return bool(case.checks) and (case.expected, case.expected_calls, case.rubric) == (None, None, None)


async def _holds(check: Check, case: Case, run: Run, context: ScoringContext) -> bool:
    kind = check.type.removeprefix("not-")
    if kind == "similar":
        score = await Similar().score(case.model_copy(update={"expected": check.value}), run, context)
        return score.value >= (SIMILAR_ENOUGH if check.threshold is None else check.threshold)
    if kind == "llm-rubric":
        return bool(
            (await Judge().score(case.model_copy(update={"rubric": check.value, "expected": None}), run, context)).value
        )
    return _ON_TEXT[kind](run.output, check.value)
