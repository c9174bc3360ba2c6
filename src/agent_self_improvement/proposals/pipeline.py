"""The one path that every change to an agent takes, whoever wants it.

    propose -> free checks -> experiment -> gates -> verdict -> (a person) -> activate

`submit` runs the free checks, `test` goes on to the verdict, and `approve` is the person's step.
"""

import asyncio
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, replace

from agent_self_improvement.contracts.artifacts import WORKFLOW, Blueprint, ChangeSet, Workflow
from agent_self_improvement.contracts.budget import Usage
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.contracts.improvement import Dossier, GateResult, Submission
from agent_self_improvement.contracts.jobs import Job, Progress
from agent_self_improvement.contracts.proposals import (
    AGENT,
    CONFLICT_GATE,
    OPERATOR,
    Binding,
    HumanDecision,
    Proposal,
    Verdict,
)
from agent_self_improvement.contracts.records import digest
from agent_self_improvement.contracts.settings import Settings
from agent_self_improvement.evals.dataset import Dataset
from agent_self_improvement.evals.evaluator import Evaluator
from agent_self_improvement.evals.jobs import JobOptions
from agent_self_improvement.experiments.heldout_test import HeldoutTest
from agent_self_improvement.experiments.picks.blind_test import BlindTest
from agent_self_improvement.experiments.runner import ExperimentRunner, cases_for_the_proof
from agent_self_improvement.proposals import verdicts
from agent_self_improvement.proposals.gates.chain import GateChain
from agent_self_improvement.proposals.job_leases import Leases
from agent_self_improvement.proposals.store import ProposalStore, require_undecided
from agent_self_improvement.versions.activation import StaleBase
from agent_self_improvement.versions.blueprints import Blueprints
from agent_self_improvement.versions.risk import risk_of
from agent_self_improvement.workflows.graph import GraphChecker
from agent_self_improvement.workflows.merging import merge


