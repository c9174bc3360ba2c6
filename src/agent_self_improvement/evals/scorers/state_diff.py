"""Says in a few words how two states differ."""

import json
from collections.abc import Iterator
from itertools import islice

from agent_self_improvement.text.formatting import shorten

LONGEST_VALUE = 120
_ABSENT = object()


def described_differences(first: object, second: object, form: str, most: int) -> str:
    """`form` has places for the `path` and for the `first` and `second` values. Empty if the states are equal."""
    found = _differences(first, second, "")
    shown = [
        form.format(path=path or "the whole", first=_written(one), second=_written(other))
        for path, one, other in islice(found, most)
    ]
    return "; ".join([*shown, *([f"and {rest:,} more"] if (rest := sum(1 for _ in found)) else [])])


def _differences(first: object, second: object, path: str) -> Iterator[tuple[str, object, object]]:
    if first == second:
        return
    if isinstance(first, dict) and isinstance(second, dict):
        for key in first | second:
            yield from _differences(first.get(key, _ABSENT), second.get(key, _ABSENT), f"{path}.{key}" if path else key)
    elif isinstance(first, list) and isinstance(second, list):
        for at in range(max(len(first), len(second))):
            one, other = (items[at] if at < len(items) else _ABSENT for items in (first, second))
            yield from _differences(one, other, f"{path}[{at}]")
    else:
        yield path, first, second


def _written(value: object) -> str:
    return "absent" if value is _ABSENT else shorten(json.dumps(value, ensure_ascii=False), LONGEST_VALUE)
