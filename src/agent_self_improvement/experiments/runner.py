"""Gathers the evidence on one proposal, cheapest first, and stops once the answer is clear."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from agent_self_improvement.cases import open_cases
from agent_self_improvement.contracts.artifacts import Blueprint
from agent_self_improvement.contracts.cases import Case
from agent_self_improvement.contracts.components.optimizers import Candidate
from agent_self_improvement.contracts.errors import BudgetExhausted
from agent_self_improvement.contracts.evaluation import TOLERANCE
from agent_self_improvement.contracts.experiments import CheckResult, Experiment, Pair
from agent_self_improvement.contracts.ids import ExperimentId
from agent_self_improvement.contracts.improvement import Reason
from agent_self_improvement.contracts.jobs import Job
from agent_self_improvement.contracts.proposals import OPERATOR, Proposal
from agent_self_improvement.contracts.settings import Settings
from agent_self_improvement.evals.dataset import CONFIRMING_HALF, Dataset
from agent_self_improvement.evals.evaluator import Evaluator
from agent_self_improvement.experiments import estimate, judge_agreement, statistics
from agent_self_improvement.experiments.checks import Checker, required_cases
from agent_self_improvement.experiments.heldout_test import HeldoutTest
from agent_self_improvement.experiments.learn_scorer import LearnScorer
from agent_self_improvement.experiments.paired_scores import PairedScores
from agent_self_improvement.experiments.picks.blind_test import BlindTest
from agent_self_improvement.experiments.picks.offer import pick_offer
from agent_self_improvement.experiments.sampling_bias import BiasCheck
from agent_self_improvement.experiments.successive_halving import CLEAR_WIN, Arm, SuccessiveHalving
from agent_self_improvement.text.formatting import counted
from agent_self_improvement.versions.blueprints import Blueprints

CASES_FOR_A_REVIEW = 40
HARM_ALPHA = 0.25
"""Far laxer than a proof's 5%, since a person can still approve what was rejected."""


