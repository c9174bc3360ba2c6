"""Collects paired results, and keeps errors apart from scores."""

from agent_self_improvement.contracts.budget import Usage
from agent_self_improvement.contracts.cases import Split
from agent_self_improvement.contracts.errors import InfrastructureError
from agent_self_improvement.contracts.experiments import Arbiter, Comparison, Pair
from agent_self_improvement.evals.evaluator import PairedResult
from agent_self_improvement.evals.judging.substance import read_alike
from agent_self_improvement.experiments import statistics

ERRORS_TOLERATED = 9


def pair_of(both: PairedResult) -> Pair | None:
    old, new = both[0].evaluation, both[1].evaluation
    if old.score is None or new.score is None:
        return None
    return Pair(case_id=old.case_id, baseline=old.score, candidate=new.score, baseline_id=old.id, candidate_id=new.id)


def error_of(both: PairedResult) -> str | None:
    return both[0].evaluation.error or both[1].evaluation.error


def require_working(errors: list[str], scored: int, *, final: bool = False) -> None:
    """Stops a job whose errors outnumber its scores. Part way through, it takes more than a streak of bad luck."""
    if len(errors) > (scored if final else max(2 * scored, ERRORS_TOLERATED)):
        raise InfrastructureError(
            f"{errors[-1]}\nStopped, as {len(errors)} of {len(errors) + scored} cases could not be scored. "
            "Nothing was changed. Once that is fixed, start it again, and it resumes."
        )


class PairedScores:
    def __init__(self, split: Split, goal: float, cases: int, by: Arbiter = "scorer", margin: float = 0) -> None:
        self.test = statistics.SequentialTest(goal, cases, margin)
        self.cautious = statistics.SequentialTest(goal, cases, margin)
        """Also counts each case that only one version was scored on, as badly for the candidate as could be."""
        self.pairs: list[Pair] = []
        self.errors: list[str] = []
        self.by = by
        self.answers_differ = False
        self._disputed = 0
        self._split = split
        self._baseline_usage = self._candidate_usage = Usage()

    def add(self, both: PairedResult) -> None:
        if pair := pair_of(both):
            before, after = both[0].evaluation, both[1].evaluation
            is_disputed = bool(pair.difference) or not read_alike(before, after)
            self.add_pair(pair, before.usage, after.usage, is_disputed=is_disputed)
            self.answers_differ |= before.answer != after.answer
            if both[0].case.is_open:
                self.by = "judge"
        else:
            self.errors.append(error_of(both) or "")
            old, new = both[0].evaluation.score, both[1].evaluation.score
            if (old, new) != (None, None):
                self.cautious.add((new or 0.0) - (1.0 if old is None else old))
            require_working(self.errors, len(self.pairs))

    def add_pair(self, pair: Pair, baseline_usage: Usage, candidate_usage: Usage, *, is_disputed: bool) -> None:
        self.pairs.append(pair)
        self._disputed += is_disputed
        self.test.add(pair.difference)
        self.cautious.add(pair.difference)
        self._baseline_usage += baseline_usage
        self._candidate_usage += candidate_usage

    @property
    def gain(self) -> float:
        return sum(pair.difference for pair in self.pairs) / max(len(self.pairs), 1)

    @property
    def cost_ratio(self) -> float:
        return self._candidate_usage.times(self._baseline_usage)

    @property
    def calls_ratio(self) -> float:
        return self._candidate_usage.calls / max(self._baseline_usage.calls, 1)

    def comparison(self, rivals: int = 1) -> Comparison:
        """Being picked as the best of several flatters a candidate, so `rivals` widens the interval."""
        low, high = statistics.interval([pair.difference for pair in self.pairs], statistics.ALPHA / rivals)
        return Comparison(
            split=self._split,
            by=self.by,
            pairs=tuple(self.pairs),
            errors=len(self.errors),
            low=low,
            high=high,
            evidence=self.test.e_value,
            baseline_usage=self._baseline_usage,
            candidate_usage=self._candidate_usage,
            disputed=self._disputed,
        )

    def estimate(self) -> Comparison:
        """The comparison, for a sample whose size was fixed in advance."""
        low, high = statistics.fixed_sample_interval([pair.difference for pair in self.pairs])
        return self.comparison().model_copy(update={"low": low, "high": high, "is_fixed_sample": True})
