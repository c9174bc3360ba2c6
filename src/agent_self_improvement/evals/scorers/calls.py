"""Gives 1 when the run made just the expected tool calls, in any order."""

from agent_self_improvement.contracts.cases import Case, CaseContent
from agent_self_improvement.contracts.evaluation import Score, Scorer, ScoringContext
from agent_self_improvement.contracts.llm import ToolCall
from agent_self_improvement.contracts.runs import Run
from agent_self_improvement.evals.formats.case_fields import as_calls
from agent_self_improvement.tools.arguments import comparable


def _expected(case: CaseContent) -> tuple[ToolCall, ...]:
    return as_calls(case.expected) if case.expected_calls is None else case.expected_calls


class Calls(Scorer):
    def objection(self, case: CaseContent) -> str | None:
        try:
            _expected(case)
        except ValueError:
            return 'it expects no list of calls such as [{"name": ..., "arguments": {...}}]'
        return None

    async def score(self, case: Case, run: Run, context: ScoringContext) -> Score:
        def form(call: ToolCall) -> object:
            return call.name, call.unreadable, comparable(call.arguments, context.tools.get(call.name))

        unwanted, missing = list(run.calls), []
        for wanted in _expected(case):
            if match := next((call for call in unwanted if form(call) == form(wanted)), None):
                unwanted.remove(match)
            else:
                missing.append(wanted)
        faults = [
            *(f"It did not call {call}." for call in missing),
            *(f"It wrongly called {call}." for call in unwanted),
        ]
        return Score(value=not faults, reason=" ".join(faults))
