"""Sorts, filters and totals the scores. It holds no text, so 20,000 rows are cheap to keep in memory."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal, get_args

from agent_self_improvement.contracts.evaluation import TOLERANCE
from agent_self_improvement.contracts.ids import CaseId
from agent_self_improvement.contracts.records import Record
from agent_self_improvement.contracts.stored.queries import CaseOutline
from agent_self_improvement.contracts.stored.scorings import CaseScore
from agent_self_improvement.experiments.statistics import fixed_sample_interval

CaseOutcome = Literal["broken", "fixed", "wrong", "error", "unscored", "right"]
"""In the order in which they are listed. Only a comparison has the first two."""
MOST_TAGS = 100


@dataclass(frozen=True, slots=True)
class Row:
    case: CaseOutline
    outcome: CaseOutcome
    result: CaseScore | None
    baseline: CaseScore | None


class Totals(Record):
    cases: int
    """Those with a score. In a comparison, those with a score under both versions."""
    score: float | None
    baseline_score: float | None
    outcomes: dict[CaseOutcome, int]
    wrong: int
    """How many the version gets wrong, whatever the baseline did."""


class Interval(Record):
    low: float
    high: float


def rows_of(
    cases: Sequence[CaseOutline], scores: Mapping[CaseId, CaseScore], baseline: Mapping[CaseId, CaseScore] | None
) -> list[Row]:
    def current(case: CaseOutline, among: Mapping[CaseId, CaseScore]) -> CaseScore | None:
        return found if (found := among.get(case.id)) and found.stamp == case.stamp else None

    rows = []
    for case in cases:
        new, old = current(case, scores), current(case, baseline or {})
        rows.append(Row(case, _outcome(new, new if baseline is None else old), new, old))
    order = get_args(CaseOutcome)
    return sorted(rows, key=lambda row: (order.index(row.outcome), _score(row.result) or 0))


def _outcome(new: CaseScore | None, old: CaseScore | None) -> CaseOutcome:
    if new is None or old is None:
        return "unscored"
    if new.score is None or old.score is None:
        return "error"
    if abs(new.score - old.score) > TOLERANCE:
        return "fixed" if new.score > old.score else "broken"
    return "wrong" if new.score < 1 - TOLERANCE else "right"


def _score(result: CaseScore | None) -> float | None:
    return result.score if result else None


def is_wrong(row: Row) -> bool:
    return (score := _score(row.result)) is not None and score < 1 - TOLERANCE


def _scores(rows: Sequence[Row]) -> tuple[list[float], list[float]]:
    """The version's and the baseline's, on the same cases. The second is empty unless it is a comparison."""
    counted = [row for row in rows if row.outcome not in ("error", "unscored")]
    return [_score(row.result) or 0 for row in counted], [row.baseline.score or 0 for row in counted if row.baseline]


def totals(rows: Sequence[Row]) -> Totals:
    new, old = _scores(rows)
    return Totals(
        cases=len(new),
        score=fmean(new) if new else None,
        baseline_score=fmean(old) if old else None,
        outcomes=Counter(row.outcome for row in rows),
        wrong=sum(map(is_wrong, rows)),
    )


def interval(rows: Sequence[Row]) -> Interval | None:
    new, old = _scores(rows)
    if not old:
        return None
    low, high = fixed_sample_interval([after - before for after, before in zip(new, old, strict=True)])
    return Interval(low=low, high=high)


def by_tag(rows: Sequence[Row]) -> dict[str, Totals]:
    """The commonest tags."""
    tagged = defaultdict(list)
    for row in rows:
        for tag in row.case.tags:
            tagged[tag].append(row)
    return {tag: totals(tagged[tag]) for tag in sorted(tagged, key=lambda tag: (-len(tagged[tag]), tag))[:MOST_TAGS]}
