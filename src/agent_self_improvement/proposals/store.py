"""Stores proposals and what was decided on them. Each change of status is one audited transaction."""

from collections.abc import Collection, Sequence

from agent_self_improvement.contracts.artifacts import Blueprint, ChangeSet
from agent_self_improvement.contracts.cases import Case
from agent_self_improvement.contracts.components.persistence import Store, UnitOfWork
from agent_self_improvement.contracts.components.prompts import PromptValidator
from agent_self_improvement.contracts.errors import Conflict, NotFound
from agent_self_improvement.contracts.experiments import BlindPick, Comparison
from agent_self_improvement.contracts.ids import ProposalId, RunId
from agent_self_improvement.contracts.improvement import Submission
from agent_self_improvement.contracts.jobs import Job
from agent_self_improvement.contracts.proposals import AGENT, OPERATOR, HumanDecision, Proposal, Risk, Verdict
from agent_self_improvement.contracts.records import digest
from agent_self_improvement.contracts.runs import owner_of
from agent_self_improvement.proposals import job_leases, verdicts
from agent_self_improvement.runtime.durability import waits
from agent_self_improvement.runtime.durability.leases import state_of
from agent_self_improvement.storage import audit
from agent_self_improvement.versions import activation, live_tests
from agent_self_improvement.versions.blueprints import Blueprints
from agent_self_improvement.versions.diff import describe
from agent_self_improvement.versions.history import storable

OPEN = ("pending", "review")
UNDECIDED = (*OPEN, "rejected")
"""A person can still overrule the gates."""


