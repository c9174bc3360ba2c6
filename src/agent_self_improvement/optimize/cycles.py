"""Starts `improve` when there is reason to, within a cool-down and a daily budget."""

import math
from collections.abc import MutableSequence, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from statistics import fmean

from agent_self_improvement.contracts.budget import Budget, Usage
from agent_self_improvement.contracts.components.persistence import Store, UnitOfWork
from agent_self_improvement.contracts.errors import in_words
from agent_self_improvement.contracts.ids import CycleId
from agent_self_improvement.contracts.jobs import Job, Progress
from agent_self_improvement.contracts.records import now
from agent_self_improvement.contracts.settings import CycleSettings
from agent_self_improvement.contracts.stored.cycles import Cycle
from agent_self_improvement.insights.tracker import Insights, largest_open
from agent_self_improvement.optimize.improvement import Improvement
from agent_self_improvement.proposals.job_leases import JobStopped, Leases
from agent_self_improvement.storage import audit
from agent_self_improvement.text.formatting import counted

GROWTH = 0.25
"""New cases must also be this share of those that there were, or a large store would search for every few."""
FEWEST_CALLS = 50
MOST_IN_A_DAY = 2000


@dataclass(frozen=True)
class Cycles:
    _store: Store
    _settings: CycleSettings
    _leases: Leases
    _improvement: Improvement
    _insights: Insights
    _unsaved: MutableSequence[Cycle] = field(default_factory=list)
    _counted: dict[tuple[int, int], int] = field(default_factory=dict)

    def list(self, limit: int = 50) -> Sequence[Cycle]:
        """Lists the improvement cycles, newest first.

        Args:
            limit: The most to return.
        """
        with self._store.read() as uow:
            return uow.cycles.latest(limit)

    async def run_if_due(self, progress: Progress | None = None) -> Cycle | None:
        """Runs a cycle if one is due. If several workers call this at once, only one gets the cycle."""
        self._save_endings()
        with self._store.read() as uow:
            if self._due(uow) is None:
                return None
        with self._store.write() as uow:
            if (cycle := self._due(uow)) is None:
                return None
            uow.cycles.save(cycle)
            audit.record(uow, "cycle", "cycle.started", cycle.id)
            budget = Budget(cycle.usage.calls, math.inf if cycle.usage.usd is None else cycle.usage.usd)
            job = self._leases.take(uow, "cycle", Job(budget, progress or Progress(), is_rationed=True, id=cycle.id))
        ending = dict[str, object](verdict="error")
        try:
            async with self._leases.keeping(job):
                job.progress.note(f"A cycle starts: {cycle.trigger}.")
                ending = await self._improve(job)
        except JobStopped as stopped:
            job.progress.note(str(stopped))
            ending = {"verdict": "cancelled" if stopped.was_cancelled else "stopped"}
        except Exception as error:
            ending["error"] = in_words(error)
            raise
        finally:
            cycle = cycle.model_copy(update={**ending, "usage": budget.spent, "ended_at": now()})
            self._unsaved.append(cycle)
            self._save_endings()
        return cycle

    async def _improve(self, job: Job) -> dict[str, object]:
        """Works on the largest open insight if there is one, and otherwise on the cases."""
        fields = dict[str, object]()
        if insight := await self._insights.update_for_a_cycle(job):
            job.progress.note(f"It works on {insight.id}, in {counted(insight.count, 'conversation')}.")
        outcome = await self._improvement.with_insight(insight.id if insight else None).search_or_resume(job)
        if insight:
            with self._store.read() as uow:
                earlier = uow.cycles.latest(2)[1:]
            # The cases that were new before it may still start the next cycle.
            fields = {"insight_id": insight.id, "learn_cases": sum(each.learn_cases for each in earlier)}
        return {"verdict": outcome.verdict, "proposal_id": outcome.proposal_id, **fields}

    def _labelled_cases(self, uow: UnitOfWork) -> int:
        """Those that a job made of runs are no news. Workers ask often, so it reads the cases only after a change."""
        state = uow.state.get().case_revision, uow.cases.counts()["learn"]
        if (count := self._counted.get(state)) is None:
            self._counted.clear()
            count = self._counted[state] = sum(not (it.is_open or it.insight) for it in uow.cases.in_split("learn"))
        return count

    def _save_endings(self) -> None:
        """One that an outage kept from being saved would count its whole budget, so each check tries it again."""
        while self._unsaved:
            with self._store.write() as uow:
                uow.cycles.save(self._unsaved[0])
            del self._unsaved[0]

    def _due(self, uow: UnitOfWork) -> Cycle | None:
        settings, last = self._settings, next(iter(uow.cycles.latest(1)), None)
        # A promotion would end a trial, and waste the ratings that it has gathered.
        if not settings.enabled or uow.state.get().trial or self._leases.running_in(uow):
            return None
        if last and now() - (last.ended_at or last.started_at) < timedelta(minutes=settings.cooldown_minutes):
            return None
        learn, has_cases = self._labelled_cases(uow), uow.cases.counts()["learn"] > 0
        # With no cases, low ratings still lead somewhere: to the draft of a rubric.
        trigger = self._trigger(uow, last, learn) if has_cases else self._low_ratings(uow, last)
        if not (last and last.verdict == "cancelled") and (insight := largest_open(uow)):
            trigger = f"the insight {insight.id} is open"
        if trigger is None:
            return None
        today = (each.usage for each in uow.cycles.latest(MOST_IN_A_DAY) if now() - each.started_at < timedelta(days=1))
        spent = [*today]
        calls = settings.calls_a_day - sum(each.calls for each in spent)
        usd = None if settings.usd_a_day is None else settings.usd_a_day - sum(each.usd or 0 for each in spent)
        if calls < min(FEWEST_CALLS, settings.calls_a_day) or (usd is not None and usd <= 0):
            return None
        owner, allowed = self._leases.processes.name(), Usage(calls=calls, usd=usd)
        return Cycle(id=CycleId.random(), trigger=trigger, owner=owner, learn_cases=learn, usage=allowed)

    def _trigger(self, uow: UnitOfWork, last: Cycle | None, learn: int) -> str | None:
        settings, before = self._settings, last.learn_cases if last else 0
        if learn - before >= max(settings.new_cases, GROWTH * before):
            return counted(learn - before, "new learn case")
        if last and last.verdict in ("error", "stopped", None):
            return "the last one did not finish"
        if any(proposal.needs_testing for proposal in uow.proposals.all()):
            return "a proposal waits for its test"
        if complaint := self._low_ratings(uow, last):
            return complaint
        if settings.every_hours and (last is None or now() - last.started_at >= timedelta(hours=settings.every_hours)):
            return f"it is due every {settings.every_hours:g} hours"
        return None

    def _low_ratings(self, uow: UnitOfWork, last: Cycle | None) -> str | None:
        settings = self._settings
        recent = uow.runs.latest_marks(settings.recent_ratings)
        # Or one end user could start cycle after cycle on the strength of others' old ratings.
        heard_since = {each.user for each in recent if last and each.created_at > last.started_at}
        has_news = last is None or None in heard_since or len(heard_since) > 1
        if not has_news or len(recent) < settings.fewest_ratings:
            return None
        mean = fmean(each.mark or 0 for each in recent)
        return f"the last {counted(len(recent), 'rating')} average {mean:.2f}" if mean < settings.rating_under else None
