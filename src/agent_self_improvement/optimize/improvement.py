"""`improve` and `propose`: two ways to get a change into the one pipeline."""

import asyncio
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass, replace

from agent_self_improvement.contracts.artifacts import Blueprint, ChangeSet
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.contracts.improvement import OPERATOR, Outcome, Plan, Proposal, Submission
from agent_self_improvement.contracts.jobs import Job, JobKind
from agent_self_improvement.evals.dataset import Dataset
from agent_self_improvement.evals.jobs import JobOptions, announce_tools, connect_models
from agent_self_improvement.experiments import planning
from agent_self_improvement.experiments.checks import required_cases
from agent_self_improvement.experiments.rubric import FEWEST_RATINGS, Rubric
from agent_self_improvement.optimize.refit import Refit, recipe_of
from agent_self_improvement.optimize.savings import shortcut_advice
from agent_self_improvement.optimize.search import Findings, Search
from agent_self_improvement.optimize.search_round import ProposalHistory, pool_of
from agent_self_improvement.proposals.edits import Edit, Editor
from agent_self_improvement.proposals.pipeline import Pipeline
from agent_self_improvement.proposals.review import outcome_of
from agent_self_improvement.proposals.store import OPEN
from agent_self_improvement.versions.backstory import BackstoryFile
from agent_self_improvement.versions.risk import changes_model


