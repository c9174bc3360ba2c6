"""Which cases may be shown in anyone's prompt, and in what form."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from pydantic_core import from_json

from agent_self_improvement.contracts.cases import Case
from agent_self_improvement.text.identities import addresses_in, likely_names_in, names_greeted_in, names_in
from agent_self_improvement.text.personal import REDACTED, without_personal_details

SHOWN_FIELDS = {"input", "expected", "expected_calls", "variables", "history", "recordings", "brief"}
SHORTEST_PERSONAL_NUMBER = 10**6

_NAME_FIELD = re.compile(r"(?i)(?:full|first|last|given|family|sur|customer|client|patient|sender)[ _-]?name")
_MAY_BE_A_NAME_FIELD = re.compile(r"(?i)name|customer|client|patient|sender|user|person|contact")

MOST_STAMPS_KEPT = 100_000
_CLEAN_STAMPS: set[str] = set()
"""Of cases in which nothing personal was found. Every candidate in a search brings the same examples again."""


def for_everyone(cases: Iterable[Case], *, with_end_users: bool) -> list[Case]:
    """A case with an image is left out, as an image cannot be redacted."""
    allowed = (case for case in cases if not case.is_personal and (with_end_users or not case.is_an_end_users))
    return [_redacted(case) for case in allowed if not case.every_image]


def _redacted(case: Case) -> Case:
    """Removes personal details. A value that the redacted input keeps, such as an order id, is kept everywhere."""
    if case.stamp in _CLEAN_STAMPS:
        return case
    shown = case.model_dump(include=SHOWN_FIELDS, exclude_defaults=True)
    cleaned = _cleaned(shown, "", without_personal_details(case.input), _identities(case))
    if cleaned == shown:
        if len(_CLEAN_STAMPS) >= MOST_STAMPS_KEPT:
            _CLEAN_STAMPS.clear()
        _CLEAN_STAMPS.add(case.stamp)
        return case
    return Case.model_validate({**dict(case), **cleaned, "stored_stamp": case.ref.stamp})


def _identities(case: Case) -> re.Pattern[str] | None:
    """Matches the names and addresses that the case holds. One that only its answer gives is the agent's own."""
    turns = (*case.history, *(case.brief.since if case.brief else ()))
    results = [*(each.result for each in case.recordings), *(_parsed(it.text) for it in turns if it.role == "tool")]
    given = [*_fields([case.variables, results, [call.arguments for turn in turns for call in turn.calls]])]
    wanted = [*_fields([case.expected_json or case.expected, [call.arguments for call in case.expected_calls or ()]])]
    said = "\n".join([*(turn.text for turn in turns), *(f"{key}: {it}" for key, it in given), case.input])
    replies = "\n".join([*(turn.text for turn in turns if turn.role == "assistant"), case.expected_text])
    # A guess must not take a label or a product out of the answer.
    names = likely_names_in(said) - {it for key, it in wanted if not _MAY_BE_A_NAME_FIELD.fullmatch(key)}
    names |= {name for name in names_in(said) if " " in name or name != case.expected_text}  # As in "I am German".
    names |= names_greeted_in(replies)
    names |= {it for key, it in (*given, *wanted) if _NAME_FIELD.fullmatch(key)}
    parts = {part for name in names for part in (name, *filter(str.istitle, name.split())) if len(part.strip()) > 1}
    either = "|".join(map(re.escape, sorted(parts | addresses_in(said), key=lambda each: (-len(each), each))))
    return re.compile(rf"(?<!\w)(?:{either})(?: (?:{either}))*(?!\w)") if either else None


def _parsed(text: str) -> Any:
    try:
        return from_json(text)
    except ValueError:
        return text


def _fields(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield key, value
    elif isinstance(value, dict | list):
        for name, each in value.items() if isinstance(value, dict) else ((key, each) for each in value):
            yield from _fields(each, name)


def _cleaned(value: Any, key: str, keep: str, identities: re.Pattern[str] | None) -> Any:
    if isinstance(value, dict):
        return {name: _cleaned(each, name, keep, identities) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_cleaned(each, key, keep, identities) for each in value)
    if isinstance(value, int) and value >= SHORTEST_PERSONAL_NUMBER:
        return value if _cleaned(str(value), key, keep, identities) == str(value) else REDACTED
    if not isinstance(value, str) or key == "role":
        return value
    # A field's name says what its value is, as in `order_id` or `phone`.
    label = re.sub(r"[^A-Za-z]", "_", key)
    text = without_personal_details(f"{label}: {value}", keep).partition(": ")[2]
    return identities.sub(REDACTED, text) if identities else text
