"""`improve` and `propose`: two ways to get a change into the one pipeline."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from agent_self_improvement.contracts.artifacts import Blueprint, ChangeSet
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.contracts.improvement import Submission
from agent_self_improvement.contracts.jobs import Job, JobKind
from agent_self_improvement.contracts.proposals import OPERATOR, Proposal
from agent_self_improvement.contracts.settings import Settings
from agent_self_improvement.evals.dataset import Dataset
from agent_self_improvement.evals.jobs import JobOptions
from agent_self_improvement.evals.preflight import Preflight
from agent_self_improvement.experiments.checks import required_cases
from agent_self_improvement.experiments.heldout_test import HeldoutTest
from agent_self_improvement.experiments.planning.planner import Plan, Planner
from agent_self_improvement.experiments.rubric import FEWEST_RATINGS, Rubric
from agent_self_improvement.insights.tracker import Insights
from agent_self_improvement.optimize.refit import Refit, retrieved_examples
from agent_self_improvement.optimize.savings import shortcut_advice
from agent_self_improvement.optimize.search.history import ProposalHistory, pool_of
from agent_self_improvement.optimize.search.pool import SearchTask
from agent_self_improvement.optimize.search.runner import SEARCH_SHARE, OptimizerRunner, SearchResult
from agent_self_improvement.optimize.services import SearchServices
from agent_self_improvement.proposals.edits import Edit, Editor
from agent_self_improvement.proposals.job_leases import Leases
from agent_self_improvement.proposals.outcome import Outcome
from agent_self_improvement.proposals.pipeline import Pipeline
from agent_self_improvement.proposals.review import outcome_of
from agent_self_improvement.proposals.store import OPEN, ProposalStore
from agent_self_improvement.text.formatting import counted
from agent_self_improvement.versions.blueprints import Blueprints
from agent_self_improvement.versions.prompt_files import PromptFiles
from agent_self_improvement.versions.risk import changes_model

REPLAYED = "Every reply came from the cache. To ask again, use `agent.improve(use_cache=False)`."
NOT_REPRODUCED = "If the fault did not recur on its cases, give this agent the prompt and model that made those runs."


@dataclass(frozen=True)
class Improvement:
    services: SearchServices
    pipeline: Pipeline
    proposal_store: ProposalStore
    leases: Leases
    heldout_test: HeldoutTest
    optimizer: OptimizerRunner
    editor: Editor
    files: PromptFiles
    rubric: Rubric
    preflight: Preflight
    folder: Path
    """Where the paths of required tests start."""
    insights: Insights
    insight: str | None = None
    """The one that a search works on, in place of the learn cases."""

    def with_optimizer(self, name: str | None, only: Sequence[str] = ()) -> "Improvement":
        """Uses another optimizer than the one in the settings. A wrong name raises here, before anything is spent."""
        optimizer = replace(self.optimizer, name=name or self.optimizer.name, only=only)
        optimizer.load()
        return replace(self, optimizer=optimizer)

    def with_insight(self, insight_id: str | None, *, refit: bool = False) -> "Improvement":
        if insight_id is None:
            return self
        if refit:
            raise InputError("A refit trains on all the cases, so it takes no insight. Leave one of them out.")
        return replace(self, insight=self.insights.get(insight_id).id)

    async def improve(self, options: JobOptions, *, dry_run: bool = False) -> Outcome:
        if dry_run:
            return await self.search_or_resume(options.job(self._settings.limits), dry_run=True)
        async with self._job("search", options) as job:
            return await self.search_or_resume(job)

    async def refit(self, options: JobOptions, *, dry_run: bool = False) -> Outcome:
        """Adds the held-out cases to the example pool. If the agent has no pool yet, it searches first."""
        if dry_run:
            return self._outcome(None, options.job(self._settings.limits), [self._refitter.warning()])
        async with self._job("search", options) as job:
            return await self._refit(job)

    async def migrate(self, model: str, options: JobOptions) -> Outcome:
        """Tunes the agent on the new model, and tests the result against the active version on its own model."""
        async with self._job("search", options) as job:
            return await self._migrate(model, self.services.evaluator.pinning_memory(job))

    async def propose(self, edit: Edit, rationale: str, required_tests: Sequence[str], options: JobOptions) -> Outcome:
        async with self._job("edit", options) as job:
            return await self._propose(edit, rationale, required_tests, job)

    async def search_or_resume(self, job: Job, *, dry_run: bool = False) -> Outcome:
        """Finishes any test that an earlier job left. If there is none, it searches and tests the finalist."""
        settings, job = self._settings, self.services.evaluator.pinning_memory(job)
        if wait := await self._prepare_cases(job, dry_run=dry_run):
            return self._outcome(None, job, [wait])
        baseline, cases = self._blueprints.active(), self.pipeline.load_cases()
        self.preflight.announce_tools(baseline, job)
        being_tested = {lease.testing for lease in self.leases.running()}
        waiting = [each for each in self.proposal_store.all() if each.needs_testing and each.id not in being_tested]
        if waiting and not dry_run:
            return await self._resume(waiting, job)

        searched = cases.of_insights([self.insight]) if self.insight else cases
        plan = self._plan(baseline, searched, job)
        if dry_run:
            first = [f"It would first finish testing {proposal.id}, and stop there." for proposal in waiting]
            return self._outcome(None, job, [*first, *plan.statements], plan=plan)
        if obstacle := self._files_obstacle(baseline) or _obstacle(searched, plan, settings.scorer):
            self._note_search()
            return self._outcome(None, job, [obstacle], plan=plan)
        for statement in plan.statements:
            job.progress.note(statement)
        self.preflight.connect_models(baseline, settings.proposer_model, *settings.gates.allowed_models)

        margin = settings.evidence.margin if self.heldout_test.can_show_no_worse(searched.heldout_size) else 0
        found = await self.optimizer.run(SearchTask(baseline, self._history(baseline, cases), margin), searched, job)
        if found.finalist is None:
            self._note_search()
            notes = ["No change was shown to beat the active version.", *found.notes]
            notes += [] if job.spent.calls or settings.is_wrapped else [REPLAYED]  # A function's calls may go unseen.
            notes += [NOT_REPRODUCED] if self.insight else await self._shortcut_advice(cases, job)
            return self._outcome(None, job, notes, plan=plan, candidates=found.candidates)
        proposal, notes = await self._test(self._submit(found.finalist, baseline, job), job), [*found.notes]
        if job.is_rationed and proposal.status != "rejected" and not self.insight:
            self.proposal_store.supersede_by(proposal)
        if not job.is_rationed:
            with suppress(asyncio.CancelledError):  # The verdict is already stored, so the person must still hear it.
                if proposal.status == "approved":
                    notes += await asyncio.to_thread(self._refitter.advice, self._blueprints.active())
                notes += await self._shortcut_advice(cases, job)
        return self._outcome(proposal, job, notes, plan=plan, candidates=found.candidates)

    async def _prepare_cases(self, job: Job, *, dry_run: bool) -> str | None:
        """Says why the job stops here, if it does. An insight has its own check, and needs no rubric."""
        if self.insight is None:
            return await self.rubric.prepare(job, may_draft=not dry_run)
        if dry_run:
            return self.insights.describe_search(self.insight)
        await asyncio.to_thread(self.insights.prepare, self.insight)
        return None

    def _submit(self, finalist: Submission, baseline: Blueprint, job: Job) -> Proposal:
        proposal = self.pipeline.submit(finalist, baseline, job)
        self._note_search(proposal)
        return proposal

    def _note_search(self, *proposed: Proposal) -> None:
        if self.insight:
            self.insights.note_search(self.insight, *(proposal.id for proposal in proposed))

    async def _refit(self, job: Job) -> Outcome:
        job.progress.note(self._refitter.warning())
        if retrieved_examples(self._blueprints.active()) is None:
            searched = await self.search_or_resume(job)
            if (task := asyncio.current_task()) and task.cancelling():
                return searched
            if retrieved_examples(self._blueprints.active()) is None:
                note = "No examples are picked for each input, so there is nothing to refit. No case was moved."
                return searched.model_copy(
                    update={"reasons": (*searched.reasons, note), "notes": (*searched.notes, note)}
                )
        await asyncio.sleep(0)  # A cancellation must come before the held-out cases are given up.
        return self._outcome(await self._refitter.run(self._blueprints.active(), job), job)

    async def _migrate(self, model: str, job: Job) -> Outcome:
        active = self._blueprints.active()
        old_model = self.services.endpoint(active).model
        if self._settings.is_wrapped:
            raise InputError("Your code calls its model itself. Change the model there, and run `asi improve`.")
        if old_model == self.services.catalog.describe(model).model:
            raise InputError(f"The agent is on {model} already. `asi improve` tunes it there.")
        await self.rubric.prepare(job, may_draft=False)
        move = Submission(
            change=ChangeSet(changes=self.editor.set({"model": model}, active)),
            author=OPERATOR,
            rationale=f"Move to {model}.",
        )
        moved, cases, found = self._blueprints.candidate(active, move), self.pipeline.load_cases(), SearchResult()
        self.preflight.connect_models(moved, old_model, self._settings.proposer_model)
        self.preflight.announce_tools(moved, job)
        if cases.learn:
            found = await self.optimizer.run(SearchTask(moved, may_change_model=False), cases, job)
        if tuned := found.finalist:
            change = ChangeSet(changes={**move.change.changes, **tuned.change.changes})
            move = tuned.model_copy(
                update={"change": change, "author": OPERATOR, "rationale": f"{move.rationale} {tuned.rationale}"}
            )
        proposal = await self._test(self.pipeline.submit(move, active, job), job)
        return self._outcome(proposal, job, found.notes, candidates=found.candidates)

    async def _propose(self, edit: Edit, rationale: str, required_tests: Sequence[str], job: Job) -> Outcome:
        baseline = self._blueprints.active()
        change = self.change_for(edit, baseline)
        await self.rubric.prepare(job, may_draft=False)
        self._require_known(required_tests)
        submission = Submission(
            change=change,
            author=OPERATOR,
            rationale=rationale or (f"Edit {', '.join(change.changes)}." if change.changes else "No change."),
            required_tests=tuple(required_tests),
        )
        candidate = self._blueprints.candidate(baseline, submission)
        if changes_model(baseline, candidate):
            self.preflight.connect_models(candidate)
        proposal = self.pipeline.submit(submission, baseline, job)
        if edit.name is None and proposal.change == change:
            self.files.backstory.note_proposed(
                candidate.backstory_with_rules if edit.backstory is None else edit.backstory
            )
        return self._outcome(await self._test(proposal, job), job)

    def change_for(self, edit: Edit, baseline: Blueprint) -> ChangeSet:
        if edit.is_empty and (as_they_stand := self.files.edits(baseline)).changes:
            return as_they_stand
        if edit.backstory is not None and edit.name is None and not self.files.backstory.shows(baseline):
            raise InputError(
                "This agent has no backstory, as its prompts are the `files` in asi.toml. "
                "Edit those, and test them with `agent.propose()`.",
                code="no_backstory",
            )
        return self.editor.change_for(edit, baseline)

    def _files_obstacle(self, baseline: Blueprint) -> str | None:
        """A search from the active text could not be written over an edit, and would lack that edit."""
        if edited := self.files.unproposed():
            return (
                f"{', '.join(edited)} has changed since version {baseline.number}, so nothing was spent. "
                "Test the files as they stand with `agent.propose()`, or discard the edit with git."
            )
        if self._settings.command and not baseline.files:
            return "A command is improved through its files, and none is tracked. List some as `files` in asi.toml."
        return None

    async def _test(self, proposal: Proposal, job: Job) -> Proposal:
        return await self.pipeline.test(proposal, job) if proposal.status in OPEN else proposal

    async def _resume(self, waiting: list[Proposal], job: Job) -> Outcome:
        tested = []
        for proposal in waiting:
            job.progress.note(f"Carrying on with {proposal.id}. To drop it instead: asi reject {proposal.id}")
            tested.append(await self.pipeline.test(proposal, job))
        *others, best = sorted(tested, key=lambda each: (each.status == "approved", each.status == "review"))
        return self._outcome(best, job, [f"Also tested {other.id}: {other.status}." for other in others])

    def _plan(self, baseline: Blueprint, cases: Dataset, job: Job) -> Plan:
        planner = Planner(self._settings, self.services.toolbox, self.services.catalog, SEARCH_SHARE)
        plan = planner.plan(baseline, cases, self.heldout_test.next_attempt, job.budget)
        about_the_insight = f"{counted(len(cases.learn), 'case')} from the insight's runs to search on."
        return plan.model_copy(update={"statements": (about_the_insight,)}) if self.insight else plan

    def _history(self, baseline: Blueprint, cases: Dataset) -> ProposalHistory:
        unpromoted, rejected, pools = [], [], [pool_of(baseline.artifacts)]
        for proposal in (each for each in self.proposal_store.all() if each.base == baseline.id):
            pools.append(pool_of(proposal.change.changes))
            verdict = proposal.verdict
            still_applies = proposal.ruling or (verdict and self.pipeline.still_holds(verdict, baseline, cases))
            if proposal.status in ("approved", "cancelled") or not still_applies:
                continue
            if proposal.status == "rejected":
                rejected.append(proposal.change)
            if proposal.status == "rejected" or (verdict and verdict.experiment and verdict.experiment.heldout):
                unpromoted.append(proposal.change)
        return ProposalHistory(unpromoted, rejected, max(pools))

    async def _shortcut_advice(self, cases: Dataset, job: Job) -> list[str]:
        if job.is_rationed or "labels" not in self.optimizer.proposers:
            return []
        return await asyncio.to_thread(shortcut_advice, self._blueprints.active(), cases.learn, self.services)

    def _require_known(self, requirements: Sequence[str]) -> None:
        cases = self.pipeline.load_cases().everything if requirements else []
        for requirement in requirements:
            matched = required_cases(requirement, cases)
            path = self.folder / requirement.partition("::")[0]
            if not (path.exists() if matched is None else matched):
                raise InputError(
                    f"Nothing matches the required test {requirement!r}. Give tag:NAME, a case's id or a pytest path."
                )

    @asynccontextmanager
    async def _job(self, kind: JobKind, options: JobOptions) -> AsyncIterator[Job]:
        evaluator = self.services.evaluator
        async with self.leases.holding(kind, options.job(self._settings.limits)) as job:
            try:
                with evaluator.resumption.of(job, "last_improve", asked=options.resume) as job:
                    yield job
            finally:
                await evaluator.release(job)

    def _outcome(self, proposal: Proposal | None, job: Job, notes: Sequence[str] = (), **fields: object) -> Outcome:
        return outcome_of(proposal, self._blueprints, job, notes).model_copy(update=fields)

    @property
    def _settings(self) -> Settings:
        return self.services.settings

    @property
    def _blueprints(self) -> Blueprints:
        return self.services.blueprints

    @property
    def _refitter(self) -> Refit:
        return Refit(self.services, self.pipeline)


def _obstacle(cases: Dataset, plan: Plan, scorer: str) -> str | None:
    if cases.unscorable and not cases.learn:
        return f"The {scorer} scorer can score none of the learn cases. `asi eval` says why."
    if not cases.learn:
        return (
            "There are no cases to learn from. Add some with `asi cases add FILE`, or judge runs with `asi label`. "
            f"{FEWEST_RATINGS} rated runs are enough to start on."
        )
    if plan.max_calls < plan.fewest_calls:
        return (
            f"The budget of {plan.max_calls} calls is too small: even the clearest gain takes {plan.fewest_calls}. "
            f"Nothing was spent. Raise `max_calls=`; about {plan.likely_calls:,} is comfortable."
        )
    return None
