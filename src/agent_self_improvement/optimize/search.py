"""Finds one change worth a proof. Only learn cases take part.

It diagnoses the active version, and races the ideas that cost nothing to draft. The costly proposers then work on
what the winner still gets wrong, and the best of their ideas and of the runners-up is added to it.
"""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain

from agent_self_improvement.cases import suspect_labels
from agent_self_improvement.context.answers import labels_of
from agent_self_improvement.contracts.artifacts import Blueprint, ChangeSet
from agent_self_improvement.contracts.budget import Budget
from agent_self_improvement.contracts.cases import Case
from agent_self_improvement.contracts.errors import BudgetExhausted, InfrastructureError
from agent_self_improvement.contracts.evaluation import CaseResult
from agent_self_improvement.contracts.improvement import Proposer, Submission
from agent_self_improvement.contracts.jobs import Job
from agent_self_improvement.contracts.prompts import PromptValidator
from agent_self_improvement.contracts.stored.search import Account, Diagnosis, Idea
from agent_self_improvement.contracts.text import counted, shorten
from agent_self_improvement.evals.dataset import SEARCH_HALF, Dataset
from agent_self_improvement.evals.evaluator import Evaluator
from agent_self_improvement.experiments.paired_scores import PairedScores
from agent_self_improvement.experiments.successive_halving import CLEAR_LEAD, ROUNDS, Entrant, SuccessiveHalving
from agent_self_improvement.optimize.rejected_candidates import RejectedCandidates
from agent_self_improvement.optimize.search_round import ProposalHistory, SearchRound
from agent_self_improvement.optimize.workbench import LearnWorkbench, TrainingData
from agent_self_improvement.proposals.gates.chain import GateChain
from agent_self_improvement.traces.diagnosis import diagnose
from agent_self_improvement.versions.blueprints import Blueprints

SEARCH_SHARE = 0.6
"""The rest of a job's budget is kept for the proof."""
ROOM_TO_ADD = 0.1
"""Nothing is built on a winner whose model fails a smaller share of cases than this."""
CASES_FOR_AN_ADDITION = 80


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
    may_move: bool = True
    """To another model."""

    async def run(
        self, baseline: Blueprint, cases: Dataset, past: ProposalHistory, job: Job, margin: float = 0
    ) -> Findings:
        """With a margin, a change that is only cheaper is the finalist if none is better."""
        whole = job.budget
        job = replace(job, budget=Budget(whole.calls_left * SEARCH_SHARE, whole.usd_left * SEARCH_SHARE, whole))
        cases, notes = replace(cases, half=SEARCH_HALF) if job.is_rationed else cases, list[str]()
        training_data = await asyncio.to_thread(self._training_data, cases.learn, notes)
        training_data = replace(training_data, corrected=[case for case in cases.resting if case.split == "learn"])
        if training_data.withheld:
            notes.append(
                f"Not tried as examples: {counted(training_data.withheld, 'learn case')} from end users' runs, "
                "as other "
                "users would see their words. To allow that, set share_cases = true under [feedback] in asi.toml."
            )
        state = _SearchState(self, baseline, cases, training_data, past, job, margin, notes)
        try:
            await state.pursue()
        except BudgetExhausted:
            notes.append(
                f"The search used up its {SEARCH_SHARE:.0%} of the budget. Run it again, or raise `max_calls=` "
                "or `max_usd=`: results so far are reused for free."
            )
            return state.findings()
        findings = state.findings()
        state.remember_losers()
        return findings

    def _training_data(self, learn: Sequence[Case], notes: list[str]) -> TrainingData:
        """Only for proposers. Races keep every case, or they would favour whatever copies its neighbours."""
        selector = self.evaluator.kernel.loop.selector
        found, suspects = (
            suspect_labels.among(learn, selector),
            suspect_labels.suspects(learn, selector, suspect_labels.POLLED_IN_A_SEARCH),
        )
        notes += [suspect_labels.summary(each) for each in (found, suspects) if each]
        doubted = {doubt.case.id for doubt in found}
        sound = [case for case in learn if case.id not in doubted]
        return TrainingData(sound, {doubt.case.id for doubt in suspects}, self.evaluator, self.validator, self.may_move)