@dataclass
class ExperimentRunner:
    """One experiment under way. `experiment` always holds what is known so far."""

    settings: Settings
    blueprints: Blueprints
    evaluator: Evaluator
    heldout_test: HeldoutTest
    proposal: Proposal
    baseline: Blueprint
    candidate: Blueprint
    cases: Dataset
    job: Job

    def __post_init__(self) -> None:
        self.job = replace(self.job, memory_revision=self.proposal.memory_revision)
        arms = self.evaluator.setting(self.baseline), self.evaluator.setting(self.candidate)
        experiment_id = ExperimentId.of(self.proposal.id, arms, self.cases.fingerprint)
        self.experiment = Experiment(
            id=experiment_id, conclusion="untested", code="untested", explanation="Not tested."
        )
        # Providers drift, so held-out results are reused only to resume this one experiment.
        private = replace(self.job, cache_scope=experiment_id)
        self._checker = Checker(self.evaluator, self.baseline, self.candidate, self.cases, private)
        # To run a held-out pair again would give luck a second chance.
        self._private = replace(private, keeps_pairs_for=experiment_id)

    async def run(self) -> Experiment:
        try:
            await self._gather()
        except BudgetExhausted as error:
            so_far = f" So far: {self.experiment.comparison}." if self.experiment.comparison else ""
            explanation = f"The test is unfinished. {error}{so_far}"
            return self.experiment.concluded("untested", "unfinished", explanation, unfinished=True)
        return self.experiment

    async def run_safety_cases(self) -> Experiment:
        self._add(await self._checker.safety())
        return self.experiment

    async def _gather(self) -> None:
        await self.run_safety_cases()
        if any(pair.worse for check in self.experiment.checks for pair in check.pairs):
            return
        self._add(await self._checker.golden())
        requirements = dict.fromkeys((*self.settings.gates.required_tests, *self.proposal.required_tests))
        self._add([await self._checker.required(requirement) for requirement in requirements])
        self.cases = cases_for_the_proof(self.cases, self.proposal, self.settings)
        if self.cases.has_open_cases:
            judge = await judge_agreement.measure(self.evaluator.pairwise, self.job, self.settings.limits.concurrency)
            self.experiment = self.experiment.model_copy(update={"judge": judge})
        if has_picks := bool(self.proposal.picks and self._blind_test.log.counted):
            await self._go_by_picks()
        elif await self._passes_screening():
            await self._prove_against(self.baseline)
        elif await self._passes_screening_as_cheaper():
            self.experiment = self.experiment.model_copy(
                update={"margin": self.settings.evidence.margin, "more_cases": None}
            )
            await self._prove_against(self._last_better)
        else:
            await self._screen_on_insights()
        if self.experiment.conclusion == "no_gain" and self.proposal.author == OPERATOR:
            await self._look_for_harm()
        if self.experiment.conclusion in ("proven", "promising", "harmless") and self.experiment.comparison:
            self._add(await self._checker.slices(self.experiment.comparison))
        if not has_picks:
            await self._follow_up()

    async def _go_by_picks(self) -> None:
        blind = self._blind_test
        self.experiment = blind.conclude(self.experiment)
        is_on_traffic = all(case.is_open for it in blind.log.counted if (case := blind.eligible.get(it.case_id)))
        if self._is_proven and not is_on_traffic and (flaw := await self._bias.picked_mistakes()):
            self._conclude_as_biased(flaw)

    async def _follow_up(self) -> None:
        """It comes last, so that an estimate spends only what the decision did not need."""
        if not self._is_proven:
            self._offer_picks()
        elif all(check.passed for check in self.experiment.checks):
            rival = self._last_better if self.experiment.margin else self.baseline
            self.experiment = await estimate.measure(
                self.experiment, rival, self.candidate, self.cases, self.evaluator, self._private
            )

    @property
    def _is_proven(self) -> bool:
        return self.experiment.conclusion == "proven"

    @cached_property
    def _blind_test(self) -> BlindTest:
        cases = cases_for_the_proof(self.cases.with_resting(), self.proposal, self.settings)
        return BlindTest(
            self.proposal, self.baseline, self.candidate, cases, self.evaluator, self.heldout_test.alpha_budget
        )

    def _offer_picks(self) -> None:
        """Picks cannot show that a change is cheaper and no worse, so that claim gets no offer."""
        experiment, blind = self.experiment, self._blind_test
        if experiment.conclusion == "no_gain" or experiment.margin:
            return
        with self.evaluator.store.read() as uow:
            to_gather = open_cases.heldout_to_gather(uow, self.settings)
        if experiment.more_cases or to_gather or blind.cases.has_open_cases:
            available = blind.cases.heldout_size + to_gather
            seen = None if experiment.is_biased else experiment.comparison
            goal = statistics.threshold(self.heldout_test.next_attempt)
            self.experiment = experiment.model_copy(update={"offer": pick_offer(seen, goal, available)})

    async def _prove_against(self, rival: Blueprint) -> None:
        heldout = self.cases.heldout_sample(self.experiment.id)
        self.experiment = await self.heldout_test.prove(self.experiment, rival, self.candidate, heldout, self._private)

    @cached_property
    def _last_better(self) -> Blueprint:
        """A margin is taken from the last version that did not use one, so that margins never add up."""
        blueprint = self.baseline
        while blueprint.version and blueprint.version.grounds == "cheaper":
            blueprint = self.blueprints.numbered(blueprint.version.parent)
        return blueprint

    async def _passes_screening_as_cheaper(self) -> bool:
        """The claim is chosen here, on learn cases, so that one try tests one claim."""
        learn, checks = self.experiment.learn, self.experiment.checks_of("golden", "required")
        if not (learn and learn.is_cheaper and all(check.passed for check in checks)) or self._is_judge_unchecked:
            return False
        if self.experiment.is_biased:
            return False
        if not (
            self.heldout_test.has_started(self.experiment)
            or self.heldout_test.can_show_no_worse(self.cases.heldout_size)
        ):
            return False
        screening, arm = self._screening(self._last_better, self.settings.evidence.margin)
        await screening.run([arm], even_if_flawless=True)
        if arm.paired.test.won and (flaw := await self._bias.flaw(self.candidate)):
            self._conclude_as_biased(flaw)
            return False
        return arm.paired.test.won

    async def _screen_on_insights(self) -> None:
        """Other cases may not show an insight's fault at all. A gain on its own cases earns a review, and no more."""
        known, learn = self.cases.from_insights, self.experiment.learn
        if not known or (learn and (learn.evidence > 1 or _shows_harm(learn.pairs))):
            return
        studied = {case.insight for case in known if case.id in self.proposal.studied}
        cases = self.cases.of_insights(studied or {case.insight for case in known}).learn_sample
        screening, arm = self._screening(self.baseline, cases=cases)
        await screening.advance([arm], len(cases))
        if not arm.paired.pairs:
            return
        found = arm.paired.comparison(self.proposal.rivals)
        tested = self.experiment.model_copy(update={"learn": found, "more_cases": None})
        if found.evidence > 1:
            explanation = f"Not proven: {found}. These cases check only for an insight's fault, so they prove nothing."
            self.experiment = tested.concluded("promising", "too_few_cases", explanation)
        elif learn is None:
            self.experiment = tested.without_gain(found)

    def _screening(
        self, baseline: Blueprint, margin: float = 0, cases: Sequence[Case] = ()
    ) -> tuple[SuccessiveHalving, Arm]:
        """Nobody watches a cycle, so its finalist must reach a higher bar before it may spend a try."""
        parent, cases = Candidate.baseline(baseline), cases or self._screening_cases
        candidate = Candidate(self.proposal.id, self.candidate, self.proposal, (parent,))
        goal = 1 / statistics.ALPHA if self.proposal.is_rationed else CLEAR_WIN
        scorer = LearnScorer(self.evaluator, cases, self.job)
        return SuccessiveHalving(scorer, parent, cases), Arm(candidate, goal, margin)

    @property
    def _screening_cases(self) -> list[Case]:
        return (replace(self.cases, half=CONFIRMING_HALF) if self.proposal.is_rationed else self.cases).learn_sample

    async def _passes_screening(self) -> bool:
        """Screens the candidate on learn cases, and concludes the experiment if it is to go no further."""
        screening, arm = self._screening(self.baseline)
        try:
            await screening.run([arm])
            obstacle = self._obstacle(arm)
            if obstacle and not arm.paired.test.hopeless:
                await screening.advance([arm], CASES_FOR_A_REVIEW)
        finally:
            learn = arm.paired.comparison(self.proposal.rivals) if arm.paired.pairs else None
            self.experiment = self.experiment.model_copy(update={"learn": learn})
        if learn and learn.evidence > 1 and (flaw := await self._bias.flaw(self.candidate)):
            self._conclude_as_biased(flaw)
            return False
        if obstacle:
            self._conclude_on_learn_cases(obstacle, arm)
        return obstacle is None

    @property
    def _bias(self) -> BiasCheck:
        sample = [case for case in self._screening_cases if not case.is_open]
        return BiasCheck(self.evaluator, self.baseline, self.cases, sample, self.proposal.studied, self.job)

    def _conclude_as_biased(self, flaw: str) -> None:
        explanation = f"Not proven: {self.experiment.comparison}. These cases cannot prove a gain, because {flaw}."
        if self.cases.biased:
            explanation += f" {self.cases.bias_warning}"
        self.experiment = self.experiment.concluded(
            "promising", "biased_cases", explanation, is_biased=True, more_cases=None
        )

    async def _look_for_harm(self) -> None:
        """A person may want what no case measures, such as a tone or a new label. So only harm rejects their edit."""
        experiment = self.experiment
        pairs = [pair for side in (experiment.learn, experiment.heldout) if side for pair in side.pairs]
        if experiment.attempt is None and not _shows_harm(pairs):
            # These can only reject the edit, so they spend no try.
            more = self.cases.heldout_sample(experiment.id)[: max(0, CASES_FOR_A_REVIEW - len(pairs))]
            pairs += await self._pairs_on(more)
        if experiment.comparison and _shows_harm(experiment.comparison.pairs):
            return
        broken, fixed, cases = *_changed(pairs), counted(len(pairs), "case")
        if _shows_harm(pairs):
            explanation = f"It broke {broken} of {cases}, and fixed {fixed}."
            self.experiment = experiment.concluded("no_gain", "harmful", explanation)
        elif flaw := await self._bias.picked_mistakes():
            self._conclude_as_biased(flaw)
        else:
            changes = f": it fixed {fixed} and broke {broken}, which could be chance" if broken else ""
            explanation = f"No clear gain, and no harm found on {cases}{changes}."
            self.experiment = experiment.concluded("harmless", "harmless", explanation)

    async def _pairs_on(self, cases: Sequence[Case]) -> list[Pair]:
        paired = PairedScores("heldout", 1 / statistics.ALPHA, len(cases))
        self.job.progress.stage("Looking for harm on held-out cases", len(cases))
        async with self.evaluator.compare(self.baseline, self.candidate, cases, self._private) as pairs:
            async for pair in pairs:
                paired.add(pair)
        return paired.pairs

    def _obstacle(self, arm: Arm) -> Reason | None:
        """Why the held-out test should be skipped, if it should."""
        heldout = self.cases.heldout_size
        if any(not check.passed for check in self.experiment.checks_of("golden", "required")):
            return Reason("failed_check", "a golden case or a required test had already failed")
        if self._is_judge_unchecked:
            return Reason("judge_unchecked", "the LLM judge has not been shown to agree with people")
        if arm.paired.pairs and not self.heldout_test.can_be_won(self.experiment, _headroom(arm), heldout):
            too_few = f"{counted(heldout, 'case')} would probably show too few mistakes to prove even a perfect change"
            return Reason("too_few_cases", too_few)
        return None if arm.paired.test.won else Reason("unclear_gain", "the gain on learn cases is not clear")

    def _conclude_on_learn_cases(self, obstacle: Reason, arm: Arm) -> None:
        experiment, learn = self.experiment, self.experiment.learn
        code = obstacle.code
        explanation = f"Not proven: {learn}. The held-out test was skipped, because {obstacle.text}."
        if learn is None:
            explanation = "There are no learn cases to test it on. Add some with `asi cases add FILE`."
            self.experiment = experiment.concluded("untested", "no_learn_cases", explanation)
        elif self._is_judge_unchecked and learn.by == "judge":
            if arm.paired.answers_differ and not (learn.fixed or learn.broken):
                code = "judge_only_ties"
                explanation += " It called every pair a tie, so it may go by position. Set a stronger judge_model."
            self.experiment = experiment.concluded("promising", code, explanation)
        elif learn.evidence > 1:
            more = self.heldout_test.more_cases(learn, self.cases.heldout_size)
            if self.cases.biased:
                more, explanation = None, f"{explanation} {self.cases.bias_warning}"
            is_biased = self.cases.biased > self.cases.heldout_size
            code = "biased_cases" if is_biased else code
            self.experiment = experiment.concluded("promising", code, explanation, more_cases=more, is_biased=is_biased)
        else:
            self.experiment = experiment.without_gain(learn)

    @property
    def _is_judge_unchecked(self) -> bool:
        return self.experiment.judge is not None and not self.experiment.judge.is_checked

    def _add(self, checks: list[CheckResult]) -> None:
        self.experiment = self.experiment.model_copy(update={"checks": (*self.experiment.checks, *checks)})


