"""Gives 1 when the environment ends in the state that the expected calls leave in a fresh one."""

from agent_self_improvement.contracts.cases import Case, CaseContent
from agent_self_improvement.contracts.components.rollouts import RolloutRun
from agent_self_improvement.contracts.errors import InfrastructureError
from agent_self_improvement.contracts.evaluation import Score, Scorer, ScoringContext
from agent_self_improvement.contracts.runs import Run
from agent_self_improvement.evals.scorers.state_diff import described_differences

MOST_DIFFERENCES = 5


class State(Scorer):
    expects_answer = False

    def objection(self, case: CaseContent) -> str | None:
        """A case that expects nothing else expects no change. With an answer or a rubric, that may be an oversight."""
        if case.expected_calls is None and (case.rubric or case.expected_text.strip() not in ("", "[]")):
            return "it has no expected_calls (give [] if nothing should change)"
        return None

    async def score(self, case: Case, run: Run, context: ScoringContext) -> Score:
        if context.expected_state is None or not isinstance(run, RolloutRun):
            raise InfrastructureError("The state scorer needs a run in an environment.")
        expected = await context.expected_state(case)
        found = described_differences(
            run.state, expected, "{path} is {first}, and should be {second}", MOST_DIFFERENCES
        )
        return Score(value=not found, reason=f"In the final state, {found}." if found else "")
