"""Counts each rating towards the live tests, and acts when one is clear."""

from dataclasses import dataclass

from agent_self_improvement.contracts.components.persistence import Store, UnitOfWork
from agent_self_improvement.contracts.events import ModelReplied, RunResumed
from agent_self_improvement.contracts.proposals import HumanDecision, Proposal, Verdict
from agent_self_improvement.contracts.runs import ENDED, Feedback, Run
from agent_self_improvement.contracts.settings import Settings
from agent_self_improvement.contracts.stored.ab_tests import Finding, LiveTest
from agent_self_improvement.evals.dataset import checks_fingerprint
from agent_self_improvement.proposals.ab_tests import pairing
from agent_self_improvement.proposals.gates.usefulness import USEFULNESS_GATE
from agent_self_improvement.proposals.store import ProposalStore
from agent_self_improvement.runtime.durability import run_control
from agent_self_improvement.text.words import bare
from agent_self_improvement.versions import activation, live_tests
from agent_self_improvement.versions.blueprints import Blueprints
from agent_self_improvement.versions.traffic import TrafficRouter

TRIAL, WATCH = "trial", "watch"


@dataclass(frozen=True)
class ABTestController:
    store: Store
    settings: Settings
    blueprints: Blueprints
    proposal_store: ProposalStore
    traffic: TrafficRouter

    def count(self, feedback: Feedback) -> None:
        """Only a run's first rating counts, so that a later one cannot change a result."""
        if feedback.rating is None:
            return
        with self.store.write() as uow:
            run, state = run_control.find_root(uow, feedback.run_id), uow.state.get()
            if not _counts_for_a_version(feedback, run) or uow.ratings.has_run(run.id):
                return
            uow.state.update(ratings=(number := state.ratings + 1))
            earned = feedback.rating if _is_the_versions_own(run) else 0
            rating = pairing.record(uow.ratings, number, run.id, run.version_id, feedback.user, earned)
            # The watch goes first: if it rolls back, the trial has lost its baseline, and ends.
            for kind in ("watch", "trial") if self.settings.watch else ("trial",):
                test = live_tests.running(uow, kind)
                if test and rating.version_id in (test.baseline, test.candidate):
                    test = pairing.advance(uow.ratings, test, rating)
                    uow.live_tests.save(test)
                    act = self._act_on_trial if kind == "trial" else _act_on_watch
                    act(uow, test, pairing.finding(uow.ratings, test))

    def _act_on_trial(self, uow: UnitOfWork, trial: LiveTest, finding: Finding | None) -> None:
        candidate = self.traffic.candidate(uow, trial)
        if candidate.id != trial.candidate:
            reason = "The candidate lost a rule, as a case that it came from was edited or removed."
            live_tests.end(uow, trial, "stopped", TRIAL, reason)
            return
        if finding is None:
            return
        proposal, reason = uow.proposals.get(trial.proposal_id), f"It is clearly {finding}: {trial.figures}."
        assert proposal, "a proposal is never removed"
        is_held = finding == "better" and self._needs_review(uow, trial, proposal)
        live_tests.end(uow, trial, finding, TRIAL, reason + " A person must approve it." * is_held)
        ruling = HumanDecision(approved=finding == "better", actor=TRIAL, reason=reason, proven=finding == "better")
        if is_held:
            self.proposal_store.refer(uow, proposal, TRIAL)
        elif ruling.approved:
            self.proposal_store.approve_in(uow, proposal, ruling, self.blueprints.active_in(uow), candidate)
        else:
            self.proposal_store.decide_in(uow, proposal.id, ruling)

    def _needs_review(self, uow: UnitOfWork, trial: LiveTest, proposal: Proposal) -> bool:
        if trial.needs_review or proposal.held or proposal.was_cancelled or self.settings.gates.always_review:
            return True
        if not trial.is_borne_out:
            return True
        # An untested proposal has not met the golden cases, and none has met those that came during the trial.
        if proposal.verdict is None or proposal.needs_testing or wants_a_person(proposal.verdict):
            return True
        return trial.checks != checks_fingerprint(uow.cases.in_split("learn") + uow.cases.in_split("heldout"))


def _act_on_watch(uow: UnitOfWork, watch: LiveTest, finding: Finding | None) -> None:
    if finding == "worse":
        reason = f"Version {uow.state.get().active} was withdrawn as clearly worse: {watch.figures}."
        live_tests.end(uow, watch, finding, WATCH, reason)
        activation.roll_back(uow, watch.baseline_number, WATCH, reason)


def _counts_for_a_version(feedback: Feedback, run: Run) -> bool:
    """A rating does not count if it is on another user's run, or if the run changed its version or still may."""
    is_anothers = None not in (feedback.user, run.user) and feedback.user != run.user
    left_its_trial = run.trial_id is not None and run.version is not None
    switched = any(isinstance(event, RunResumed) and event.switched_from for event in run.events)
    return run.status in ENDED and not (is_anothers or left_its_trial or switched)


def _is_the_versions_own(run: Run) -> bool:
    """When it was unsure, a person answered for it. Leaving such runs out would flatter it too."""
    if run.scored is None or run.scored.then == "answer":
        return True
    before = run.events[: run.events.index(run.scored)]
    drafts = [event.message.text for event in before if isinstance(event, ModelReplied)]
    return bare(drafts[-1]) == bare(run.output)


def wants_a_person(verdict: Verdict) -> bool:
    """Live ratings can replace a missing held-out proof, but cannot answer any other gate's concern."""
    raised = {(result.gate, result.outcome) for result in verdict.gates if result.blocks_activation}
    return bool(raised - {(USEFULNESS_GATE, "review")})
