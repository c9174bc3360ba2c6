from datetime import datetime
from typing import Literal

from agent_self_improvement.contracts.artifacts import Grounds
from agent_self_improvement.contracts.budget import Usage
from agent_self_improvement.contracts.cases import Split
from agent_self_improvement.contracts.components.judging import Agreement
from agent_self_improvement.contracts.components.reporting import ArtifactDiff, CaseRow, Report
from agent_self_improvement.contracts.experiments import Comparison, Experiment, PickOffer
from agent_self_improvement.contracts.improvement import GateResult
from agent_self_improvement.contracts.proposals import Decision, HumanDecision, Proposal, ProposalStatus, Risk
from agent_self_improvement.contracts.stored.ab_tests import LiveTest
from agent_self_improvement.contracts.stored.history import Activation
from agent_self_improvement.contracts.stored.search import SearchSummary
from agent_self_improvement.experiments.planning.planner import Plan
from agent_self_improvement.proposals.outcome import Outcome
from agent_self_improvement.views.base import View


class AgreementView(View):
    """How often the LLM judge agrees with people."""

    agreed: int
    tied: int
    disagreed: int
    pairs: int
    agreement: float | None
    checked: bool

    @classmethod
    def of(cls, agreement: Agreement) -> "AgreementView":
        return cls.copy_from(agreement, agreement=agreement.share, checked=agreement.is_checked)


class Evidence(View):
    """The candidate against the baseline, on one split."""

    split: Split
    by: str
    cases: int
    baseline_score: float
    candidate_score: float
    gain: float
    low: float
    high: float
    """With `low`, the 95% interval for the gain."""
    fixed: int
    broken: int
    disputed: int | None
    """On how many cases the answers differed in substance."""
    both_wrong: int
    errors: int
    fixed_sample: bool
    """It was measured after the decision, on other cases, so the gain is an unbiased estimate."""
    judge: AgreementView | None
    attempt: int | None
    more_cases: int | None

    @classmethod
    def of(cls, comparison: Comparison, experiment: Experiment) -> "Evidence":
        return cls.copy_from(
            comparison,
            cases=len(comparison.pairs),
            fixed_sample=comparison.is_fixed_sample,
            judge=experiment.judge and AgreementView.of(experiment.judge),
            attempt=experiment.attempt,
            more_cases=experiment.more_cases,
        )


class VerdictView(View):
    """What the gates and the experiment found. It is empty until a proposal has been tested."""

    gates: tuple[GateResult, ...] = ()
    recommendation: str = ""
    evidence: Evidence | None = None
    offer: PickOffer | None = None
    """What a proof by blind picks would take, if there is none yet."""

    @staticmethod
    def of_proposal(proposal: Proposal | None) -> "VerdictView":
        if not proposal or not (verdict := proposal.verdict):
            return VerdictView()
        experiment = verdict.experiment
        evidence = Evidence.of(experiment.comparison, experiment) if experiment and experiment.comparison else None
        return VerdictView.copy_from(verdict, evidence=evidence, offer=experiment and experiment.offer)


class CandidateView(View):
    """One version that a search considered."""

    id: str
    parents: tuple[str, ...]
    parts: tuple[str, ...]
    """The artifacts in which it differs from the version that the search started from."""
    score: float | None
    """Its mean score on the learn cases that it ran on."""


class OutcomeView(VerdictView):
    """How a search, a test or a person's decision ended."""

    verdict: Decision | Literal["none"]
    summary: str
    reasons: tuple[str, ...]
    proposal_id: str | None
    proven: bool
    version: int
    """The version that is active now."""
    usage: Usage
    user_usage: Usage = Usage()
    """The part of `usage` that went on simulated users."""
    plan: Plan | None
    candidates: tuple[CandidateView, ...]

    @classmethod
    def of(cls, outcome: Outcome) -> "OutcomeView":
        proposal = outcome.proposal
        return cls.copy_from(
            outcome,
            **dict(cls.of_proposal(proposal)),
            proven=bool(proposal and proposal.proven),
            candidates=[CandidateView.copy_from(each) for each in outcome.candidates],
        )


class ProposalView(View):
    id: str
    status: ProposalStatus
    summary: str
    author: str
    rationale: str
    expected_benefit: str
    risk: Risk
    required_tests: tuple[str, ...]
    changes: tuple[str, ...]
    proven: bool
    grounds: Grounds
    gain: float | None
    ruling: HumanDecision | None
    run_id: str | None
    created_at: datetime
    is_undone: bool
    """It was approved, and a rollback has taken it out again."""

    @classmethod
    def of(cls, proposal: Proposal, *, is_undone: bool) -> "ProposalView":
        evidence = VerdictView.of_proposal(proposal).evidence
        return cls.copy_from(
            proposal, changes=[*proposal.change.changes], gain=evidence and evidence.gain, is_undone=is_undone
        )


class ProposalDetail(VerdictView, ProposalView):
    standing: str
    """The status in a few words."""
    ruling_text: str | None
    baseline: int
    candidate: int | None
    """The version that the proposal became."""
    undone_by: Activation | None
    """The rollback that took the change out again."""
    has_proof: bool
    """Its test proved a gain, whether or not it has been approved."""
    needs_testing: bool
    is_being_tested: bool
    notes: tuple[str, ...]
    diff: tuple[ArtifactDiff, ...]
    comparisons: tuple[Evidence, ...]
    """The fixed sample, the held-out test and the learn cases, as far as each was run."""
    cases: tuple[CaseRow, ...]
    case_groups: dict[str, list[CaseRow]]
    account: SearchSummary | None
    commands: dict[str, str]
    """What a person can do next, and the command for it."""

    @classmethod
    def of_report(cls, report: Report, *, is_being_tested: bool = False) -> "ProposalDetail":
        proposal, verdict = report.proposal, report.proposal.verdict
        comparisons = []
        if verdict and (experiment := verdict.experiment):
            comparisons = [Evidence.of(each, experiment) for each in experiment.comparisons]
        return cls.copy_from(
            report,
            **dict(ProposalView.of(proposal, is_undone=report.undone_by is not None)),
            **dict(cls.of_proposal(proposal)),
            has_proof=bool(verdict and verdict.proven),
            needs_testing=proposal.needs_testing,
            is_being_tested=is_being_tested,
            ruling_text=str(proposal.ruling) if proposal.ruling else None,
            notes=verdict.notes if verdict else (),
            comparisons=comparisons,
            cases=report.rows,
            account=proposal.account,
        )


class TrialView(View):
    """A live A/B test."""

    id: str
    kind: str
    proposal_id: str
    status: str
    reason: str
    share: float
    baseline: int
    ratings: int
    pairs: int
    baseline_mean: float | None
    candidate_mean: float | None
    figures: str
    """The two means, in words."""
    started_at: datetime
    ended_at: datetime | None

    @classmethod
    def of(cls, test: LiveTest) -> "TrialView":
        return cls.copy_from(
            test,
            baseline=test.baseline_number,
            baseline_mean=test.baseline_sum / test.pairs if test.pairs else None,
            candidate_mean=test.candidate_sum / test.pairs if test.pairs else None,
        )
