"""A blind test: both versions answer inputs in a random order, and someone picks between the answers that differ.

An input on which they agree is a tie. It leaves the e-value as it was, and counts in the gain. So the gain is in points
over all inputs, though only the disputed ones are labelled.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import takewhile
from typing import Literal

from agent_self_improvement._util.concurrency import in_order
from agent_self_improvement.contracts.artifacts import Blueprint
from agent_self_improvement.contracts.budget import Usage
from agent_self_improvement.contracts.cases import Case, Split
from agent_self_improvement.contracts.components.judging import JudgeInput
from agent_self_improvement.contracts.errors import BudgetExhausted, InfrastructureError
from agent_self_improvement.contracts.evaluation import Evaluation
from agent_self_improvement.contracts.experiments import BlindPick, Comparison, Experiment
from agent_self_improvement.contracts.ids import CaseId, ExperimentId
from agent_self_improvement.contracts.jobs import Job
from agent_self_improvement.contracts.proposals import Proposal
from agent_self_improvement.contracts.records import digest
from agent_self_improvement.evals.dataset import Dataset
from agent_self_improvement.evals.evaluator import Evaluator
from agent_self_improvement.evals.judging import substance
from agent_self_improvement.experiments import estimate, statistics
from agent_self_improvement.experiments.alpha_budget import AlphaBudget
from agent_self_improvement.experiments.paired_scores import ERRORS_TOLERATED, PairedScores, error_of
from agent_self_improvement.experiments.picks.log import PickLog

Choice = Literal["a", "b", "same", "neither"]

RESUMES = "The picks so far are kept. Once that is fixed, run it again."
_LOSS = {"baseline": 1.0, "candidate": 0.0, "is_waiting": False}


@dataclass(frozen=True)
class BlindTest:
    proposal: Proposal
    baseline: Blueprint
    candidate: Blueprint
    cases: Dataset
    evaluator: Evaluator
    alpha_budget: AlphaBudget
    follows: Experiment | None = None
    """The proof, if this is the fixed sample that measures its gain."""

    @cached_property
    def id(self) -> ExperimentId:
        """It does not depend on the cases, so that a person can carry on after more are added."""
        if self.follows:
            return ExperimentId.of(self.follows.id, "estimate")
        setting = self.evaluator.setting
        return ExperimentId.of(self.proposal.id, setting(self.baseline), setting(self.candidate), "picks")

    @cached_property
    def goal(self) -> float:
        look = self.alpha_budget.find(self.id)
        return statistics.threshold(look.attempt if look else self.alpha_budget.next_attempt())

    @cached_property
    def side(self) -> Split:
        """A test that cannot be won spends no try. Its picks, on learn cases, still inform a review."""
        if self.follows or self.alpha_budget.find(self.id):
            return "heldout"
        return "heldout" if self.cases.heldout_size >= statistics.fixes_needed(self.goal) else "learn"

    @cached_property
    def eligible(self) -> dict[CaseId, Case]:
        cases = self.cases.heldout if self.side == "heldout" else self.cases.learn
        barred = self.cases.spoken_for if self.side == "heldout" else ()
        return {case.id: case for case in cases if case.group not in barred and case.id not in self.proposal.studied}

    @cached_property
    def sample(self) -> list[Case]:
        """Traffic comes first, as the gain is meant to hold for it. Labelled cases make up the number."""
        ordered = self.cases.heldout_sample(self.id) if self.side == "heldout" else self.cases.learn_sample
        sample = sorted((case for case in ordered if case.id in self.eligible), key=lambda case: not case.is_open)
        if self.follows and (proof := self.follows.heldout):
            unused = estimate.unused(sample, proof, self.cases)
            return unused[: estimate.size(proof, len(unused), self.evaluator.settings.evidence)]
        return sample

    @cached_property
    def log(self) -> PickLog:
        """Removing a case must not buy a proof. So its win goes, its loss stays, and a pair left waiting is lost."""
        picks = []
        for pick in (each for each in self.proposal.picks if (each.test, each.side) == (self.id, self.side)):
            if pick.case_id in self.eligible or pick.difference < 0:
                picks.append(pick)
            elif pick.is_waiting:
                picks.append(pick.model_copy(update=_LOSS))
        return PickLog(picks, None if self.follows else self.goal, len(self.sample))

    @cached_property
    def cases_left(self) -> list[Case]:
        """Those that neither version has answered for this test."""
        picks = self.log.picks
        # A group's name changes when a new case links it to another.
        seen = {pick.group for pick in picks} | {c.group for p in picks if (c := self.eligible.get(p.case_id))}
        left = [case for case in self.sample if case.group not in seen]
        return left[: max(0, len(self.sample) - len(picks))] if self.follows else left

    @property
    def is_over(self) -> bool:
        return self.log.is_decided or not (self.log.waiting or self.cases_left)

    async def find_dispute(self, found: list[BlindPick], job: Job) -> None:
        """Answers the next inputs until two answers differ. `found` keeps the picks, even if an error ends the search.

        Those that were under way by then are kept too. Run again later, a failure would get a second chance.
        """
        job.progress.stage("Looking for answers that differ", len(self.cases_left))

        def is_found() -> bool:
            return any(pick.is_waiting for pick in found)

        cases = takewhile(lambda _: not is_found(), self.cases_left[: self.log.ties_allowed])
        width = self.evaluator.kernel.models.endpoint(self.candidate).concurrency
        try:
            async with in_order(partial(self.answer, job=job), cases, width) as picks:
                async for pick in picks:
                    if pick.is_waiting and self.side == "heldout" and not self.follows:
                        self.alpha_budget.open(self.id)
                    found.append(pick)
                    job.progress.advance(job.spent)
                    self._require_working(found)
        except (BudgetExhausted, InfrastructureError):
            if not is_found():
                raise

    def _require_working(self, found: list[BlindPick]) -> None:
        """If both versions fail time after time, the cause is elsewhere, as a missing key is. Those are no ties."""
        last = found[-ERRORS_TOLERATED:]
        if len(last) == ERRORS_TOLERATED and not any(pick.baseline or pick.candidate for pick in last):
            del found[-ERRORS_TOLERATED:]
            reason = answers[0].reason if (answers := self.answers(last[-1])) else ""
            raise InfrastructureError(f"{reason}\nBoth versions failed on {len(last)} inputs in a row. {RESUMES}")

    async def answer(self, case: Case, job: Job) -> BlindPick:
        """Has both versions answer. The pick is a tie if they agree, and otherwise waits for a choice.

        The answer that the run once gave is never used. It may be why the run was kept or rated, and it had real tools.
        """
        job = self._own(job)
        both = await self.evaluator.answers(self.baseline, self.candidate, case, job)
        if error := error_of(both):  # It may hide a loss, so it cannot be passed over.
            raise InfrastructureError(f"{error}\n{RESUMES}")
        old, new = (_in_full(result.evaluation) for result in both)
        pick = BlindPick(
            test=self.id,
            side=self.side,
            group=case.group,
            case_id=case.id,
            baseline=0.5,
            candidate=0.5,
            baseline_id=old.id,
            candidate_id=new.id,
        )
        if not (old.passed or new.passed):
            return pick.model_copy(update={"by": "text", "baseline": 0.0, "candidate": 0.0})
        if old.passed and new.passed and substance.read_alike(old, new):
            return pick.model_copy(update={"by": "text"})
        if old.passed and new.passed and await self._are_rewordings(case, old, new, job):
            return pick.model_copy(update={"by": "meaning"})
        return pick.model_copy(update={"is_waiting": True})

    async def _are_rewordings(self, case: Case, old: Evaluation, new: Evaluation, job: Job) -> bool:
        """It takes a `judge_model`, since the agent's own model may overlook the very mistakes that it makes."""
        if not (self.evaluator.settings.judge_model and substance.could_be_rewordings(old, new)):
            return False
        try:
            return await self.evaluator.pairwise.are_rewordings(case, old.output, new.output, job)
        except InfrastructureError as error:
            job.announce(
                f"The judge could not tell if two answers mean the same, so you are asked. {error}", "reworded"
            )
            return False

    def answers(self, pick: BlindPick) -> tuple[Evaluation, Evaluation] | None:
        """The baseline's and the candidate's. None if an erasure has emptied the cache."""
        with self.evaluator.store.read() as uow:
            found = uow.results.by_ids([pick.baseline_id, pick.candidate_id])
        return (_in_full(found[pick.baseline_id]), _in_full(found[pick.candidate_id])) if len(found) == 2 else None

    def shows_candidate_first(self, pick: BlindPick) -> bool:
        return int(digest(self.id, pick.case_id, "position"), 16) % 2 == 0

    def chosen(self, pick: BlindPick, choice: Choice) -> BlindPick:
        a, b = {"a": (1.0, 0.0), "b": (0.0, 1.0), "same": (0.5, 0.5), "neither": (0.0, 0.0)}[choice]
        return pick.scored(*((b, a) if self.shows_candidate_first(pick) else (a, b)), by="person")

    async def judged(self, pick: BlindPick, old: Evaluation, new: Evaluation, job: Job) -> BlindPick:
        case, score = self.eligible[pick.case_id], float(new.passed)
        if old.passed and new.passed:
            challenger, rival = JudgeInput(case, new.answer), JudgeInput(case, old.answer)
            score = await self.evaluator.pairwise.score(case.id, challenger, rival, self._own(job))
        return pick.scored(1 - score, score, by="judge")

    def _own(self, job: Job) -> Job:
        return replace(job, cache_scope=self.id, memory_revision=self.proposal.memory_revision)

    def comparison(self) -> Comparison:
        picks = self.log.counted
        is_judged = any(pick.by == "judge" for pick in picks)
        paired = PairedScores(self.side, self.goal, len(self.sample), by="judge" if is_judged else "person")
        with self.evaluator.store.read() as uow:
            answers = uow.results.by_ids([each for pick in picks for each in (pick.baseline_id, pick.candidate_id)])
        for pick in picks:
            old, new = (answers[it].usage if it in answers else Usage() for it in (pick.baseline_id, pick.candidate_id))
            paired.add_pair(pick, old, new, is_disputed=pick.is_disputed)
        comparison = paired.estimate() if self.follows else paired.comparison()
        return comparison.model_copy(update={"reworded": sum(pick.by == "meaning" for pick in picks)})

    def conclude(self, experiment: Experiment) -> Experiment:
        comparison, look = self.comparison(), self.alpha_budget.find(self.id)
        earlier = self.proposal.verdict and self.proposal.verdict.experiment
        learn = earlier.learn if earlier else None
        sides: dict[str, object] = {"learn": learn, self.side: comparison}
        tested = experiment.model_copy(update={**sides, "attempt": look and look.attempt})
        if look and self.log.is_won:
            self.alpha_budget.mark_won(look)
            return tested.concluded("proven", "proven", f"Proven: {comparison}.")
        if self.log.is_decided and not self.log.is_won:
            return tested.without_gain(comparison)
        code, why = "not_proven", ""
        if self.side == "learn":
            code, why = "too_few_cases", " There are too few held-out inputs for picks to prove it."
        elif self.is_over:
            code, why = "out_of_inputs", " Every held-out input has been used."
        why += f" Before the picks: {learn}." if learn and learn.by != "person" else ""
        return tested.concluded("promising", code, f"Not proven: {comparison}.{why}")


def _in_full(answer: Evaluation) -> Evaluation:
    """A conversation's output is only its last reply, and two may part before that."""
    if not (turns := answer.trajectory.exchanges if answer.trajectory else ()):
        return answer
    return answer.model_copy(update={"output": "\n".join(f"user: {it.input}\nagent: {it.output}" for it in turns)})
