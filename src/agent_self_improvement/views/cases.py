from pydantic import JsonValue

from agent_self_improvement.cases.collection import Withdrawal
from agent_self_improvement.contracts.artifacts import Blueprint, Rule
from agent_self_improvement.contracts.cases import Case, Check, Recording, Split, TrafficLabel
from agent_self_improvement.contracts.images import Image
from agent_self_improvement.contracts.overrides import RequestOverrides
from agent_self_improvement.text.formatting import as_text
from agent_self_improvement.views.base import View


class CaseView(View):
    id: str
    input: str
    images: tuple[Image, ...]
    follow_ups: tuple[str, ...]
    scenario: str
    expected: JsonValue
    """The expected answer, or the expected calls for a case that has no answer."""
    wanted: str
    """All that the case expects, as text to read."""
    editable: str
    """`expected`, as the text that an edit starts from."""
    alternatives: tuple[str, ...]
    expected_calls: JsonValue
    must_say: tuple[str, ...]
    must_call: tuple[str, ...]
    must_not_call: tuple[str, ...]
    call_order: tuple[tuple[str, ...], ...]
    checks: tuple[Check, ...]
    rubric: str | None
    variables: dict[str, JsonValue]
    history: tuple[dict[str, str], ...]
    tool_results: tuple[Recording, ...]
    brief: RequestOverrides | None
    conversation: str | None
    split: Split | None
    tags: tuple[str, ...]
    golden: bool
    label: TrafficLabel | None
    """Where a case that was made from a run came from."""

    @classmethod
    def of(cls, case: Case) -> "CaseView":
        calls: JsonValue = None
        if case.expected_calls is not None:
            calls = [call.model_dump(include={"name", "arguments"}) for call in case.expected_calls]
        return cls.copy_from(
            case,
            expected=calls if case.expected is None else case.expected,
            editable=as_text(calls) if calls and case.expected is None else case.expected_text,
            expected_calls=calls,
            history=[{"role": turn.role, "content": turn.text} for turn in case.history],
            tool_results=case.recordings,
        )


class ChangedCase(CaseView):
    """A case that was edited or removed, and what was withdrawn with it."""

    was_example: bool
    withdrawn_rules: tuple[str, ...]

    @classmethod
    def of_withdrawal(cls, withdrawal: Withdrawal) -> "ChangedCase":
        return cls.copy_from(
            CaseView.of(withdrawal.case), was_example=withdrawal.was_example, withdrawn_rules=withdrawal.rules
        )


class CaseDetail(CaseView):
    is_example: bool
    """The active version may show it to the model."""
    rules: tuple[str, ...]
    """The text of the active version's rules that were drawn from it."""

    @classmethod
    def of_stake(cls, stake: Withdrawal, active: Blueprint) -> "CaseDetail":
        rules = [rule.text for name, rule in active.named(Rule).items() if name in stake.rules]
        return cls.copy_from(CaseView.of(stake.case), is_example=stake.was_example, rules=rules)
