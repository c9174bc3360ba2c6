"""What the cases' answers have in common."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence

from agent_self_improvement.contracts.cases import Case
from agent_self_improvement.text.personal import REDACTED

FEWEST_CASES, LONGEST_LABEL = 20, 80
MOST_UNSEEN_LABELS = 0.1
MOST_NUMBERS = 10
"""More numbers than this are the results of a calculation, however often they repeat."""
MOST_UNSEEN_VALUES, MOST_VALUES = 0.02, 30
SURE = 0.8
"""The least confidence at which a classifier is proposed to answer by itself."""


def unseen_share(values: Iterable[Hashable]) -> float:
    """The share that occur only once, which estimates how often the next will be a new one (Good-Turing)."""
    counts = Counter(values)
    return [*counts.values()].count(1) / counts.total()


def labels_of(cases: Sequence[Case]) -> list[str]:
    """The closed set that the answers come from, or nothing if they do not."""
    if len(cases) < FEWEST_CASES or any(c.is_open or c.expected_calls or c.expected_json is not None for c in cases):
        return []
    answers = [case.expected_text for case in cases]
    labels = sorted(set(answers))
    numbers = sum(not any(map(str.isalpha, label)) for label in labels)
    is_closed = numbers <= MOST_NUMBERS and unseen_share(answers) <= MOST_UNSEEN_LABELS
    is_closed = is_closed and not any(REDACTED in label for label in labels)
    return labels if is_closed and len(labels) > 1 and max(map(len, labels)) <= LONGEST_LABEL else []


def rest_on_input(cases: Sequence[Case]) -> bool:
    return not any(case.history or case.variables or case.context for case in cases)


def known_values(values: Sequence[object]) -> list[str]:
    """The few texts that a field or an argument always takes, or nothing. One value alone may be chance."""
    texts = [value for value in values if isinstance(value, str) and len(value) <= LONGEST_LABEL]
    if len(texts) < max(len(values), FEWEST_CASES) or unseen_share(texts) > MOST_UNSEEN_VALUES:
        return []
    known = sorted({text for text in texts if REDACTED not in text})
    return known if 1 < len(known) <= MOST_VALUES else []
