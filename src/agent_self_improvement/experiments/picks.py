"""A person's blind picks between two versions' answers, tested like any other paired scores."""

from dataclasses import dataclass, replace
from functools import cached_property

from agent_self_improvement.contracts.artifacts import Blueprint
from agent_self_improvement.contracts.budget import Usage
from agent_self_improvement.contracts.cases import Case, Split
from agent_self_improvement.contracts.evaluation import Evaluation
from agent_self_improvement.contracts.experiments import BlindPick, Experiment
from agent_self_improvement.contracts.ids import ExperimentId
from agent_self_improvement.contracts.improvement import Proposal
from agent_self_improvement.contracts.jobs import Job
from agent_self_improvement.contracts.records import digest
from agent_self_improvement.evals.dataset import Dataset
from agent_self_improvement.evals.evaluator import Evaluator, PairedResult
from agent_self_improvement.experiments import statistics
from agent_self_improvement.experiments.alpha_budget import AlphaBudget
from agent_self_improvement.experiments.paired_scores import PairedScores


@dataclass(frozen=True)
class BlindTest:
    proposal: Proposal
    baseline: Blueprint
    candidate: Blueprint
    cases: Dataset
    evaluator: Evaluator
    alpha_budget: AlphaBudget

    @cached_property
    def id(self) -> ExperimentId:
        """It does not depend on the cases, so that a person can carry on after more are added."""
        setting = self.evaluator.setting
        return ExperimentId.of(self.proposal.id, setting(self.baseline), setting(self.candidate), "picks")

    @cached_property
    def goal(self) -> float:
        look = self.alpha_budget.find(self.id)
        return statistics.threshold(look.attempt if look else self.alpha_budget.next_attempt())

    @cached_property
    def side(self) -> Split:
        """A test that cannot be won spends no try. Its picks, on learn cases, still inform a review."""
        can_be_won = self.alpha_budget.find(self.id) or self.cases.heldout_size >= statistics.fixes_needed(self.goal)
        return "heldout" if can_be_won else "learn"

    @cached_property
    def sample(self) -> list[Case]:
        ordered = self.cases.heldout_sample(self.id) if self.side == "heldout" else self.cases.learn_sample
        return [case for case in ordered if case.id not in self.proposal.studied]

    @cached_property
    def picks(self) -> list[BlindPick]:
        """A win counts only while its case can be evidence. A loss stays, or removing cases would buy a proof."""
        groups = {case.group for case in self.sample}
        own = (pick for pick in self.proposal.picks if (pick.test, pick.side) == (self.id, self.side))
        return [pick for pick in own if pick.group in groups or pick.difference < 0]

    @property
    def cases_left(self) -> list[Case]:
        seen = {pick.group for pick in self.picks}
        return [case for case in self.sample if case.group not in seen]

    @cached_property
    def paired(self) -> PairedScores:
        paired = PairedScores(self.side, self.goal, len(self.sample), by="person")
        with self.evaluator.store.read() as uow:
            answers = uow.results.by_ids(
                [each for pick in self.picks for each in (pick.baseline_id, pick.candidate_id)]
            )
        for pick in self.picks:
            paired.add_pair(pick, _usage(answers.get(pick.baseline_id)), _usage(answers.get(pick.candidate_id)))
        return paired

    @property
    def is_decided(self) -> bool:
        return self.paired.test.won or self.paired.test.hopeless or self.paired.comparison().high < 0

    async def answers(self, case: Case, job: Job) -> PairedResult:
        job = replace(job, cache_scope=self.id, memory_revision=self.proposal.memory_revision)
        both = await self.evaluator.answers(self.baseline, self.candidate, case, job)
        if self.side == "heldout":
            self.alpha_budget.open(self.id)
        return both

    def shows_candidate_first(self, case: Case) -> bool:
        return int(digest(self.id, case.id, "position"), 16) % 2 == 0

    def pick(self, both: PairedResult, candidate_score: float) -> BlindPick:
        old, new = both
        scores = {"baseline": 1 - candidate_score, "candidate": candidate_score}
        answers = {"baseline_id": old.evaluation.id, "candidate_id": new.evaluation.id}
        where = {"test": self.id, "side": self.side, "group": old.case.group, "case_id": old.case.id}
        return BlindPick.model_validate({**scores, **answers, **where})

    def conclude(self, experiment: Experiment) -> Experiment:
        comparison, look = self.paired.comparison(), self.alpha_budget.find(self.id)
        earlier = self.proposal.verdict and self.proposal.verdict.experiment
        learn = earlier.learn if earlier else None
        sides: dict[str, object] = {"learn": learn, self.side: comparison}
        tested = experiment.model_copy(update={**sides, "attempt": look and look.attempt})
        if look and self.paired.test.won:
            self.alpha_budget.mark_won(look)
            return tested.concluded("proven", "proven", f"Proven: {comparison}.")
        if self.is_decided and not self.paired.test.won:
            return tested.without_gain(comparison)
        why = "" if look else " There are too few held-out cases for picks to prove it."
        why += f" Before the picks: {learn}." if learn and learn.by != "person" else ""
        return tested.concluded(
            "promising", "not_proven" if look else "too_few_cases", f"Not proven: {comparison}.{why}"
        )


def _usage(answer: Evaluation | None) -> Usage:
    return answer.usage if answer else Usage()