@dataclass
class _SearchState:
    """One search under way. Whatever it has learned is in its heats, so it is there if the budget runs out."""

    search: Search
    baseline: Blueprint
    cases: Dataset
    training_data: TrainingData
    past: ProposalHistory
    job: Job
    margin: float
    notes: list[str]

    def __post_init__(self) -> None:
        self._first = self._round(self.baseline, self.cases.learn_sample)
        self._second: tuple[Entrant, SearchRound] | None = None
        self._diagnosis = Diagnosis()

    async def pursue(self) -> None:
        first = self._first
        seen = await first.race.survey()
        self._diagnosis = diagnose(seen, labels_of(self.training_data.showable))
        await self._invite(first, seen, costly=False)
        with suppress(InfrastructureError):  # If no later idea can be scored either, `findings` says so.
            await first.run()
        leader = next((e for e in first.ranked[:1] if e.tally.test.wealth >= CLEAR_LEAD), None)
        if leader:
            await self._build_on(leader)
        elif self._diagnosis.causes or not self._diagnosis.cases:
            await self._invite(first, seen, costly=True)
            await first.run()
        if self.margin and first.entrants and not any(entrant.reached for entrant in first.entrants):
            await first.race.advance(first.entrants, ROUNDS[0])  # To learn what each costs.

    async def _build_on(self, leader: Entrant) -> None:
        seen = leader.results
        if sum(graded.evaluation.missed and graded.evaluation.usage.calls > 0 for graded in seen) < ROOM_TO_ADD * len(
            seen
        ):
            return
        unstudied = [case for case in self.cases.learn_sample if case.id not in leader.submission.studied]
        search_round = self._round(leader.blueprint, unstudied[:CASES_FOR_AN_ADDITION])
        self._second = leader, search_round
        for other in self._first.ranked[1:]:
            if _complements(other, leader):
                search_round.enter(other.submission)
        with suppress(InfrastructureError):  # The leader stands without it.
            await self._invite(search_round, seen, costly=True)
            await search_round.run()

    async def _invite(self, search_round: SearchRound, seen: Sequence[CaseResult], *, costly: bool) -> None:
        search, diagnosis = self.search, diagnose(seen, labels_of(self.training_data.showable))
        failed = [*self.past.unpromoted, *search_round.setbacks.recipes]
        for name, proposer in search.proposers.items():
            treats = getattr(proposer, "treats", None)
            if getattr(proposer, "is_costly", False) == costly and (treats is None or diagnosis.allows(*treats)):
                bench = LearnWorkbench(
                    search_round.race.baseline, diagnosis, failed, seen, self.training_data, search.blueprints, self.job
                )
                await search_round.invite(name, proposer, bench)

    def _round(self, base: Blueprint, sample: Sequence[Case]) -> SearchRound:
        search = self.search
        race = SuccessiveHalving(search.evaluator, base, sample, self.job, gives_up=True)
        setbacks = RejectedCandidates(search.evaluator, base, len(self.cases.learn), self.job)
        return SearchRound(race, search.blueprints, search.gates, setbacks, self.past, self.notes, self.cases.learn)

    @property
    def _rounds(self) -> list[SearchRound]:
        return [self._first, *(self._second[1:] if self._second else ())]

    def _is_thrifty(self, tally: PairedScores) -> bool:
        return bool(self.margin) and tally.gain > -self.margin / 2 and tally.comparison().is_cheaper

    def _parts(self) -> list[Entrant]:
        if self._second:
            leader, search_round = self._second
            return [leader, *(e for e in search_round.ranked[:1] if e.tally.test.wealth >= CLEAR_LEAD)]
        ranked = self._first.ranked
        better, cheaper = (
            (e for e in ranked if _is_worth_a_test(e.tally)),
            (e for e in ranked if self._is_thrifty(e.tally)),
        )
        return [*chain(better, cheaper)][:1]

    def findings(self) -> Findings:
        entrants, parts = [entrant for search_round in self._rounds for entrant in search_round.entrants], self._parts()
        faults = [entrant.fault for entrant in entrants if entrant.fault]
        if faults and not any(entrant.tally.answers_differ for entrant in self._first.ranked):
            raise faults[0]  # No change that did anything could be scored.
        ideas = [
            _idea(entrant, is_addition=search_round is not self._first, is_kept=any(entrant is part for part in parts))
            for search_round in self._rounds
            for entrant in search_round.ranked
        ]
        ideas.sort(key=lambda idea: not idea.is_kept)
        remembered = sum(search_round.remembered for search_round in self._rounds)
        notes = [*self.notes, *self._remarks(ideas, remembered)]
        notes += [
            f"Dropped for errors: {e.submission.rationale} {shorten(e.tally.errors[-1], 200)}"
            for e in entrants
            if e.fault
        ]
        if not parts:
            return Findings(None, notes)
        account = Account(diagnosis=self._diagnosis, ideas=tuple(ideas), usage=self.job.budget.spent)
        update = {"rivals": len(entrants) + remembered, "is_rationed": self.job.is_rationed, "account": account}
        return Findings(_joined([part.submission for part in parts]).model_copy(update=update), notes)

    def _remarks(self, ideas: Sequence[Idea], remembered: int) -> list[str]:
        diagnosis, remarks = self._diagnosis, list(map(str, ideas))
        if diagnosis.causes:
            remarks.insert(0, f"Diagnosis: {diagnosis}.")
        if remembered:
            remarks.append(
                f"Not tried again: {counted(remembered, 'idea')} that lost on this version before. "
                "That lapses when the learn cases double or one is edited."
            )
        if diagnosis.cases and not diagnosis.causes and not ideas:
            remarks.append("The active version got every sampled learn case right. Add cases that it gets wrong.")
        elif not ideas:
            remarks.append("No proposer had a change worth trying. More cases, or a stronger proposer_model, may help.")
        return remarks

    def remember_losers(self) -> None:
        for search_round in self._rounds:
            for entrant in search_round.ranked:
                tally = entrant.tally
                if entrant.was_given_up and not (_is_worth_a_test(tally) or self._is_thrifty(tally)):
                    search_round.setbacks.add(entrant.submission.change)


