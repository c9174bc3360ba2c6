"""One worker's attempt at a stored job. It keeps the job's progress and budget in the store."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from agent_self_improvement.contracts.budget import Budget, Usage
from agent_self_improvement.contracts.components.persistence import Store
from agent_self_improvement.contracts.errors import StoreError
from agent_self_improvement.contracts.jobs import Job, Progress
from agent_self_improvement.contracts.stored.jobs import STARTING, JobRecord
from agent_self_improvement.contracts.stored.search import CandidateReport
from agent_self_improvement.worker.jobs.queue import finite_or_none


@dataclass(eq=False)
class _WriteAheadBudget(Budget):
    """Stores each reservation before the call is made, so that a crash cannot make the job overspend."""

    write_ahead: Callable[[int, float], bool] = field(kw_only=True)

    def admit(self, calls: int, usd: float) -> bool:
        return self.write_ahead(calls, usd)


class JobAttempt(Progress):
    def __init__(self, store: Store, record: JobRecord) -> None:
        self._store, self._id = store, record.id
        self._stage, self._done, self._total = STARTING, 0, 0
        self._unsaved_notes: list[str] = []
        self._candidates: Callable[[], Sequence[CandidateReport]] | None = None
        self._is_store_down = False
        self.is_paused = False
        """While it is, the job starts no model call."""
        self.is_current = True
        """False once the job has ended, or has gone to a later attempt."""
        budget = _WriteAheadBudget(
            max_calls=math.inf if record.calls_left is None else record.calls_left + record.usage.calls,
            max_usd=math.inf if record.usd_left is None else record.usd_left + (record.usage.usd or 0),
            spent=record.usage,
            write_ahead=self._write_ahead,
        )
        self.job = Job(budget, self, review=record.request.review, id=record.attempt_id, record_id=record.id)

    def note(self, text: str, **fields: object) -> None:
        self._unsaved_notes.append(text)

    def stage(self, name: str, total: int) -> None:
        self._stage, self._done, self._total = name, 0, total

    def advance(self, spent: Usage) -> None:
        self._done += 1

    def search(self, candidates: Callable[[], Sequence[CandidateReport]]) -> None:
        self._candidates = candidates

    def save(self, **ending: object) -> None:
        """Stores the progress so far. `ending` is stored too, unless the job has been stopped."""
        budget = self.job.budget
        found = {"candidates": tuple(self._candidates())} if self._candidates else {}
        self._save(budget.calls_left, budget.usd_left, found | ending)

    def _write_ahead(self, calls: int, usd: float) -> bool:
        if self.is_paused or self._is_store_down or not self.is_current:
            return False
        budget = self.job.budget
        try:
            self._save(budget.calls_left - calls, budget.usd_left - usd, {})
        except StoreError:
            self._is_store_down = True  # Until the runner's next save gets through.
            return False
        return self.is_current

    def _save(self, calls_left: float, usd_left: float, news: Mapping[str, object]) -> None:
        notes = self._unsaved_notes.copy()
        with self._store.write() as uow:
            stored = uow.jobs.get(self._id)
            if stored is None or stored.attempt_id != self.job.id:
                self.is_current = False
                return
            self.is_current = stored.status == "running"
            progress: dict[str, object] = {
                "stage": self._stage,
                "done": self._done,
                "total": self._total,
                "usage": self.job.spent,
                "calls_left": finite_or_none(calls_left),
                "usd_left": finite_or_none(usd_left),
            }
            if self.is_current:  # Otherwise an erasure may have cleared the job's text.
                progress |= {"notes": (*stored.notes, *notes), **news}
            if (updated := stored.model_copy(update=progress)) != stored:
                uow.jobs.save(updated)
        del self._unsaved_notes[: len(notes)]
        self._is_store_down = False
