"""Summarises runs by version and by day. These are descriptive figures, not a statistical test."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from statistics import median

from agent_self_improvement.contracts.budget import Usage, dollars
from agent_self_improvement.contracts.components.persistence import Store, UnitOfWork
from agent_self_improvement.contracts.records import Record
from agent_self_improvement.contracts.runs import Feedback, Run
from agent_self_improvement.feedback.opinions import capped, latest_ratings, mean, rating_votes
from agent_self_improvement.feedback.track_record import track_record
from agent_self_improvement.text.formatting import counted

RUNS_CONSIDERED = 5000
FEWEST_IMPORTED = 2000
"""Even a glance covers this many, or a file that was just imported would seem to have lost most of its runs."""
IMPORTED = "imported"
HALF_LIFE = timedelta(days=7)


class Trend(Record):
    name: str
    runs: int
    success: float
    rated: int
    rating: float | None
    tokens: float
    usd: float | None
    """The mean for one run, as is `tokens`."""
    seconds: float | None
    """The median over the runs that did not wait for a person."""
    score: float

    def __str__(self) -> str:
        rating = "none rated" if self.rating is None else f"rated {self.rating:.2f} on {self.rated:,}"
        cost = f"{self.tokens:,.0f} tokens" if self.usd is None else dollars(self.usd)
        failures = f"{1 - self.success:.0%} hit an error or were marked as failed"
        each = f" of {cost} each" if self.tokens or self.usd is not None else ""
        return f"{counted(self.runs, 'run')}{each}, {failures}, {rating}"


@dataclass(frozen=True)
class Trends:
    _store: Store

    def by_version(self, runs: int = RUNS_CONSIDERED) -> Sequence[Trend]:
        """Summarises success, ratings, cost and latency for each version.

        Args:
            runs: How many of the latest runs to include.
        """
        return self._grouped(_version_of, runs)

    def by_day(self, runs: int = RUNS_CONSIDERED) -> Sequence[Trend]:
        """Summarises success, ratings, cost and latency for each day.

        Args:
            runs: How many of the latest runs to include.
        """
        return self._grouped(lambda run: f"{run.started_at.astimezone():%Y-%m-%d}", runs)

    def _grouped(self, name_of: Callable[[Run], str], limit: int) -> list[Trend]:
        groups = defaultdict(list)
        with self._store.read() as uow:
            imported = uow.runs.latest_imported(max(limit, FEWEST_IMPORTED))
            # Each kind has its own window, so that a large import hides no version's runs.
            for run in sorted(
                (*imported, *_window(uow, limit)),
                key=lambda it: it.started_at,
            ):
                if run.parent is None and not run.is_reflection and run.status in ("completed", "failed"):
                    groups[name_of(run)].append(run)
            return [_trend(uow, name, runs) for name, runs in groups.items()]


def _version_of(run: Run) -> str:
    return IMPORTED if run.imported else "on trial" if run.version is None else str(run.version)


def _window(uow: UnitOfWork, limit: int) -> list[Run]:
    """Returns the latest runs, oldest first. If most are one end user's, older runs of other users are added."""
    latest = uow.runs.latest_served(limit)
    for user, count in Counter(run.user for run in latest).most_common(1):
        if user is not None and count > limit / 2:
            latest += uow.runs.latest_served(limit // 2, except_user=user)[len(latest) - count :]
    return latest[::-1]


def _trend(uow: UnitOfWork, name: str, runs: Sequence[Run]) -> Trend:
    record, usage = track_record(uow, runs), sum((run.usage for run in runs), Usage())
    asked = uow.questions.existing("run_id", [run.id for run in runs])
    # A plain log says nothing of cost or time.
    measured = [run for run in runs if run.usage.calls or not run.imported]
    seconds = [(it.ended_at - it.started_at).total_seconds() for it in measured if it.ended_at and it.id not in asked]
    said = uow.runs.feedback_by_run([run.id for run in runs])
    ratings = [given for run in runs if (given := latest_ratings(run, said[run.id]))]
    return Trend(
        name=name,
        runs=len(runs),
        success=record.success or 0,
        rated=len(ratings),
        rating=recent_mean(ratings) if ratings else None,
        tokens=usage.tokens / max(len(measured), 1),
        usd=None if usage.usd is None or not measured else usage.usd / len(measured),
        seconds=median(seconds) if seconds else None,
        score=record.score,
    )


def recent_mean(by_run: Sequence[Sequence[Feedback]]) -> float:
    moments = [max(each.created_at for each in ratings) for ratings in by_run]
    newest = max(moments)
    weights = (0.5 ** ((newest - moment) / HALF_LIFE) for moment in moments)
    return mean(capped([vote for each in zip(by_run, weights, strict=True) for vote in rating_votes(*each)]))
