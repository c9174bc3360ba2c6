"""Refuses a case that names a tool which does not exist, before any model is paid to answer it."""

from collections.abc import Collection

from agent_self_improvement.contracts.cases import Case, CaseContent
from agent_self_improvement.contracts.errors import unknown
from agent_self_improvement.contracts.evaluation import Score, Scorer, ScoringContext, Surroundings
from agent_self_improvement.contracts.runs import Run


class WithKnownTools(Scorer):
    """A misspelt name would otherwise fail every version, or in `must_not_call` pass every one."""

    def __init__(
        self, scorer: Scorer, names: Collection[str], on_request: Collection[str], *, checks_expected_calls: bool
    ) -> None:
        """A case may name a tool that is `on_request`, as a later version may have it."""
        self._on_request = on_request
        self._scorer, self.expects_answer = scorer, scorer.expects_answer
        self._names, self._checks_expected_calls = names, checks_expected_calls

    def objection(self, case: CaseContent) -> str | None:
        known = {*self._names, *(tool.name for tool in (case.brief.tools if case.brief else ()))}
        named = [*case.must_call, *case.must_not_call, *(name for names in case.call_order for name in names)]
        named += [call.name for call in case.expected_calls or () if self._checks_expected_calls]
        if missing := [name for name in named if name not in known and name not in self._on_request]:
            return f"it names a tool that does not exist. {unknown('tool', missing[0], known)}".removesuffix(".")
        return self._scorer.objection(case)

    def fingerprint(self, case: Case, context: Surroundings) -> object:
        return self._scorer.fingerprint(case, context)

    async def score(self, case: Case, run: Run, context: ScoringContext) -> Score:
        return await self._scorer.score(case, run, context)
