"""Holds a run to what its case says that it must say and call, whichever scorer is in use."""

from collections.abc import Iterator
from itertools import pairwise

from agent_self_improvement.contracts.cases import Case, CaseContent
from agent_self_improvement.contracts.components.rollouts import answers_of
from agent_self_improvement.contracts.evaluation import Score, Scorer, ScoringContext, Surroundings
from agent_self_improvement.contracts.runs import Run
from agent_self_improvement.evals.scorers.spelling import says


class WithRequirements(Scorer):
    """If the case gives the scorer nothing to compare with, its requirements alone decide."""

    def __init__(self, scorer: Scorer) -> None:
        self._scorer, self.expects_answer = scorer, scorer.expects_answer

    def objection(self, case: CaseContent) -> str | None:
        return None if self._is_skipped(case) else self._scorer.objection(case)

    def fingerprint(self, case: Case, context: Surroundings) -> object:
        return None if self._is_skipped(case) else self._scorer.fingerprint(case, context)

    async def score(self, case: Case, run: Run, context: ScoringContext) -> Score:
        score = Score(value=1) if self._is_skipped(case) else await self._scorer.score(case, run, context)
        if faults := [*_faults(case, run)]:
            return Score(value=0, reason=" ".join([score.reason if score.value < 1 else "", *faults]).strip())
        return score

    def _is_skipped(self, case: CaseContent) -> bool:
        expects_more = (case.expected, case.expected_calls, case.rubric, case.checks) != (None, None, None, ())
        return bool(case.requirements and not expects_more and self._scorer.objection(case))


def _faults(case: Case, run: Run) -> Iterator[str]:
    """A call that was refused does not count as made, and still counts as tried."""
    if not case.requirements:
        return
    uses = run.trajectory.tool_uses
    tried, made = [use.call.name for use in uses], [None if use.failed else use.call.name for use in uses]
    yield from (f"It never called {name} successfully." for name in case.must_call if name not in made)
    yield from (f"It called {name}, which it must not." for name in case.must_not_call if name in tried)
    for first, then in (pair for names in case.call_order for pair in pairwise(names)):
        if then in tried and first not in made[: tried.index(then)]:
            yield f"It called {then} before {first}."
    said = [*answers_of(run)]
    yield from (f"It never said {it!r}." for it in case.must_say if not any(says(text, it) for text in said))
