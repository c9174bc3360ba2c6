"""The evidence for or against a change."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from agent_self_improvement.contracts.budget import Usage
from agent_self_improvement.contracts.cases import Split
from agent_self_improvement.contracts.components.judging import Agreement
from agent_self_improvement.contracts.evaluation import TOLERANCE
from agent_self_improvement.contracts.ids import CaseId, EvaluationId, ExperimentId
from agent_self_improvement.contracts.records import Record, now
from agent_self_improvement.text.formatting import counted, points

CHEAPER = 0.8

Conclusion = Literal["proven", "promising", "harmless", "no_gain", "untested"]
Arbiter = Literal["scorer", "judge", "person"]
CheckKind = Literal["safety", "golden", "required", "slice"]


class Pair(Record):
    """Both versions' scores on one case."""

    case_id: CaseId
    baseline: float
    candidate: float
    baseline_id: EvaluationId
    candidate_id: EvaluationId

    @property
    def difference(self) -> float:
        return self.candidate - self.baseline

    @property
    def worse(self) -> bool:
        return self.difference < -TOLERANCE


class BlindPick(Pair):
    """One input of a blind test. The better answer scores 1, two equal ones a half each, and two wrong ones 0."""

    test: ExperimentId
    side: Split
    group: str
    by: Literal["person", "judge", "text", "meaning"] = "person"
    """Who picked. Nobody did if their `text` settled it, or the judge's model found the same `meaning` in both."""
    is_waiting: bool = False
    """The answers differ, and nobody has picked yet."""
    at_most: float | None = None
    """Set by an undo: the highest difference that the new pick may count for."""

    @property
    def is_disputed(self) -> bool:
        return self.by in ("person", "judge")

    def scored(self, baseline: float, candidate: float, by: Literal["person", "judge"]) -> "BlindPick":
        if self.at_most is not None and candidate - baseline > self.at_most:
            baseline, candidate = (1 - self.at_most) / 2, (1 + self.at_most) / 2
        return self.model_copy(update={"baseline": baseline, "candidate": candidate, "by": by, "is_waiting": False})


class PickOffer(Record):
    """What a proof by blind picks would probably take."""

    inputs: int
    available: int
    """How many held-out inputs today's runs and cases can supply."""
    calls: int
    picks: int
    is_measured: bool
    """The figures come from this change's results so far, and not from a typical change's."""

    def __str__(self) -> str:
        basis = "a gain like this" if self.is_measured else "a 5-point gain"
        cost = f"{basis} takes about {counted(self.picks, 'pick')} and {self.calls:,} model calls"
        how = "by picking the better of two answers"
        steps = f"`asi label PROPOSAL`: {cost}. Starting uses a try, which raises the bar for later changes."
        if self.available >= self.inputs:
            return f"You can also prove it {how}, with {steps}"
        lack = f"about {self.inputs:,} held-out inputs, labelled or not, and you have {self.available:,}"
        return f"A proof {how} needs {lack}. Import your logs with `asi runs import FILE`. Then run {steps}"


