"""Insights, as the operator and a search use them."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace

from agent_self_improvement._util.loop import wait_for
from agent_self_improvement.contracts.budget import Budget
from agent_self_improvement.contracts.components.persistence import Store, UnitOfWork
from agent_self_improvement.contracts.errors import InputError, NotFound
from agent_self_improvement.contracts.ids import ProposalId
from agent_self_improvement.contracts.jobs import Job, Progress
from agent_self_improvement.contracts.llm import LlmClient
from agent_self_improvement.contracts.proposals import OPERATOR
from agent_self_improvement.contracts.settings import Settings
from agent_self_improvement.contracts.stored.insights import Insight
from agent_self_improvement.evals.jobs import JobOptions
from agent_self_improvement.evals.judging.rubric import RubricFile
from agent_self_improvement.insights import cases
from agent_self_improvement.insights.conversations import scan
from agent_self_improvement.insights.counting import Recount, with_present_status
from agent_self_improvement.insights.reading import Reader, Sample
from agent_self_improvement.storage import audit
from agent_self_improvement.text.formatting import counted
from agent_self_improvement.versions.blueprints import Blueprints

FEWEST_FOR_A_CYCLE, SHARE_OF_A_CYCLE = 3, 0.25


@dataclass(frozen=True)
class Insights:
    _store: Store
    _settings: Settings
    _blueprints: Blueprints
    _rubric: RubricFile
    _llm: LlmClient

    def find(
        self, *, max_calls: int | None = None, max_usd: float | None = None, progress: Progress | None = None
    ) -> Sequence[Insight]:
        """Looks through the runs for what goes wrong most, and returns it, commonest first.

        Args:
            max_calls: The most model calls to make. 0 uses no model. The default is `insights.max_calls`.
            max_usd: The most US dollars to spend. The default is `limits.max_usd`.
            progress: Receives notes and progress as the work goes on.

        Example:
            ```python
            worst = agent.insights.find()[0]
            agent.improve(insight=worst.id)
            ```
        """
        calls = self.usual_calls if max_calls is None else max_calls
        return wait_for(self.update(JobOptions(calls, max_usd, progress=progress).job(self._settings.limits)))

    @property
    def usual_calls(self) -> int:
        return self._settings.insights.max_calls

    def list(self, *, dismissed: bool = False) -> Sequence[Insight]:
        """Lists the insights as they were last found, commonest first. It reads no run.

        Args:
            dismissed: Include those that were dismissed.
        """
        with self._store.read() as uow:
            return [each for each in listed(uow) if dismissed or each.status != "dismissed"]

    def get(self, insight_id: str) -> Insight:
        """Returns the insight with this id."""
        with self._store.read() as uow:
            (insight,) = with_present_status(uow, [_require(uow, insight_id)])
            present = uow.runs.states(insight.run_ids)  # A late span may have merged two runs since.
        return insight.model_copy(update={"run_ids": tuple(each for each in insight.run_ids if each in present)})

    def dismiss(self, insight_id: str) -> Insight:
        """Hides an insight for good. Cycles skip it, and its cases stay."""
        return self._set_status(insight_id, "dismissed", "insight.dismissed")

    def restore(self, insight_id: str) -> Insight:
        """Undoes `dismiss`."""
        return self._set_status(insight_id, "open", "insight.restored")

    async def update(self, job: Job) -> Sequence[Insight]:
        conversations = await asyncio.to_thread(scan, self._store)
        sample = Sample(conversations, any(each.proposal_ids for each in self.list()))
        if conversations and job.budget.calls_left >= 1:
            backstory, rubric = self._blueprints.active().own_text, self._rubric.confirmed or self._settings.rubric
            await Reader(self._store, self._settings, self._llm, backstory, rubric or "", sample, job).read()
            if job.spent.calls:
                job.progress.note(f"Reading took {job.spent}.")
        await asyncio.to_thread(Recount(self._store, sample).save)
        return self.list()

    async def update_for_a_cycle(self, job: Job) -> Insight | None:
        """Returns the insight to work on. A model reads only if the operator has had one read before."""
        with self._store.read() as uow:
            has_read = any(each.kind == "fault" for each in uow.insights.all())
        calls = min(self.usual_calls, job.budget.calls_left * SHARE_OF_A_CYCLE) if has_read else 0
        await self.update(replace(job, budget=Budget(calls, job.budget.usd_left * SHARE_OF_A_CYCLE, job.budget)))
        with self._store.read() as uow:
            insight = largest_open(uow)
        if insight is None:
            return None
        try:
            return self.prepare(insight.id)
        except InputError as error:
            self.note_search(insight.id)  # Or every cycle would start for it.
            job.progress.note(str(error))
            return None

    def prepare(self, insight_id: str) -> Insight:
        """Adds the insight's cases, for a search to work on."""
        with self._store.write() as uow:
            if (insight := _require(uow, insight_id)).status == "dismissed":
                raise InputError(f"{insight.id} was dismissed. To undo that, run `asi insights restore {insight.id}`.")
            cases.add_cases(uow, self._settings, insight)
        return insight

    def describe_search(self, insight_id: str) -> str:
        runs = min(len(self.get(insight_id).run_ids), cases.MOST_WITH_THE_FAULT)
        return (
            f"It would make cases of at most {counted(runs, 'run')} with this fault and some others, and "
            "search on those. The proof would then need labelled cases or your picks."
        )

    def note_search(self, insight_id: str, *proposed: ProposalId) -> None:
        """Call it when a search has ended. One that an outage cut short must not count as a try."""
        with self._store.write() as uow:
            if insight := uow.insights.get(insight_id):
                fields = {"tried_at_count": insight.count, "proposal_ids": (*insight.proposal_ids, *proposed)}
                uow.insights.save(insight.model_copy(update=fields))

    def _set_status(self, insight_id: str, status: str, action: str) -> Insight:
        with self._store.write() as uow:
            insight = _require(uow, insight_id)
            if (insight.status == "dismissed") != (status == "dismissed"):
                uow.insights.save(insight := insight.model_copy(update={"status": status}))
                audit.record(uow, OPERATOR, action, insight.id)
        return insight


def listed(uow: UnitOfWork) -> list[Insight]:
    shown = [each for each in uow.insights.all() if each.title and (each.count or each.proposal_ids)]
    return sorted(with_present_status(uow, shown), key=lambda each: (-each.count, each.title))


def largest_open(uow: UnitOfWork) -> Insight | None:
    """The one that a search should take next. One that was tried waits until it has doubled, or has come back."""
    for insight in listed(uow):
        grown = insight.count - insight.tried_at_count
        needed = {"open": max(insight.tried_at_count, FEWEST_FOR_A_CYCLE), "reopened": FEWEST_FOR_A_CYCLE}
        if insight.is_a_symptom or insight.status not in needed or grown < needed[insight.status]:
            continue
        if not any(each and not each.is_closed for each in map(uow.proposals.get, insight.proposal_ids)):
            return insight
    return None


def _require(uow: UnitOfWork, insight_id: str) -> Insight:
    if (insight := uow.insights.get(insight_id)) is None or not insight.title:
        raise NotFound(f"There is no insight {insight_id!r}. `asi insights` lists them.")
    return insight
