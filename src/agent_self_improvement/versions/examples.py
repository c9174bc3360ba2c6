"""Which cases may be shown in anyone's prompt, and in what form."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from agent_self_improvement.contracts.cases import Case
from agent_self_improvement.contracts.personal import names_in, without_personal_details
from agent_self_improvement.contracts.text import REDACTED

SHOWN_FIELDS = {"input", "expected", "expected_calls", "variables", "history", "recordings", "brief"}
SHORTEST_PERSONAL_NUMBER = 10**6


def for_everyone(cases: Iterable[Case], *, with_end_users: bool) -> list[Case]:
    return [_redacted(case) for case in cases if not case.is_personal and (with_end_users or not case.is_an_end_users)]


def _redacted(case: Case) -> Case:
    """What the input shows to be an order id, say, stays in the answer too."""
    names = sorted(names_in("\n".join([*(turn.text for turn in case.history), case.input])))
    shown = case.model_dump(include=SHOWN_FIELDS, exclude_defaults=True)
    cleaned = _cleaned(shown, "", without_personal_details(case.input), names)
    if cleaned == shown:
        return case
    return Case.model_validate({**dict(case), **cleaned, "stored_stamp": case.ref.stamp})


def _cleaned(value: Any, key: str, keep: str, names: Sequence[str]) -> Any:
    if isinstance(value, dict):
        return {name: _cleaned(each, name, keep, names) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_cleaned(each, key, keep, names) for each in value)
    if isinstance(value, int) and value >= SHORTEST_PERSONAL_NUMBER:
        return value if _cleaned(str(value), key, keep, names) == str(value) else REDACTED
    if not isinstance(value, str):
        return value
    # A field's name says what its value is, as in `order_id` or `phone`.
    label = re.sub(r"[^A-Za-z]", "_", key)
    text = without_personal_details(f"{label}: {value}", keep).partition(": ")[2]
    either = "|".join(map(re.escape, names))
    return re.sub(rf"\b(?:{either})(?: (?:{either}))*\b", REDACTED, text) if names else text