@dataclass(frozen=True)
class Improvement:
    pipeline: Pipeline
    search: Search
    editor: Editor
    backstory: BackstoryFile
    rubric: Rubric

    async def improve(self, options: JobOptions, *, dry_run: bool = False) -> Outcome:
        if dry_run:
            return await self.search_or_resume(options.job(self.pipeline.settings.limits), dry_run=True)
        async with self._job("search", options) as job:
            return await self.search_or_resume(job)

    async def refit(self, options: JobOptions, *, dry_run: bool = False) -> Outcome:
        """With no recipe to refit, it searches for one first."""
        if dry_run:
            return self._outcome(None, options.job(self.pipeline.settings.limits), [Refit(self.pipeline).warning()])
        async with self._job("search", options) as job:
            return await self._refit(job)

    async def migrate(self, model: str, options: JobOptions) -> Outcome:
        """Tunes the agent on the new model, and tests the result against today's agent on today's model."""
        async with self._job("search", options) as job:
            return await self._migrate(model, self.pipeline.evaluator.pinning_memory(job))

    async def propose(self, edit: Edit, rationale: str, required_tests: Sequence[str], options: JobOptions) -> Outcome:
        async with self._job("edit", options) as job:
            return await self._propose(edit, rationale, required_tests, job)

    def _job(self, kind: JobKind, options: JobOptions) -> AbstractAsyncContextManager[Job]:
        return self.pipeline.leases.holding(kind, options.job(self.pipeline.settings.limits))

    async def _refit(self, job: Job) -> Outcome:
        pipeline, refit = self.pipeline, Refit(self.pipeline)
        job.progress.note(refit.warning())
        if recipe_of(pipeline.blueprints.active()) is None:
            searched = await self.search_or_resume(job)
            if (task := asyncio.current_task()) and task.cancelling():
                return searched
            if recipe_of(pipeline.blueprints.active()) is None:
                kept = "No examples are picked for each input, so there is nothing to refit. No case was moved."
                return searched.model_copy(
                    update={name: (*getattr(searched, name), kept) for name in ("reasons", "notes")}
                )
        await asyncio.sleep(0)  # A cancellation must come before the held-out cases are given up.
        return self._outcome(await refit.run(pipeline.blueprints.active(), job), job)

    async def _migrate(self, model: str, job: Job) -> Outcome:
        pipeline, loop = self.pipeline, self.pipeline.evaluator.kernel.loop
        today = pipeline.blueprints.active()
        if loop.entry:
            raise InputError("Your function calls its model itself. Change the model there, and run `asi improve`.")
        if loop.endpoint(today).model == loop.catalog.describe(model).model:
            raise InputError(f"The agent is on {model} already. `asi improve` tunes it there.")
        await self.rubric.prepare(job, may_draft=False)
        move = Submission(
            change=ChangeSet(changes=self.editor.set({"model": model}, today)),
            author=OPERATOR,
            rationale=f"Move to {model}.",
        )
        moved, cases, findings = pipeline.blueprints.candidate(today, move), pipeline.load_cases(), Findings()
        connect_models(loop, moved, loop.endpoint(today).model, pipeline.settings.proposer_model)
        announce_tools(loop, moved, job)
        if cases.learn:
            findings = await replace(self.search, may_move=False).run(moved, cases, ProposalHistory([], []), job)
        if tuned := findings.finalist:
            change = ChangeSet(changes={**move.change.changes, **tuned.change.changes})
            move = tuned.model_copy(
                update={"change": change, "author": OPERATOR, "rationale": f"{move.rationale} {tuned.rationale}"}
            )
        return self._outcome(await self._test(pipeline.submit(move, today, job), job), job, findings.notes)

    async def search_or_resume(self, job: Job, *, dry_run: bool = False) -> Outcome:
        pipeline, loop = self.pipeline, self.pipeline.evaluator.kernel.loop
        job = pipeline.evaluator.pinning_memory(job)
        if wait := await self.rubric.prepare(job, may_draft=not dry_run):
            return self._outcome(None, job, [wait])
        baseline, cases = pipeline.blueprints.active(), pipeline.load_cases()
        announce_tools(loop, baseline, job)
        in_hand = {lease.testing for lease in pipeline.leases.running()}
        waiting = [each for each in pipeline.proposal_store.all() if each.needs_testing and each.id not in in_hand]
        if waiting and not dry_run:
            return await self._resume(waiting, job)

        plan = planning.plan(baseline, cases, pipeline.heldout_test.ledger.next_attempt(), loop, job.budget)
        if dry_run:
            first = [f"It would first finish testing {proposal.id}, and stop there." for proposal in waiting]
            return self._outcome(None, job, [*first, *plan.statements], plan)
        if obstacle := _obstacle(cases, plan, pipeline.settings.scorer):
            return self._outcome(None, job, [obstacle], plan)
        for statement in plan.statements:
            job.progress.note(statement)
        connect_models(loop, baseline, pipeline.settings.proposer_model, *pipeline.settings.gates.allowed_models)

        margin = pipeline.settings.evidence.margin if pipeline.heldout_test.can_show_no_worse(cases.heldout_size) else 0
        findings = await self.search.run(baseline, cases, self._past(baseline, cases), job, margin)
        if findings.finalist is None:
            findings.notes += await self._shortcut_advice(cases, job)
            return self._outcome(None, job, ["No change did better than the active version.", *findings.notes], plan)
        proposal = await self._test(pipeline.submit(findings.finalist, baseline, job), job)
        if job.is_rationed and proposal.status != "rejected":
            pipeline.proposal_store.supersede_by(proposal)
        if not job.is_rationed:
            with suppress(asyncio.CancelledError):  # It comes too late, and the person must hear the verdict.
                if proposal.status == "approved":
                    findings.notes += await asyncio.to_thread(Refit(pipeline).advice, pipeline.blueprints.active())
                findings.notes += await self._shortcut_advice(cases, job)
        return self._outcome(proposal, job, findings.notes, plan)

    async def _shortcut_advice(self, cases: Dataset, job: Job) -> list[str]:
        if job.is_rationed or "labels" not in self.search.proposers:
            return []
        active, loop = self.pipeline.blueprints.active(), self.pipeline.evaluator.kernel.loop
        return await asyncio.to_thread(shortcut_advice, active, cases.learn, self.search.validator, loop)

    async def _propose(self, edit: Edit, rationale: str, required_tests: Sequence[str], job: Job) -> Outcome:
        pipeline, baseline = self.pipeline, self.pipeline.blueprints.active()
        change = self.editor.change_for(edit, baseline)
        await self.rubric.prepare(job, may_draft=False)
        self._require_known(required_tests)
        submission = Submission(
            change=change,
            author=OPERATOR,
            rationale=rationale or (f"Edit {', '.join(change.changes)}." if change.changes else "It is so already."),
            required_tests=tuple(required_tests),
        )
        candidate = pipeline.blueprints.candidate(baseline, submission)
        if changes_model(baseline, candidate):
            connect_models(pipeline.evaluator.kernel.loop, candidate)
        proposal = pipeline.submit(submission, baseline, job)
        if edit.backstory is not None and edit.name is None and proposal.change == change:
            self.backstory.note_proposed(edit.backstory)
        return self._outcome(await self._test(proposal, job), job)

    async def _test(self, proposal: Proposal, job: Job) -> Proposal:
        return await self.pipeline.test(proposal, job) if proposal.status in OPEN else proposal

    async def _resume(self, waiting: list[Proposal], job: Job) -> Outcome:
        """Finishes what an earlier job left, and starts no new search: the same command resumes."""
        tested = []
        for proposal in waiting:
            job.progress.note(f"Carrying on with {proposal.id}. To drop it instead: asi reject {proposal.id}")
            tested.append(await self.pipeline.test(proposal, job))
        *others, best = sorted(tested, key=lambda each: (each.status == "approved", each.status == "review"))
        return self._outcome(best, job, [f"Also tested {other.id}: {other.status}." for other in others])

    def _past(self, baseline: Blueprint, cases: Dataset) -> ProposalHistory:
        unpromoted, turned_down, pools = [], [], [pool_of(baseline.artifacts)]
        for proposal in self.pipeline.proposal_store.all():
            pools.append(pool_of(proposal.change.changes) if proposal.base == baseline.id else 0)
            verdict = proposal.verdict
            binding = proposal.ruling or (verdict and self.pipeline.still_holds(verdict, baseline, cases))
            if proposal.base != baseline.id or proposal.status in ("approved", "cancelled") or not binding:
                continue
            if proposal.status == "rejected":
                turned_down.append(proposal.change)
            if proposal.status == "rejected" or (verdict and verdict.experiment and verdict.experiment.heldout):
                unpromoted.append(proposal.change)
        return ProposalHistory(unpromoted, turned_down, max(pools))

    def _require_known(self, requirements: Sequence[str]) -> None:
        cases = self.pipeline.load_cases().everything if requirements else []
        for requirement in requirements:
            matched = required_cases(requirement, cases)
            path = self.pipeline.evaluator.scoring.folder / requirement.partition("::")[0]
            if not (path.exists() if matched is None else matched):
                raise InputError(
                    f"Nothing matches the required test {requirement!r}. Give tag:NAME, a case's id or a pytest path."
                )

    def _outcome(
        self, proposal: Proposal | None, job: Job, notes: Sequence[str] = (), plan: Plan | None = None
    ) -> Outcome:
        self.backstory.sync()
        return outcome_of(proposal, self.pipeline.blueprints, job, notes).model_copy(update={"plan": plan})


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
