"""Where the cases expect tool calls, proposes examples of the likely tools, and a guess at the call."""

from agent_self_improvement.context.answers import FEWEST_CASES
from agent_self_improvement.contracts.artifacts import EXAMPLES, ChangeSet, ExampleSet
from agent_self_improvement.contracts.improvement import Draft, Workbench

EXAMPLES_SHOWN = 3
LEAST_CHANCE = 0.1
SHARE_WITH_CALLS = 0.8


class ToolCallProposer:
    async def propose(self, workbench: Workbench) -> list[Draft]:
        if not workbench.constraints.allows(EXAMPLES):
            return []
        cases = [case for case in workbench.showable_cases if case.expected_calls is not None and not case.history]
        is_enough = len(cases) >= max(FEWEST_CASES, SHARE_WITH_CALLS * len(workbench.showable_cases))
        if not (workbench.blueprint.tools and is_enough and workbench.has_embeddings):
            return []
        recipe = ExampleSet(cases=tuple(case.ref for case in cases), count=EXAMPLES_SHOWN, ranking="calls")
        return [
            Draft(
                change=ChangeSet(changes={EXAMPLES: recipe.model_copy(update={"least_chance": chance})}),
                rationale=f"Show examples of the likeliest tools{' and a guess at the call' if chance else ''}, "
                f"from {len(cases):,} learn cases.",
                expected_benefit="The agent sees how inputs like this one become calls.",
            )
            for chance in (LEAST_CHANCE, None)
        ]
