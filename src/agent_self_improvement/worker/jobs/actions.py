"""What each kind of stored job does. It is what the command of the same name does, and can be resumed."""

import asyncio
from dataclasses import dataclass, field

from agent_self_improvement.contracts.errors import Conflict, InfrastructureError
from agent_self_improvement.contracts.evaluation import ReadOptions
from agent_self_improvement.contracts.jobs import Job, JobKind
from agent_self_improvement.contracts.proposals import Proposal
from agent_self_improvement.contracts.settings import Limits
from agent_self_improvement.contracts.stored.jobs import (
    EvalRequest,
    ImproveRequest,
    InsightsRequest,
    JobRecord,
    ProposeRequest,
    RetestRequest,
)
from agent_self_improvement.evals.evaluations import Evaluations
from agent_self_improvement.evals.jobs import JobOptions
from agent_self_improvement.insights.tracker import Insights
from agent_self_improvement.optimize.improvement import Improvement
from agent_self_improvement.proposals.edits import Edit
from agent_self_improvement.proposals.job_leases import Leases
from agent_self_improvement.proposals.pipeline import Pipeline
from agent_self_improvement.proposals.review import outcome_of
from agent_self_improvement.proposals.store import ProposalStore, require_undecided
from agent_self_improvement.versions.activation import require_active
from agent_self_improvement.versions.blueprints import Blueprints
from agent_self_improvement.views.base import View
from agent_self_improvement.views.evals import ScorecardView
from agent_self_improvement.views.proposals import OutcomeView

LEASE_KINDS: dict[str, JobKind] = {"improve": "search", "propose": "edit", "retest": "decision"}


@dataclass(frozen=True)
class _Prepared(JobOptions):
    """Options whose job exists already, with what is left of the stored budget."""

    prepared: Job = field(kw_only=True)

    def job(self, limits: Limits | None = None) -> Job:
        return self.prepared


@dataclass(frozen=True)
class JobActions:
    _improvement: Improvement
    _evaluations: Evaluations
    _pipeline: Pipeline
    _proposal_store: ProposalStore
    _blueprints: Blueprints
    _leases: Leases
    _insights: Insights

    async def perform(self, record: JobRecord, job: Job) -> View | None:
        """An attempt that starts over finds what the earlier ones paid for in the cache."""
        request, options = record.request, _Prepared(prepared=job)
        if proposal := self._proposal_to_finish(record):
            return await self._test(proposal, LEASE_KINDS[request.action], job)
        match request:
            case ImproveRequest():
                improvement = self._improvement.with_optimizer(request.optimizer, request.only)
                improvement = improvement.with_insight(request.insight, refit=request.refit)
                search = improvement.refit if request.refit else improvement.improve
                return OutcomeView.of(await search(options, dry_run=request.dry_run))
            case InsightsRequest():
                await self._insights.update(job)
                return None  # They are stored, where erasure and retention reach them.
            case ProposeRequest():
                require_active(self._blueprints.active().number, request.seen_version)
                edit = Edit(request.backstory, request.workflow, request.settings, request.name, request.files)
                return OutcomeView.of(await self._improvement.propose(edit, request.rationale, (), options))
            case RetestRequest():
                return await self._test(self._proposal_to_retest(request.proposal_id), "decision", job)
            case EvalRequest():
                cases = await asyncio.to_thread(self._evaluations.read_cases, None, ReadOptions(), job.progress)
                card = await self._evaluations.score(cases, request.version, None, options, request.repeats)
                if card.score is None:
                    cause = card.stopped or card.results[0].evaluation.error
                    raise InfrastructureError(f"No case could be scored. {cause}")
                return ScorecardView.of(card)

    def _proposal_to_finish(self, record: JobRecord) -> Proposal | None:
        """The one that an earlier attempt took up. It may be live by now, and starting over would file a second."""
        proposal = self._proposal_store.get(record.testing) if record.testing else None
        if proposal and isinstance(record.request, ImproveRequest) and record.request.refit:
            return proposal if proposal.is_refit and proposal.is_closed else None  # A test is only its first half.
        return proposal

    async def _test(self, proposal: Proposal, kind: JobKind, job: Job) -> OutcomeView:
        async with self._leases.holding(kind, job) as leased:
            tested = await self._pipeline.test(proposal, leased)
        return OutcomeView.of(outcome_of(tested, self._blueprints, job))

    def _proposal_to_retest(self, proposal_id: str) -> Proposal:
        proposal = self._proposal_store.get(proposal_id)
        require_undecided(proposal)
        if proposal.base == self._blueprints.active().id and not proposal.needs_testing:
            raise Conflict(f"{proposal.id} has been tested on the active version already.")
        return proposal
