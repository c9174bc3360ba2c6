"""How well some runs went, as one number. It ranks what to reuse, and never approves anything."""

from collections.abc import Sequence
from statistics import fmean

from pydantic import Field

from agent_self_improvement.contracts.persistence import UnitOfWork
from agent_self_improvement.contracts.records import Record
from agent_self_improvement.contracts.runs import Run

SUCCESS, AUTONOMY, RATING, REUSE = 0.3, 0.2, 0.3, 0.2
WEIGHTS = {"success": SUCCESS, "autonomy": AUTONOMY, "rating": RATING, "reuse": REUSE}
RUNS_FOR_HALF_REUSE = 5


class TrackRecord(Record):
    completed: int = 0
    failed: int = 0
    needed_a_person: int = 0
    rating: float | None = None
    score: float = (SUCCESS + AUTONOMY + RATING) / 2
    signals: dict[str, float] = Field({}, exclude=True)
    """What the score blends, each from 0 to 1."""


def track_record(uow: UnitOfWork, runs: Sequence[Run]) -> TrackRecord:
    """A child has the ratings of the run that it served, unless it has its own."""
    ended = [run for run in runs if run.status in ("completed", "failed")]
    completed, asked = (
        sum(run.status == "completed" for run in ended),
        uow.questions.runs_that_asked([r.id for r in ended]),
    )
    given = (uow.runs.feedback(run.id) or (uow.runs.feedback(run.root) if run.root else []) for run in ended)
    rated = ([each.rating for each in feedback if each.rating is not None] for feedback in given)
    ratings = [fmean(each) for each in rated if each]
    unaided = completed - len(asked & {run.id for run in ended if run.status == "completed"})
    signals = {
        "success": _rate(completed, len(ended)),
        "autonomy": _rate(unaided, len(ended)),
        "rating": _rate(sum(ratings), len(ratings)),
        "reuse": completed / (completed + RUNS_FOR_HALF_REUSE),
    }
    score = sum(WEIGHTS[name] * value for name, value in signals.items())
    return TrackRecord(
        completed=completed,
        failed=len(ended) - completed,
        needed_a_person=len(asked),
        rating=round(fmean(ratings), 2) if ratings else None,
        score=round(score, 2),
        signals={name: round(value, 2) for name, value in signals.items()},
    )


def _rate(good: float, total: int) -> float:
    """Starts at a half, so that one lucky run does not outrank a long good record."""
    return (good + 1) / (total + 2)
