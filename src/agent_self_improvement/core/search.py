"""Gathers the proposers' ideas and picks a finalist. Only learn cases take part."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

from agent_self_improvement.contracts.artifacts import EXAMPLES, Artifact, Blueprint, ChangeSet, ExampleSet
from agent_self_improvement.contracts.budget import Budget
from agent_self_improvement.contracts.cases import Case
from agent_self_improvement.contracts.errors import AgentFailure, AsiError, BudgetExhausted, MachineryError
from agent_self_improvement.contracts.improvement import Dossier, Proposer, Submission
from agent_self_improvement.contracts.jobs import Job
from agent_self_improvement.contracts.prompts import PromptValidator
from agent_self_improvement.contracts.text import counted, points, shorten
from agent_self_improvement.core import doubts
from agent_self_improvement.core.blueprints import Blueprints
from agent_self_improvement.core.casebook import SEARCH_HALF, Casebook
from agent_self_improvement.core.evaluator import Evaluator
from agent_self_improvement.core.gates import GateChain
from agent_self_improvement.core.race import ROUNDS, Entrant, Race
from agent_self_improvement.core.tally import Tally
from agent_self_improvement.core.workbench import LearnWorkbench

SEARCH_SHARE = 0.6
"""The rest of a job's budget is kept for the proof."""


@dataclass(frozen=True)
class Past:
    """Earlier changes to this version. Proposers see only the first list, which hides how a proof went."""

    unpromoted: Sequence[ChangeSet]
    turned_down: Sequence[ChangeSet]
    largest_pool: int = 0
    """Of the sets of examples that are active or were tried."""


@dataclass
class Findings:
    finalist: Submission | None = None
    notes: list[str] = field(default_factory=list)
    """What was tried or skipped, and how it went."""


@dataclass(frozen=True)
class Search:
    proposers: Mapping[str, Proposer]
    evaluator: Evaluator
    blueprints: Blueprints
    gates: GateChain
    validator: PromptValidator

    async def run(self, baseline: Blueprint, cases: Casebook, past: Past, job: Job, margin: float = 0) -> Findings:
        """With a margin, a change that is only cheaper is the finalist if none is better."""
        whole = job.budget
        job = replace(job, budget=Budget(whole.calls_left * SEARCH_SHARE, whole.usd_left * SEARCH_SHARE, whole))
        findings, cases = Findings(), replace(cases, half=SEARCH_HALF) if job.is_rationed else cases
        entrants: list[Entrant] = []
        sound = await self._without_doubts(cases.learn, findings)
        try:
            for name in self.proposers:
                bench = LearnWorkbench(
                    baseline, past.unpromoted, sound, self.evaluator, self.blueprints, self.validator, job
                )
                for submission in await self._ask(name, bench, findings):
                    # A pool that has barely grown is barely a change, and would waste a try.
                    if not (job.is_rationed and 0 < pool_of(submission.change.changes) < 2 * past.largest_pool):
                        self._enter(submission, baseline, cases, past.turned_down, entrants, findings)
            race = Race(self.evaluator, baseline, cases.learn_sample, job)
            if entrants:
                await race.run(entrants)
            if margin and entrants and not any(entrant.reached for entrant in entrants):
                await race.advance(entrants, ROUNDS[0])  # To learn what each costs.
            if not any(entrant.reached for entrant in entrants):
                findings.notes.append(await self._why_no_race(baseline, cases, job))
        except BudgetExhausted:
            findings.notes.append(
                f"The search used up its {SEARCH_SHARE:.0%} of the budget. Run it again, or raise --max-calls "
                "or --max-usd: results so far are reused for free."
            )
        raced = sorted((e for e in entrants if e.tally.pairs and not e.fault), key=lambda e: (-e.reached, e.rank))
        findings.notes += [
            f"Tried: {shorten(e.submission.rationale, 90)} {points(e.tally.gain)} points on "
            f"{counted(len(e.tally.pairs), 'learn case')}."
            for e in raced
        ]
        findings.notes += [
            f"Dropped for errors: {e.submission.rationale} {shorten(e.tally.errors[-1], 200)}"
            for e in entrants
            if e.fault
        ]
        faults = [e.fault for e in entrants if e.fault]
        if faults and not any(e.tally.answers_differ for e in raced):
            raise faults[0]  # No change that did anything could be scored.
        thrifty = (e for e in raced if margin and e.tally.gain > -margin / 2 and e.tally.comparison().is_cheaper)
        if best := next(chain((e for e in raced if _is_worth_a_test(e.tally)), thrifty), None):
            findings.finalist = best.submission.model_copy(
                update={"rivals": len(entrants), "is_rationed": job.is_rationed}
            )
        return findings

    async def _without_doubts(self, learn: Sequence[Case], findings: Findings) -> list[Case]:
        """Only for proposers. Races keep every case, or they would favour whatever copies its neighbours."""
        if found := await asyncio.to_thread(doubts.among, learn, self.evaluator.kernel.loop.selector):
            findings.notes.append(doubts.summary(found))
        doubted = {doubt.case.id for doubt in found}
        return [case for case in learn if case.id not in doubted]

    async def _ask(self, name: str, bench: LearnWorkbench, findings: Findings) -> list[Submission]:
        try:
            drafts = await self.proposers[name].propose(bench)
            return [Submission(**dict(draft), author=name, studied=frozenset(bench.studied)) for draft in drafts]
        except Exception as error:
            if isinstance(error, AsiError) and not isinstance(error, AgentFailure | MachineryError):
                raise
            findings.notes.append(f"The {name} proposer was skipped: {shorten(str(error) or repr(error), 300)}")
            return []

    def _enter(
        self,
        submission: Submission,
        baseline: Blueprint,
        cases: Casebook,
        turned_down: Sequence[ChangeSet],
        entrants: list[Entrant],
        findings: Findings,
    ) -> None:
        if any(submission.change == entrant.submission.change for entrant in entrants):
            return
        candidate = self.blueprints.candidate(baseline, submission)
        results = self.gates.check(Dossier(submission, baseline, candidate, cases.learn))
        objections = [result.reason for result in results if result.outcome == "fail"]
        if submission.change in turned_down:
            objections.append("It was already turned down.")
        if objections:
            findings.notes.append(f"Not tried: an idea of the {submission.author} proposer. {' '.join(objections)}")
        else:
            entrants.append(Entrant.of(submission, candidate))

    async def _why_no_race(self, baseline: Blueprint, cases: Casebook, job: Job) -> str:
        if await Race(self.evaluator, baseline, cases.learn_sample, job).finds_misses():
            return "No proposer had a change worth trying. More cases, or a stronger proposer_model, may help."
        return "The active version got every sampled learn case right. Add cases that it gets wrong."


def _is_worth_a_test(tally: Tally) -> bool:
    """A weak judge calls everything a tie, and a person may still see the difference."""
    return tally.test.wealth > 1 or (tally.by == "judge" and tally.answers_differ and tally.gain >= 0)


def pool_of(artifacts: Mapping[str, Artifact | None]) -> int:
    """How many cases its examples are picked from, if they are picked for each input."""
    examples = artifacts.get(EXAMPLES)
    return len(examples.cases) if isinstance(examples, ExampleSet) and examples.ranking else 0