def _headroom(arm: Arm) -> list[float]:
    """What could be gained on each learn case. Studied cases count too: they hold many of the baseline's mistakes."""
    if arm.paired.by != "scorer":
        return [1]
    scores = {case_id: result.evaluation.score for case_id, result in arm.candidate.parents[0].results.items()}
    scores |= {pair.case_id: pair.baseline for pair in arm.paired.pairs}
    return [1 - score for score in scores.values() if score is not None]


def _changed(pairs: Sequence[Pair]) -> tuple[int, int]:
    return sum(pair.worse for pair in pairs), sum(pair.difference > TOLERANCE for pair in pairs)


def _shows_harm(pairs: Sequence[Pair]) -> bool:
    """A noisy model both fixes and breaks cases, so a break is harm only if fixes do not offset it."""
    broken, fixed = _changed(pairs)
    return statistics.sign_test(broken, fixed) <= HARM_ALPHA if fixed else broken > 0


def cases_for_the_proof(cases: Dataset, proposal: Proposal, settings: Settings) -> Dataset:
    """Leaves out the held-out cases that a required test runs, and those that the author saw."""
    for requirement in (*settings.gates.required_tests, *proposal.required_tests):
        cases = cases.keeping_from_the_proof(required_cases(requirement, cases.heldout) or ())
    seen = (c for c in cases.heldout if c.id in proposal.studied or (c.label and c.label.run_id in proposal.runs_seen))
    return cases.keeping_from_the_proof(seen)
