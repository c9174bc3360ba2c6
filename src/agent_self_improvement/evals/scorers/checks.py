"""Holds a reply to a case's own checks, whichever scorer is in use. It must pass them all."""

import csv
from collections.abc import Callable
from operator import contains
from typing import get_args

from agent_self_improvement.contracts.cases import Case, CaseContent, Check
from agent_self_improvement.contracts.evaluation import Score, Scorer, ScoringContext, Surroundings
from agent_self_improvement.contracts.runs import Run
from agent_self_improvement.contracts.stored.insights import Signal
from agent_self_improvement.evals import signals
from agent_self_improvement.evals.judging import faults
from agent_self_improvement.evals.scorers.judge import Judge
from agent_self_improvement.evals.scorers.similar import Similar
from agent_self_improvement.evals.scorers.spelling import caseless, holds, plain
from agent_self_improvement.evals.scorers.text import matches, pattern_fault, same
from agent_self_improvement.text.json_in_text import pieces, strict_json

SIMILAR_ENOUGH = 0.8
SET = "assert-set"
JUDGED = ("llm-rubric", "fault")


def _items(value: str) -> list[str]:
    items = next(csv.reader([" ".join(value.splitlines())], skipinitialspace=True), [])
    return [item.strip() for item in items if item.strip()]


def _is_json(reply: str) -> bool:
    try:
        strict_json(reply)
    except ValueError:
        return False
    return True


def _has_json(reply: str) -> bool:
    return _is_json(reply) or any(it.value is not None and not it.may_be_a_footnote for it in pieces(reply))


_ON_TEXT: dict[str, Callable[[str, str], bool]] = {
    "equals": lambda reply, value: same(plain(reply).strip(), plain(value).strip()),
    "starts-with": lambda reply, value: holds(f"\x02{reply}", f"\x02{value}"),
    "regex": lambda reply, value: matches(value, reply),
    "is-json": lambda reply, value: _is_json(reply),
    "contains-json": lambda reply, value: _has_json(reply),
}
_CONTAINS = tuple(f"{case}contains{how_many}" for case in ("", "i") for how_many in ("", "-any", "-all"))
SIGNALS = get_args(Signal)
TYPES = (*_CONTAINS, *_ON_TEXT, "similar", "llm-rubric", "fault", *SIGNALS)


def can_run(check: Check) -> bool:
    kind = check.type.removeprefix("not-")
    if check.type == SET:
        return sum(member.weight for member in check.members) > 0 and all(map(can_run, check.members))
    if kind == "regex" and pattern_fault(check.value):
        return False
    has_a_schema = kind.endswith("-json") and check.value
    return kind in TYPES and not has_a_schema and not check.value.startswith(("file://", "package:"))


class WithChecks(Scorer):
    def __init__(self, scorer: Scorer, code_fingerprint: str = "") -> None:
        self._scorer, self.expects_answer = scorer, scorer.expects_answer
        self._code_fingerprint = code_fingerprint

    def objection(self, case: CaseContent) -> str | None:
        for check in case.checks:
            if not can_run(check):
                return f"its check {check.type!r} cannot be run"
        return None if _has_only_checks(case) else self._scorer.objection(case)

    def fingerprint(self, case: Case, context: Surroundings) -> object:
        own = None if _has_only_checks(case) else self._scorer.fingerprint(case, context)
        if self._code_fingerprint:
            own = own, self._code_fingerprint
        return (own, context.settings.judge_model or context.settings.model) if case.checks else own

    async def score(self, case: Case, run: Run, context: ScoringContext) -> Score:
        for check in sorted(case.checks, key=lambda check: check.type.endswith(JUDGED)):  # The free ones first.
            if not await _passes(check, case, run, context):
                return Score(value=0, reason=f"It fails the check {check}")
        return Score(value=1) if _has_only_checks(case) else await self._scorer.score(case, run, context)


def _has_only_checks(case: CaseContent) -> bool:
    return bool(case.checks) and (case.expected, case.expected_calls, case.rubric) == (None, None, None)


async def _passes(check: Check, case: Case, run: Run, context: ScoringContext) -> bool:
    if check.type == SET:
        passed = [member.weight for member in check.members if await _passes(member, case, run, context)]
        return sum(passed) / sum(member.weight for member in check.members) >= (check.threshold or 0) - 1e-9
    return await _holds(check, case, run, context) != check.type.startswith("not-")


def _contains(check: Check, reply: str) -> bool:
    """What is forbidden is found even inside a longer number, as the start of a card's would be."""
    kind = check.type.removeprefix("not-")
    form, has = caseless if kind.startswith("i") else plain, holds if kind == check.type else contains
    found = (has(form(reply), form(item)) for item in (_items(check.value) if "-" in kind else [check.value]))
    return any(found) if kind.endswith("-any") else all(found)


async def _holds(check: Check, case: Case, run: Run, context: ScoringContext) -> bool:
    kind = check.type.removeprefix("not-")
    if kind == "similar":
        score = await Similar().score(case.model_copy(update={"expected": check.value}), run, context)
        return score.value >= (SIMILAR_ENOUGH if check.threshold is None else check.threshold)
    if kind in SIGNALS:
        return signals.shows(run, kind, check.value)
    if kind == "fault":
        in_context = run.model_copy(update={"history": case.history})
        return any(await faults.detect([in_context], [check.value], context.ask_judge))
    if kind == "llm-rubric":
        graded = case.model_copy(update={"rubric": check.value, "expected": None, "alternatives": ()})
        return bool((await Judge().score(graded, run, context)).value)
    return _contains(check, run.output) if kind in _CONTAINS else _ON_TEXT[kind](run.output, check.value)
