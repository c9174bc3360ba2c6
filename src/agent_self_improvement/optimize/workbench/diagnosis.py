"""Says why an answer failed, from the answer and its case alone. It calls no model."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence

from agent_self_improvement.contracts.evaluation import CaseResult
from agent_self_improvement.contracts.stored.search import Cause, Diagnosis
from agent_self_improvement.evals.evaluator import CUT_SHORT
from agent_self_improvement.text.json_in_text import find_json
from agent_self_improvement.text.words import has_phrase, pick

_NUMBER = re.compile(r"-?\d[\d,]*(?:\.\d+)?")


def diagnose(results: Sequence[CaseResult], cause_of: Callable[[CaseResult], Cause]) -> Diagnosis:
    causes = Counter(cause_of(result) for result in results if result.evaluation.missed)
    return Diagnosis(cases=sum(not result.evaluation.error for result in results), causes=dict(causes.most_common()))


def cause_of(result: CaseResult, labels: Collection[str], *, expects_a_reply: bool = True) -> Cause:
    """A reply can be held against the expected answer only if that is itself a reply that would pass."""
    case, evaluation = result.case, result.evaluation
    if evaluation.reason.endswith(CUT_SHORT) and not (labels and evaluation.output.strip()):
        return "cut short"  # More words than any label has are rambling, which more room would not fix.
    if not expects_a_reply:
        return "other"
    if case.expected_calls is not None:
        if Counter(call.name for call in case.expected_calls) != Counter(call.name for call in evaluation.calls):
            return "wrong tool"
        if case.expected_calls:
            return "wrong arguments"
    if labels:
        return "confused classes" if pick(evaluation.output, labels) else "format"
    if (expected := case.expected_json) is not None:
        given = find_json(evaluation.output, "{" if isinstance(expected, dict) else "[")
        has_the_fields = not isinstance(expected, dict) or (isinstance(given, dict) and expected.keys() <= given.keys())
        return "missing knowledge" if given not in (None, expected) and has_the_fields else "format"
    return _cause_in_text(case.input, case.expected_text.strip(), evaluation.output)


def _cause_in_text(question: str, expected: str, reply: str) -> Cause:
    if _NUMBER.fullmatch(expected) and len(_NUMBER.findall(question)) > 1:
        return "format" if _NUMBER.findall(reply)[-1:] == [expected] else "arithmetic"
    return "format" if has_phrase(reply, expected) else "missing knowledge"
