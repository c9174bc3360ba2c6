"""Live trials: a share of real traffic for a candidate, until people's ratings decide."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from agent_self_improvement.contracts.components.persistence import Store, UnitOfWork
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.contracts.ids import VersionId
from agent_self_improvement.contracts.improvement import Dossier
from agent_self_improvement.contracts.jobs import Progress
from agent_self_improvement.contracts.proposals import OPERATOR, Proposal
from agent_self_improvement.contracts.settings import Settings
from agent_self_improvement.contracts.stored.ab_tests import DEFAULT_SHARE, LiveTest
from agent_self_improvement.evals.dataset import checks_fingerprint
from agent_self_improvement.evals.preflight import Preflight
from agent_self_improvement.proposals.ab_tests.controller import wants_a_person
from agent_self_improvement.proposals.pipeline import Pipeline
from agent_self_improvement.proposals.store import ProposalStore, require_undecided
from agent_self_improvement.storage import audit
from agent_self_improvement.versions import live_tests
from agent_self_improvement.versions.blueprints import Blueprints
from agent_self_improvement.versions.risk import changes_model, new_permissions


@dataclass(frozen=True)
class Trials:
    _store: Store
    _settings: Settings
    _proposal_store: ProposalStore
    _blueprints: Blueprints
    _pipeline: Pipeline
    _preflight: Preflight

    def latest(self) -> LiveTest | None:
        """Returns the running A/B test, or else the last one."""
        with self._store.read() as uow:
            return uow.live_tests.last(kind="trial")

    def latest_watch(self) -> LiveTest | None:
        """Returns the latest comparison of an activated version with its predecessor, if `watch` is on."""
        with self._store.read() as uow:
            return uow.live_tests.last(kind="watch") if self._settings.watch else None

    async def start(
        self, proposal_id: str, share: float = DEFAULT_SHARE, *, progress: Progress | None = None
    ) -> LiveTest:
        """Starts an A/B test of a proposal, which users' ratings decide.

        Args:
            proposal_id: The proposal's id.
            share: The candidate's share of traffic, from 0 to 1.
            progress: Receives notes and progress as the work goes on.
        """
        if not 0 < share < 1:
            raise InputError(f"A share of {share:g} leaves one side without runs. Give one above 0 and below 1.")
        proposal, baseline = self._proposal_store.get(proposal_id), self._blueprints.active()
        with self._store.read() as uow:
            _require_room_for(uow, proposal, baseline.id)
        self._pipeline.require_overridable(proposal, OPERATOR)
        candidate = self._blueprints.candidate(baseline, proposal)
        if tools := new_permissions(baseline, candidate):
            raise InputError(
                f"{proposal.id} needs a new permission ({', '.join(tools)}), which a trial cannot grant. "
                f"Decide with `asi approve {proposal.id}` or `asi reject {proposal.id}`."
            )
        if changes_model(baseline, candidate):
            self._preflight.connect_models(candidate)
        async with self._pipeline.decision_job(progress) as job:
            cases = self._pipeline.load_cases()
            dossier, today = await self._pipeline.recheck(proposal, baseline, cases, OPERATOR, job)
            terms = {"checks": checks_fingerprint(cases.everything), "needs_review": wants_a_person(today)}
            return self._begin(proposal, dossier, share, terms)

    def _begin(self, proposal: Proposal, dossier: Dossier, share: float, terms: Mapping[str, object]) -> LiveTest:
        baseline, candidate = dossier.baseline.version, dossier.candidate.id
        assert baseline
        with self._store.write() as uow:
            # Again, since the safety cases took time.
            _require_room_for(uow, uow.proposals.get(proposal.id) or proposal, self._blueprints.active_in(uow).id)
            attempt = 1 + len(uow.live_tests.all(candidate=candidate, kind="trial"))
            trial = live_tests.begin(uow, "trial", proposal, baseline, candidate, share=share, attempt=attempt, **terms)
            audit.record(uow, OPERATOR, "trial.started", trial.id, proposal_id=proposal.id, share=share)
            return trial

    def stop(self) -> LiveTest:
        """Stops the running A/B test without a decision."""
        with self._store.write() as uow:
            trial = live_tests.running(uow, "trial")
            if trial is None:
                raise InputError("No trial is running. `asi trial` shows the latest.")
            return live_tests.end(uow, trial, "stopped", OPERATOR, "Stopped by the operator.")


def _require_room_for(uow: UnitOfWork, proposal: Proposal, active: VersionId) -> None:
    require_undecided(proposal)
    if trial := live_tests.running(uow, "trial"):
        raise InputError(
            f"{trial.proposal_id} is already on trial. End that with `agent.trials.stop()`.", code="trial_running"
        )
    if proposal.base != active:
        raise InputError(f"{proposal.id} changes a version that is no longer active. Propose it again on this one.")


def live_news(uow: UnitOfWork, *, is_watching: bool) -> Iterator[str]:
    """What the live tests are doing, or have found since the active version became so."""
    last_move = uow.versions.activations()[-1]
    trial, watch = uow.live_tests.last(kind="trial"), uow.live_tests.last(kind="watch")
    if watch and watch.status == "worse" and last_move.actor == watch.kind:
        yield f"The watch rolled back to version {last_move.version}. {watch.reason}"
    elif watch and watch.status == "running" and is_watching and watch.pairs:
        yield f"Version {last_move.version} is being watched: {watch.figures}."
    if trial and trial.status == "running":
        yield f"{trial.proposal_id} is on trial with {trial.share:.0%} of traffic: {trial.figures}."
    elif trial and (trial.started_at > last_move.at or last_move.actor == trial.kind):
        yield f"The trial of {trial.proposal_id} has ended. {trial.reason}"