class ProposalStore:
    def __init__(self, store: Store, blueprints: Blueprints, validator: PromptValidator) -> None:
        self._store = store
        self._blueprints = blueprints
        self._validator = validator

    def all(self) -> list[Proposal]:
        with self._store.read() as uow:
            return uow.proposals.all()

    def get(self, proposal_id: str) -> Proposal:
        with self._store.read() as uow:
            return _find(uow, proposal_id)

    def runs_awaiting_decisions(self) -> Sequence[RunId]:
        """The runs that a decision would resume. A paused run is not one of them."""
        with self._store.read() as uow:
            roots = {question.root for question in uow.questions.all(status="open") if question.proposal_id}
            return [root for root in sorted(roots) if state_of(uow, root).status == "waiting"]

    def file(
        self, submission: Submission, baseline: Blueprint, risk: Risk, verdict: Verdict | None, job: Job
    ) -> Proposal:
        """Files a new proposal. If an open one asks for the same change, that is reused, with its cached results."""
        with self._store.write() as uow:
            alike = [each for each in uow.proposals.all() if each.change == submission.change]
            alike = [each for each in alike if each.status in (*OPEN, "cancelled")]
            same = (baseline.id, submission.required_tests, submission.author, submission.heard_from)
            found = next((p for p in alike if (p.base, p.required_tests, p.author, p.heard_from) == same), None)
            proposal = found or self._new(uow, submission, baseline, risk)
            is_asked_for = submission.author == OPERATOR
            flags = {
                "status": "pending" if proposal.status == "cancelled" else proposal.status,
                "held": proposal.held or job.review or (not is_asked_for and any(each.held for each in alike)),
                "was_cancelled": not is_asked_for and any(each.was_cancelled for each in alike),
            }
            uow.proposals.save(proposal := proposal.model_copy(update=flags))
            job_leases.require(uow, job, filed=proposal.id, testing=proposal.id)
            return _conclude(uow, proposal, verdict) if verdict and proposal.status == "pending" else proposal

    def _new(self, uow: UnitOfWork, submission: Submission, baseline: Blueprint, risk: Risk) -> Proposal:
        fields = dict(self._without_secrets(submission))
        drawn_on = uow.cases.by_ids(
            [*submission.studied, *(r.id for refs in submission.sources.values() for r in refs)]
        )
        proposal = Proposal(
            users={it.id: digest(owner) for it in drawn_on.values() if it.label and (owner := owner_of(it.label))},
            **fields,
            id=ProposalId.random(),
            base=baseline.id,
            risk=risk,
            memory_revision=uow.state.get().shared_revision,
        )
        audit.record(uow, proposal.author, "proposal.filed", proposal.id, base=baseline.number)
        return proposal

    def take_up(self, proposal: Proposal, job: Job) -> Proposal:
        """Records that this job is testing the proposal, and returns its current state."""
        with self._store.write() as uow:
            job_leases.require(uow, job, testing=proposal.id)
            current = _find(uow, proposal.id)
            if job.review and not current.held:
                uow.proposals.save(current := current.model_copy(update={"held": True}))
            return current

    def why_held(self, proposal: Proposal, baseline: Blueprint, job: Job) -> str:
        """Why a person must decide: it would undo a cancellation or a rollback, or overtake a review. Else empty."""
        with self._store.read() as uow:
            others = [each for each in uow.proposals.all() if each.base == baseline.id and each.id != proposal.id]
            last = uow.versions.activations()[-1]
        # Asked again, a search may come to a close variant.
        cancelled = {name for each in others if each.status == "cancelled" for name in each.change.changes}
        if proposal.was_cancelled or (proposal.author != OPERATOR and cancelled & proposal.change.changes.keys()):
            return "the test of a change like it was cancelled"
        if not job.is_rationed:
            return ""
        for each in others:
            if each.held and each.status in OPEN:
                return f"{each.id} is waiting for your review"
        if last.kind == "rollback" and last.actor == OPERATOR and last.previous:
            undone = ChangeSet.between(baseline.artifacts, self._blueprints.numbered(last.previous).artifacts)
            if again := sorted(undone.changes.keys() & proposal.change.changes.keys()):
                return f"you rolled back a change to the {', '.join(again)}"
        return ""

    def replace_picks(self, seen: Proposal, picks: tuple[BlindPick, ...]) -> bool:
        """Stores nothing, and returns False, if the picks or the verdict have changed since `seen` was read."""
        with self._store.write() as uow:
            current = _find(uow, seen.id)
            if is_current := current.picks == seen.picks and current.verdict == seen.verdict:
                uow.proposals.save(current.model_copy(update={"picks": picks}))
            return is_current

    def add_estimate(self, proposal_id: str, estimate: Comparison) -> Proposal:
        with self._store.write() as uow:
            proposal = _find(uow, proposal_id)
            if proposal.verdict and proposal.verdict.proven:
                proposal = proposal.model_copy(update={"verdict": verdicts.with_estimate(proposal.verdict, estimate)})
                uow.proposals.save(proposal)
                audit.record(uow, "pipeline", "proposal.measured", proposal.id)
            return proposal

    def rebase(self, proposal: Proposal, baseline: Blueprint, change: ChangeSet) -> Proposal:
        with self._store.write() as uow:
            current = _find(uow, proposal.id)
            if current.is_closed:
                return current
            moved = {"base": baseline.id, "change": change, "status": "pending", "verdict": None}
            rebased = current.model_copy(update=moved)
            uow.proposals.save(rebased)
            audit.record(uow, "pipeline", "proposal.rebased", proposal.id, base=baseline.number)
            return rebased

    def conclude(
        self,
        proposal: Proposal,
        verdict: Verdict,
        baseline: Blueprint,
        candidate: Blueprint,
        job: Job,
        heldout: Sequence[Case] = (),
    ) -> Proposal:
        """Records the verdict, and activates an approved candidate. Raises StaleBase if it came too late."""
        with self._store.write() as uow:
            job_leases.require(uow, job, testing=None)
            current = _find(uow, proposal.id)
            if current.is_closed:
                return current  # A person or another process got there first.
            since = current.model_dump(include={"held", "was_cancelled"})
            if verdict.decision == "approved" and any(since.values()):
                raise activation.StaleBase  # A person stepped in during the test.
            if verdict.experiment and verdict.experiment.comparison and current.picks != proposal.picks:
                raise activation.StaleBase  # It would give away a pick that has just been undone.
            concluded = _conclude(uow, proposal.model_copy(update={"picks": current.picks, **since}), verdict)
            if verdict.decision == "approved":
                stored = uow.cases.by_ids([case.id for case in heldout])
                if any(stored.get(case.id) != case for case in heldout):
                    raise activation.StaleBase  # The proof rests on cases that have since changed.
                self._promote(uow, concluded, baseline, candidate, "pipeline")
            return concluded

    def approve(
        self, proposal: Proposal, ruling: HumanDecision, baseline: Blueprint, candidate: Blueprint, job: Job
    ) -> Proposal:
        with self._store.write() as uow:
            job_leases.require(uow, job)
            return self.approve_in(uow, proposal, ruling, baseline, candidate)

    def approve_in(
        self, uow: UnitOfWork, proposal: Proposal, ruling: HumanDecision, baseline: Blueprint, candidate: Blueprint
    ) -> Proposal:
        approved = self.decide_in(uow, proposal.id, ruling)
        self._promote(uow, approved, baseline, candidate, ruling.actor)
        return approved

    def reject(self, proposal_id: str, ruling: HumanDecision) -> Proposal:
        with self._store.write() as uow:
            return self.decide_in(uow, proposal_id, ruling, allowed=OPEN)

    def decide_in(
        self, uow: UnitOfWork, proposal_id: str, ruling: HumanDecision, allowed: Collection[str] = UNDECIDED
    ) -> Proposal:
        """Records the decision, and activates nothing."""
        proposal = _find(uow, proposal_id)
        require_undecided(proposal, allowed)
        status = "approved" if ruling.approved else "rejected"
        ruling = ruling.model_copy(update={"reason": storable(ruling.reason, self._validator)})
        ruled = proposal.model_copy(update={"status": status, "ruling": ruling})
        uow.proposals.save(ruled)
        if ruling.overrode:
            audit.record(uow, ruling.actor, "proposal.override", proposal.id, gates=[*ruling.overrode])
        audit.record(uow, ruling.actor, f"proposal.{status}", proposal.id)
        waits.pass_on_decision(uow, ruled)
        live_tests.end_trial_if_decided(uow, ruled, ruling.actor)
        return ruled

    def refer(self, uow: UnitOfWork, proposal: Proposal, actor: str) -> None:
        """Reopens a rejected proposal for review. A pending one still waits for its test."""
        if proposal.status == "rejected":
            uow.proposals.save(proposal.model_copy(update={"status": "review"}))
            audit.record(uow, actor, "proposal.review", proposal.id)

    def has_won_a_trial(self, proposal: Proposal, candidate: Blueprint) -> bool:
        with self._store.read() as uow:
            tests = uow.live_tests.all(candidate=candidate.id)
        return any((t.proposal_id, t.baseline, t.status) == (proposal.id, proposal.base, "better") for t in tests)

    def supersede_by(self, newer: Proposal) -> None:
        """Closes earlier cycles' unproven reviews, so that a person has one to look at and not a pile."""
        ruling = HumanDecision(approved=False, actor="cycle", reason=f"Superseded by {newer.id}.")
        with self._store.write() as uow:
            for each in uow.proposals.all():
                if (
                    each.is_rationed
                    and each.status == "review"
                    and each.id != newer.id
                    and not (each.picks or each.held)
                    and each.verdict
                    and not each.verdict.proven
                ):
                    self.decide_in(uow, each.id, ruling, OPEN)

    def note_refused_override(self, proposal: Proposal, actor: str) -> None:
        with self._store.write() as uow:
            audit.record(uow, actor, "override.refused", proposal.id)

    def _promote(
        self, uow: UnitOfWork, proposal: Proposal, baseline: Blueprint, candidate: Blueprint, actor: str
    ) -> None:
        if self._blueprints.active_in(uow).fingerprint != baseline.fingerprint:
            raise activation.StaleBase  # Something was withdrawn from the baseline meanwhile.
        activation.promote(uow, proposal, candidate, actor)
        for other in uow.proposals.all():
            if other.status in OPEN and other.author == AGENT and other.change == proposal.change:
                reason = f"It asked for the same as {proposal.id}."
                self.decide_in(uow, other.id, HumanDecision(approved=True, actor=actor, reason=reason), OPEN)

    def _without_secrets(self, submission: Submission) -> Submission:
        holds_secret = self._validator.secrets_in
        kept = {name: part for name, part in submission.change.changes.items() if not holds_secret(describe(part))}
        prose = {
            name: storable(getattr(submission, name), self._validator) for name in ("rationale", "expected_benefit")
        }
        account = None if holds_secret(repr(submission.account)) else submission.account
        return submission.model_copy(update={"change": ChangeSet(changes=kept), "account": account, **prose})


