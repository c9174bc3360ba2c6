"""The optimizer extension point: a search on learn cases that ends in one finalist."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from statistics import fmean
from typing import Protocol

from agent_self_improvement.contracts.artifacts import Blueprint, ChangeSet
from agent_self_improvement.contracts.cases import Case
from agent_self_improvement.contracts.evaluation import TOLERANCE, CaseResult
from agent_self_improvement.contracts.ids import CaseId
from agent_self_improvement.contracts.improvement import Draft, ProposerTraits, Submission, TextEdit, Workbench
from agent_self_improvement.contracts.stored.search import Diagnosis

SHARE_OF_A_STAGE = 0.25
"""Of a search's budget. Even a small one must pay for a diagnosis, a study, a race and a cleanup."""

PairHandler = Callable[[tuple[CaseResult, CaseResult]], None]
"""Takes the parent's result and the candidate's, on one case."""


@dataclass(frozen=True, eq=False)
class Mutation:
    """The smallest change that a search can add to a candidate or take out: one text edit, or any other draft."""

    submission: Submission
    edit: TextEdit | None = None


@dataclass(frozen=True, eq=False)
class Candidate:
    """One version of the agent in a search, with its lineage and its results so far."""

    id: str
    blueprint: Blueprint = field(repr=False)
    submission: Submission = field(repr=False)
    """The edit that made it from its first parent."""
    parents: tuple["Candidate", ...] = field(default=(), repr=False)
    """The baseline has none, and a merge has two."""
    mutations: tuple[Mutation, ...] = field(default=(), repr=False)
    """All that it adds to the baseline, the oldest first."""
    results: dict[CaseId, CaseResult] = field(default_factory=dict, repr=False)
    paired_with: dict[CaseId, CaseResult] = field(default_factory=dict, repr=False)
    """The first parent's results where the two were compared. A judge's scores hold only within such a pair."""

    @classmethod
    def baseline(cls, blueprint: Blueprint) -> "Candidate":
        no_edit = Submission(change=ChangeSet(changes={}), author="", rationale="The starting point.")
        return cls("0", blueprint, no_edit)

    @property
    def lineage(self) -> list["Candidate"]:
        """The candidates whose edits lead from the baseline to this one, the oldest first."""
        return [*self.parents[0].lineage, self] if self.parents else []

    @property
    def parts(self) -> list[str]:
        """The names of the artifacts in which it differs from the baseline."""
        baseline = self.lineage[0].parents[0] if self.parents else self
        return [*ChangeSet.between(baseline.blueprint.artifacts, self.blueprint.artifacts).changes]

    @property
    def scores(self) -> dict[CaseId, float]:
        """Its score on each case that it has run on. A case that ended in an error has none."""
        return _scores(self.results)

    @property
    def score(self) -> float | None:
        return fmean(scores.values()) if (scores := self.scores) else None

    @property
    def gains(self) -> dict[CaseId, float]:
        """Its score minus its first parent's, on each case where both have one."""
        before = _scores(self.parents[0].results | self.paired_with) if self.parents else {}
        return {case_id: score - before[case_id] for case_id, score in self.scores.items() if case_id in before}

    @property
    def fixed(self) -> int:
        return sum(gain > TOLERANCE for gain in self.gains.values())

    @property
    def broken(self) -> int:
        return sum(gain < -TOLERANCE for gain in self.gains.values())

    def runs_within(self, calls: float, usd: float) -> float:
        """How many cases a budget pays for, at what its cases have cost."""
        costs = [result.evaluation.usage for result in self.results.values()]
        calls_each = fmean([each.calls for each in costs] or [1])
        usd_each = fmean([each.usd or 0 for each in costs] or [0])
        return min(calls / max(calls_each, 1), usd / usd_each if usd_each else calls)


def _scores(results: Mapping[CaseId, CaseResult]) -> dict[CaseId, float]:
    return {case_id: it.evaluation.score for case_id, it in results.items() if it.evaluation.score is not None}


class CandidateScorer(Protocol):
    """Runs candidates on learn cases. Results are cached, and are recorded in the candidate as well.

    Both methods raise `BudgetExhausted` when the budget runs out.
    """

    async def evaluate(self, candidate: Candidate, cases: Sequence[Case]) -> list[CaseResult]:
        """Scores a candidate by itself."""

    async def compare(self, candidate: Candidate, cases: Sequence[Case], on_pair: PairHandler | None = None) -> None:
        """Scores a candidate beside its first parent, in order. Cases with no expected answer need this."""


class Search(CandidateScorer, Protocol):
    """All that an optimizer is given. It holds no held-out case, score or verdict."""

    @property
    def baseline(self) -> Candidate:
        """The version to improve on."""

    @property
    def cases(self) -> Sequence[Case]:
        """The learn cases, in a fixed random order. No other case can be scored."""

    @property
    def calls_left(self) -> float:
        """The search's share of the job's model calls. The rest is kept for the held-out test."""

    @property
    def usd_left(self) -> float:
        """Its share of the job's dollars."""

    @property
    def margin(self) -> float:
        """How much worse a finalist may score if it is cheaper. At 0, only a better one can be approved."""

    @property
    def proposers(self) -> Mapping[str, ProposerTraits]:
        """The proposers that `propose` can ask, by name."""

    def keeping_back(self, share: float) -> AbstractContextManager[None]:
        """Within this, the budget runs out while that share of the search's whole budget is still left."""

    async def diagnose(self) -> Diagnosis:
        """Runs the baseline on enough cases to say why it fails. Proposers are then shown the result."""

    async def propose(self, proposer: str, parent: Candidate, *, new_only: bool = False) -> list[Candidate]:
        """Asks a proposer for edits to `parent`, and returns those that pass the checks of `add`.

        With `new_only`, it leaves out an edit that this search has made to any other parent.
        """

    def workbench(self, parent: Candidate) -> Workbench:
        """What a proposer is given, for an optimizer that writes its own edits: failures, tools and a model."""

    def add(self, draft: Draft, parent: Candidate) -> Candidate | None:
        """Applies an edit to `parent`. Returns None if it fails a gate, repeats an edit, or was rejected before."""

    def merge(self, parent: Candidate, other: Candidate) -> Candidate | None:
        """Applies the edits of `other` to `parent`, with the checks of `add`. Returns None if they conflict."""

    def without(self, parent: Candidate, mutations: Collection[Mutation]) -> Candidate | None:
        """Takes some of its mutations out of `parent`. Returns None if a later one depends on them."""

    def reject(self, candidate: Candidate) -> None:
        """Records that it is no better than its first parent, so that later searches do not pay for it again."""

    def note(self, text: str) -> None:
        """Adds a line to the job's outcome."""


class Optimizer(Protocol):
    """Decides which changes to try, and which one deserves a held-out test.

    Example:
        class BestOfOneRound:
            async def optimize(self, search):
                candidates = await search.propose("examples", search.baseline)
                for candidate in candidates:
                    await search.evaluate(candidate, search.cases[:20])
                return max(candidates, key=lambda each: each.score or 0, default=None)
    """

    async def optimize(self, search: Search) -> Candidate | None:
        """Returns the finalist, which then goes through the gates like any other change. None changes nothing."""
