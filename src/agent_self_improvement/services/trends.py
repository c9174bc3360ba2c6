"""How live runs are going, by version and by day. It describes, and proves nothing."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from statistics import fmean, median

from agent_self_improvement.contracts.budget import Usage, dollars
from agent_self_improvement.contracts.persistence import Store, UnitOfWork
from agent_self_improvement.contracts.records import Record
from agent_self_improvement.contracts.runs import Run
from agent_self_improvement.contracts.text import counted
from agent_self_improvement.services.track_record import track_record

RUNS_CONSIDERED = 5000
HALF_LIFE = timedelta(days=7)


class Trend(Record):
    name: str
    runs: int
    success: float
    rated: int
    rating: float | None
    tokens: float
    usd: float | None
    """For one run, as is `tokens`."""
    seconds: float | None
    """The median, of the runs that asked nobody."""
    score: float

    def __str__(self) -> str:
        rating = "none rated" if self.rating is None else f"rated {self.rating:.2f} on {self.rated:,}"
        cost = f"{self.tokens:,.0f} tokens" if self.usd is None else dollars(self.usd)
        return f"{self.success:.0%} of {counted(self.runs, 'run')} completed, {rating}, {cost} each"


@dataclass(frozen=True)
class Trends:
    _store: Store

    def by_version(self, runs: int = RUNS_CONSIDERED) -> Sequence[Trend]:
        return self._grouped(lambda run: "on trial" if run.version is None else str(run.version), runs)

    def by_day(self, runs: int = RUNS_CONSIDERED) -> Sequence[Trend]:
        return self._grouped(lambda run: f"{run.started_at.astimezone():%Y-%m-%d}", runs)

    def _grouped(self, name_of: Callable[[Run], str], limit: int) -> list[Trend]:
        groups = defaultdict(list)
        with self._store.read() as uow:
            for run in reversed(uow.runs.latest(limit)):
                if run.parent is None and run.status in ("completed", "failed"):
                    groups[name_of(run)].append(run)
            return [_trend(uow, name, runs) for name, runs in groups.items()]


def _trend(uow: UnitOfWork, name: str, runs: Sequence[Run]) -> Trend:
    record, usage = track_record(uow, runs), sum((run.usage for run in runs), Usage())
    asked = uow.questions.runs_that_asked([run.id for run in runs])
    seconds = [(run.ended_at - run.started_at).total_seconds() for run in runs if run.ended_at and run.id not in asked]
    rated = ([each for each in uow.runs.feedback(run.id) if each.rating is not None] for run in runs)
    ratings = [(given[-1].created_at, fmean(each.rating or 0 for each in given)) for given in rated if given]
    return Trend(
        name=name,
        runs=len(runs),
        success=record.completed / len(runs),
        rated=len(ratings),
        rating=recent_mean(ratings) if ratings else None,
        tokens=usage.tokens / len(runs),
        usd=None if usage.usd is None else usage.usd / len(runs),
        seconds=median(seconds) if seconds else None,
        score=record.score,
    )


def recent_mean(ratings: Sequence[tuple[datetime, float]]) -> float:
    newest = max(moment for moment, _ in ratings)
    return fmean([value for _, value in ratings], [0.5 ** ((newest - moment) / HALF_LIFE) for moment, _ in ratings])