def require_undecided(proposal: Proposal, allowed: Collection[str] = UNDECIDED) -> None:
    if proposal.status not in allowed or proposal.ruling:
        why = f" {proposal.ruling.reason}".rstrip() if proposal.ruling else ""
        undo = "`asi history` shows its version, and `asi rollback N` moves to any"
        undo = undo if proposal.status == "approved" else "Propose it afresh to reopen it"
        raise Conflict(f"{proposal.id} was already {proposal.status}.{why} {undo}.")


def _find(uow: UnitOfWork, proposal_id: str) -> Proposal:
    proposal = uow.proposals.get(proposal_id)
    if proposal is None:
        raise NotFound(f"There is no proposal {proposal_id!r}. `asi proposals` lists them.")
    return proposal


def _conclude(uow: UnitOfWork, proposal: Proposal, verdict: Verdict) -> Proposal:
    verdict = verdicts.addressed_to(verdict, proposal.id)
    concluded = proposal.model_copy(update={"status": verdict.decision, "verdict": verdict})
    uow.proposals.save(concluded)
    outcomes = {result.gate: result.outcome for result in verdict.gates}
    audit.record(uow, "pipeline", f"proposal.{verdict.decision}", proposal.id, gates={**outcomes})
    waits.pass_on_decision(uow, concluded)
    live_tests.end_trial_if_decided(uow, concluded, "pipeline")
    return concluded