@dataclass(frozen=True)
class Pipeline:
    settings: Settings
    blueprints: Blueprints
    proposal_store: ProposalStore
    gates: GateChain
    evaluator: Evaluator
    heldout_test: HeldoutTest
    leases: Leases
    graphs: GraphChecker

    def submit(self, submission: Submission, baseline: Blueprint, job: Job | None = None) -> Proposal:
        """Files a change after the free checks. It comes back `pending`, or already decided at no cost."""
        cases = self.load_cases()
        dossier = self._dossier(submission, baseline, cases)
        self.graphs.validate(dossier.candidate)
        verdict, risk = self._run_gates(dossier, cases, Usage()), risk_of(baseline, dossier.candidate)
        decided = None if _needs_experiment(dossier, verdict) else verdict
        return self.proposal_store.file(submission, baseline, risk, decided, job or Job())

    async def test(self, proposal: Proposal, job: Job) -> Proposal:
        """Takes a proposal to its verdict, and activates it if that is `approved`."""
        baseline, cases = self.blueprints.active(), self.load_cases()
        if (proposal := self.proposal_store.take_up(proposal, job)).is_closed:
            return proposal
        carried = self._carried_over(proposal, baseline) if proposal.base != baseline.id else None
        if isinstance(carried, ChangeSet):
            proposal = self.proposal_store.rebase(proposal, baseline, carried)
        dossier = replace(self._dossier(proposal, baseline, cases), review_requested=proposal.held)
        if isinstance(carried, GateResult):
            verdict = verdicts.decide([carried], dossier, self._binding(dossier, cases), job.spent)
            return self.proposal_store.conclude(proposal, verdict, baseline, dossier.candidate, job)

        verdict = await self._reach_verdict(proposal, dossier, cases, job)
        await _last_chance_to_cancel()
        heldout = cases.with_resting().heldout if proposal.picks else cases.heldout
        try:
            return self.proposal_store.conclude(proposal, verdict, baseline, dossier.candidate, job, heldout)
        except StaleBase:
            return await self.test(proposal, job)

    async def _reach_verdict(self, proposal: Proposal, dossier: Dossier, cases: Dataset, job: Job) -> Verdict:
        free_checks = self._run_gates(dossier, cases, job.spent)
        if not _needs_experiment(dossier, free_checks):
            return free_checks
        experiment = await self._experiment(proposal, dossier, cases, job).run()
        held_because = self.proposal_store.why_held(proposal, dossier.baseline, job)
        return self._run_gates(replace(dossier, experiment=experiment, held_because=held_because), cases, job.spent)

    async def approve(self, proposal_id: str, ruling: HumanDecision, job: Job) -> Proposal:
        """A person's approval overrides every gate but the final ones. A stale proposal is judged again instead."""
        proposal = self.proposal_store.get(proposal_id)
        require_undecided(proposal)
        self.require_overridable(proposal, ruling.actor)
        baseline, cases = self.blueprints.active(), self.load_cases()
        if proposal.base != baseline.id:
            job.progress.note(f"Version {baseline.number} is newer than this proposal, which must be judged again.")
            return await self.test(proposal, job)

        dossier, today = await self.recheck(proposal, baseline, cases, ruling.actor, job)
        earlier = proposal.verdict or today
        overrode = tuple(sorted({result.gate for result in (*earlier.objections, *today.objections)}))
        still_proven = earlier.proven and earlier.binding == today.binding
        proven = not overrode and (still_proven or self.proposal_store.has_won_a_trial(proposal, dossier.candidate))
        ruling = ruling.model_copy(update={"overrode": overrode, "proven": proven})
        await _last_chance_to_cancel()
        try:
            return self.proposal_store.approve(proposal, ruling, baseline, dossier.candidate, job)
        except StaleBase:
            return await self.approve(proposal_id, ruling, job)

    async def recheck(
        self, proposal: Proposal, baseline: Blueprint, cases: Dataset, actor: str, job: Job
    ) -> tuple[Dossier, Verdict]:
        """Raises unless the final gates pass now. There may be safety cases that the verdict did not cover."""
        dossier = self._dossier(proposal, baseline, cases)
        experiment = await self._experiment(proposal, dossier, cases, job).run_safety_cases()
        today = self._run_gates(replace(dossier, experiment=experiment), cases, job.spent)
        if not today.can_be_overridden:
            self.require_overridable(
                self.proposal_store.conclude(proposal, today, baseline, dossier.candidate, job), actor
            )
        return dossier, today

    def job(self, progress: Progress | None = None) -> Job:
        """A job with the limits in the settings."""
        return JobOptions(progress=progress).job(self.settings.limits)

    def decision_job(self, progress: Progress | None) -> AbstractAsyncContextManager[Job]:
        """A job that holds the lease while a person acts on a filed proposal."""
        return self.leases.holding("decision", self.job(progress))

    def load_cases(self) -> Dataset:
        cases = Dataset.load(self.evaluator)
        cases.require_checkable()
        return cases

    def blind_test(self, proposal: Proposal, baseline: Blueprint, cases: Dataset) -> BlindTest:
        candidate = self.blueprints.candidate(baseline, proposal)
        cases = cases_for_the_proof(cases.with_resting(), proposal, self.settings)
        return BlindTest(proposal, baseline, candidate, cases, self.evaluator, self.heldout_test.alpha_budget)

    def still_holds(self, verdict: Verdict, baseline: Blueprint, cases: Dataset) -> bool:
        """Whether the baseline, the cases and the policy are still those that the verdict was bound to."""
        today = self.evaluator.setting(baseline), cases.fingerprint, self._policy
        return (verdict.binding.baseline, verdict.binding.cases, verdict.binding.policy) == today

    @property
    def _policy(self) -> str:
        return digest(self.settings.model_dump(include={"scorer", "rubric", "judge_model", "evidence", "gates"}))

    def require_overridable(self, proposal: Proposal, actor: str) -> None:
        if proposal.verdict and not proposal.verdict.can_be_overridden:
            self.proposal_store.note_refused_override(proposal, actor)
            objection = proposal.verdict.objections[-1]
            raise InputError(
                f"{proposal.id} failed the {objection.gate} gate, which nobody can override. {objection.reason}"
            )

    def _carried_over(self, proposal: Proposal, baseline: Blueprint) -> ChangeSet | GateResult:
        """A stale proposal's change as it applies now. It fails if it would overwrite a later change."""
        wanted, base = {**proposal.change.changes}, self.blueprints.with_id(proposal.base)
        since = ChangeSet.between(base.artifacts, baseline.artifacts).changes
        clashes = []
        for name in [name for name in wanted if name in since and since[name] != wanted[name]]:
            sides = base.workflow if name == WORKFLOW else base.artifacts.get(name), wanted[name], since[name]
            workflows = [side for side in sides if isinstance(side, Workflow)]
            merged = merge(self.graphs, *workflows) if len(workflows) == len(sides) else None
            if merged and not merged.clashes:
                wanted[name] = merged.workflow
            else:
                clashes.append(f"{name} (at {', '.join(merged.clashes)})" if merged else name)
        change = ChangeSet(changes=wanted)
        try:
            if not clashes and change != proposal.change:
                self.graphs.validate(Blueprint(change.applied_to(baseline.artifacts)))
        except InputError:
            clashes = [name for name in wanted if wanted[name] != proposal.change.changes[name]]
        if not clashes:
            return change
        again = "Propose it again" if proposal.author in (OPERATOR, AGENT) else "Run `asi improve` again"
        reason = f"The {', '.join(clashes)} changed after it was filed. {again} on version {baseline.number}."
        return GateResult(gate=CONFLICT_GATE, outcome="fail", code="conflict", reason=reason)

    def _dossier(self, submission: Submission, baseline: Blueprint, cases: Dataset) -> Dossier:
        return Dossier(submission, baseline, self.blueprints.candidate(baseline, submission), cases.all_learn)

    def _experiment(self, proposal: Proposal, dossier: Dossier, cases: Dataset, job: Job) -> ExperimentRunner:
        if cases.everything:
            self.evaluator.preflight.announce_real_tools(dossier.candidate, job)
        baseline, candidate = dossier.baseline, dossier.candidate
        return ExperimentRunner(
            self.settings, self.blueprints, self.evaluator, self.heldout_test, proposal, baseline, candidate, cases, job
        )

    def _run_gates(self, dossier: Dossier, cases: Dataset, spent: Usage) -> Verdict:
        return verdicts.decide(self.gates.check(dossier), dossier, self._binding(dossier, cases), spent)

    def _binding(self, dossier: Dossier, cases: Dataset) -> Binding:
        return Binding(
            baseline=self.evaluator.setting(dossier.baseline),
            candidate=self.evaluator.setting(dossier.candidate),
            cases=cases.fingerprint,
            policy=self._policy,
        )


async def _last_chance_to_cancel() -> None:
    """A cancellation takes effect only at an await, and work that is all cached may never reach another."""
    await asyncio.sleep(0)


def _needs_experiment(dossier: Dossier, free_checks: Verdict) -> bool:
    """Not if a gate failed, or if no evidence could decide, as when the agent asks for a permission."""
    is_high_risk = dossier.submission.author == AGENT and risk_of(dossier.baseline, dossier.candidate) == "high"
    return not (free_checks.objections or is_high_risk or dossier.submission.is_beyond_cases)
