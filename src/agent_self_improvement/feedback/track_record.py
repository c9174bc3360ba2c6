"""Scores a set of runs with one number. The score ranks what to reuse, and never approves a change."""

from collections.abc import Sequence

from pydantic import Field

from agent_self_improvement.contracts.components.persistence import UnitOfWork
from agent_self_improvement.contracts.records import Record
from agent_self_improvement.contracts.runs import Feedback, Run
from agent_self_improvement.feedback.opinions import Vote, capped, latest_outcome, latest_ratings, mean, rating_votes

WEIGHTS = {"success": 0.3, "autonomy": 0.2, "rating": 0.3, "reuse": 0.2}
RUNS_FOR_HALF_REUSE = 5


class TrackRecord(Record):
    completed: int = 0
    failed: int = 0
    needed_a_person: int = 0
    success: float | None = None
    """The share of runs that succeeded: by their latest feedback, or else by whether they completed."""
    rating: float | None = None
    score: float = (WEIGHTS["success"] + WEIGHTS["autonomy"] + WEIGHTS["rating"]) / 2
    signals: dict[str, float] = Field({}, exclude=True)
    """What the score blends, each from 0 to 1."""


def track_record(uow: UnitOfWork, runs: Sequence[Run]) -> TrackRecord:
    """Scores the runs. A child run without feedback of its own inherits that of its root run."""
    ended = [run for run in runs if run.status in ("completed", "failed")]
    completed = {run.id for run in ended if run.status == "completed"}
    asked = uow.questions.existing("run_id", [run.id for run in ended])
    votes, words = list[Vote](), list[Feedback | None]()
    said = uow.runs.feedback_by_run({each for run in ended for each in (run.id, run.root) if each})
    for run in ended:
        own, roots = said[run.id], said[run.root] if run.root else []
        votes += rating_votes(latest_ratings(run, own) or latest_ratings(run, roots))
        words.append(latest_outcome(own) or latest_outcome(roots))
    ratings, successes = capped(votes), capped(_success_votes(ended, words))
    signals = {
        "success": _weighed_rate(successes),
        "autonomy": _rate(len(completed - asked), len(ended)),
        "rating": _weighed_rate(ratings),
        "reuse": len(completed) / (len(completed) + RUNS_FOR_HALF_REUSE),
    }
    score = sum(WEIGHTS[name] * value for name, value in signals.items())
    return TrackRecord(
        completed=len(completed),
        failed=len(ended) - len(completed),
        needed_a_person=len(asked),
        success=mean(successes) if successes else None,
        rating=round(mean(ratings), 2) if ratings else None,
        score=round(score, 2),
        signals={name: round(value, 2) for name, value in signals.items()},
    )


def _success_votes(runs: Sequence[Run], words: Sequence[Feedback | None]) -> list[Vote]:
    """Caps all of a user's runs together. Capping only those that they gave feedback on would hide complaints."""
    speakers = {word.user for word in words if word}
    return [
        Vote(run.user if run.user in speakers else None, bool(word.succeeded) if word else run.status == "completed")
        for run, word in zip(runs, words, strict=True)
    ]


def _weighed_rate(votes: Sequence[Vote]) -> float:
    return _rate(sum(vote.value * vote.weight for vote in votes), sum(vote.weight for vote in votes))


def _rate(good: float, total: float) -> float:
    """Returns a rate smoothed towards a half, so that one lucky run does not outrank a long good record."""
    return (good + 1) / (total + 2)