class Comparison(Record):
    split: Split
    by: Arbiter = "scorer"
    """A judge or a person says only which answer is better, so their scores are shares of the wins."""
    pairs: tuple[Pair, ...]
    errors: int
    """Cases left out because either version could not be scored."""
    low: float
    high: float
    """A 95% interval for the gain. Unless the sample is fixed, it holds however early the comparison stopped."""
    evidence: float
    """The test's e-value. Above 1 favours the candidate."""
    baseline_usage: Usage
    candidate_usage: Usage
    disputed: int | None = None
    """On how many cases the answers differed in substance. Older records do not say."""
    reworded: int = 0
    """How many of the other pairs were ties on the word of the judge's model."""
    is_fixed_sample: bool = False
    """Its size was chosen before any result was seen, so the gain is an unbiased estimate."""

    @property
    def differences(self) -> list[float]:
        return [pair.difference for pair in self.pairs]

    @property
    def baseline_score(self) -> float:
        return sum(pair.baseline for pair in self.pairs) / max(len(self.pairs), 1)

    @property
    def candidate_score(self) -> float:
        return sum(pair.candidate for pair in self.pairs) / max(len(self.pairs), 1)

    @property
    def gain(self) -> float:
        return self.candidate_score - self.baseline_score

    @property
    def fixed(self) -> int:
        return sum(pair.difference > 0 for pair in self.pairs)

    @property
    def broken(self) -> int:
        return sum(pair.difference < 0 for pair in self.pairs)

    @property
    def both_wrong(self) -> int:
        return sum(pair.baseline == pair.candidate == 0 for pair in self.pairs)

    @property
    def cost_ratio(self) -> float:
        return self.candidate_usage.times(self.baseline_usage)

    @property
    def is_cheaper(self) -> bool:
        return self.baseline_usage.tokens > 0 and self.cost_ratio <= CHEAPER

    @property
    def side(self) -> str:
        return "held-out" if self.split == "heldout" else "learn"

    @property
    def effect(self) -> str:
        """What the change did, worded to follow its name."""
        cases = counted(len(self.pairs), f"{self.side} case")
        if self.by != "scorer":
            return f"won {self.fixed} and lost {self.broken} of {cases}, or {points(self.gain)} points"
        before, after = f"{self.baseline_score:.0%}", f"{self.candidate_score:.0%}"
        scores = f"left the score at {before}" if before == after else f"took the score from {before} to {after}"
        return f"{scores} on {cases}"

    def __str__(self) -> str:
        interval = f"(95% interval {points(self.low)} to {points(self.high)})"
        if self.by != "scorer":
            cases, differed = counted(len(self.pairs), f"{self.side} case"), ""
            if self.disputed is not None:
                differed = f"the answers differed on {self.disputed}, and "
            neither = f" ({self.both_wrong} both wrong)" if self.both_wrong else ""
            return (
                f"{points(self.gain)} points over all {cases} {interval}; "
                f"{differed}{'the judge' if self.by == 'judge' else 'a person'} preferred the new answer on "
                f"{self.fixed} and the old on {self.broken}{neither}"
            )
        return (
            f"{self.baseline_score:.0%} to {self.candidate_score:.0%} on {len(self.pairs)} {self.side} cases: "
            f"{points(self.gain)} points {interval}, {self.fixed} fixed and {self.broken} broken"
        )


class CheckResult(Record):
    """The result of one safety case, golden case, required test or slice."""

    kind: CheckKind
    name: str
    passed: bool
    detail: str = ""
    pairs: tuple[Pair, ...] = ()
    """The cases that show a failure."""


class Experiment(Record):
    id: ExperimentId
    conclusion: Conclusion
    explanation: str
    code: str | None = None
    """A stable name for the explanation. Older records have none."""
    checks: tuple[CheckResult, ...] = ()
    learn: Comparison | None = None
    heldout: Comparison | None = None
    estimate: Comparison | None = None
    """After a proof, the gain on a fixed sample of other held-out cases."""
    attempt: int | None = None
    """Which try on these held-out cases this was. None when the held-out test did not run."""
    more_cases: int | None = None
    offer: PickOffer | None = None
    margin: float = 0
    """Above 0 when the claim is "cheaper, and no worse by more than this"."""
    judge: Agreement | None = None
    """None when no open case took part."""
    is_biased: bool = False
    """The cases cannot show what the change breaks, so its scores are no evidence either way."""
    unfinished: bool = False
    """The budget ran out, and the next `improve` carries on."""

    @property
    def comparison(self) -> Comparison | None:
        """The estimate, else the held-out test, else the learn cases. During blind picks, the one with more data."""
        if self.heldout and self.learn and self.heldout.by == "person" and self.conclusion == "promising":
            return max(self.heldout, self.learn, key=lambda side: side.fixed + side.broken)
        return self.estimate or self.heldout or self.learn

    @property
    def comparisons(self) -> list[Comparison]:
        return [each for each in (self.estimate, self.heldout, self.learn) if each]

    def measured(self, estimate: Comparison) -> "Experiment":
        """Quotes the estimate in place of the proof's own figures."""
        claim, cases = self.explanation.partition(": ")[0], len(self.heldout.pairs) if self.heldout else 0
        explanation = f"{claim}, after {counted(cases, 'case')}. Then measured on a fixed sample: {estimate}."
        return self.model_copy(update={"estimate": estimate, "explanation": explanation})

    def concluded(self, conclusion: Conclusion, code: str, explanation: str, **more: object) -> "Experiment":
        return self.model_copy(update={"conclusion": conclusion, "code": code, "explanation": explanation, **more})

    def without_gain(self, comparison: Comparison) -> "Experiment":
        if comparison.high < 0:
            return self.concluded("no_gain", "worse", f"It is clearly worse: {comparison}.")
        return self.concluded("no_gain", "no_gain", f"No gain was shown: {comparison}.")

    def checks_of(self, *kinds: CheckKind) -> list[CheckResult]:
        return [check for check in self.checks if check.kind in kinds]


class Look(Record):
    """One use of the held-out cases by one experiment. The alpha budget counts these."""

    experiment_id: ExperimentId
    generation: int
    attempt: int
    won: bool = False
    opened_at: datetime = Field(default_factory=now)