def _is_worth_a_test(tally: PairedScores) -> bool:
    """A weak judge calls everything a tie, and a person may still see the difference."""
    return tally.test.wealth > 1 or (tally.by == "judge" and tally.answers_differ and tally.gain >= 0)


def _complements(other: Entrant, leader: Entrant) -> bool:
    """It helps by itself, changes other artifacts, and does better than the leader on some case."""
    is_apart = other.submission.change.changes.keys().isdisjoint(leader.submission.change.changes)
    return is_apart and other.tally.gain > 0 and any(lead > 0 for lead in other.leads_over(leader))


def _idea(entrant: Entrant, *, is_addition: bool, is_kept: bool) -> Idea:
    return Idea(
        author=entrant.submission.author,
        rationale=entrant.submission.rationale,
        is_addition=is_addition,
        is_kept=is_kept,
        gain=entrant.tally.gain,
        cases=len(entrant.tally.pairs),
        usage=entrant.usage,
    )


def _joined(parts: Sequence[Submission]) -> Submission:
    return Submission(
        change=ChangeSet(changes={name: it for part in parts for name, it in part.change.changes.items()}),
        author=" + ".join(dict.fromkeys(part.author for part in parts)),
        rationale=" ".join(part.rationale for part in parts),
        expected_benefit=" ".join(part.expected_benefit for part in parts).strip(),
        required_tests=tuple(dict.fromkeys(chain.from_iterable(part.required_tests for part in parts))),
        sources={name: refs for part in parts for name, refs in part.sources.items()},
        studied=frozenset().union(*(part.studied for part in parts)),
    )
