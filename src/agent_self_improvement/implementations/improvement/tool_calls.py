"""Where the cases expect tool calls, proposes a shortlist of tools, and holding arguments to their likely values."""

from agent_self_improvement.contracts.answers import FEWEST_CASES
from agent_self_improvement.contracts.artifacts import EXAMPLES, ChangeSet, ExampleSet
from agent_self_improvement.contracts.improvement import Draft, Workbench

EXAMPLES_SHOWN = 3
HOLDS = {0.3: "to the likeliest values", 0.05: "to the plausible values"}
"""A weak model does best with little left to choose, and a strong one with more."""
SHARE_WITH_CALLS = 0.8


class ToolCallProposer:
    async def propose(self, workbench: Workbench) -> list[Draft]:
        cases = [case for case in workbench.showable_cases if case.expected_calls is not None and not case.history]
        is_enough = len(cases) >= max(FEWEST_CASES, SHARE_WITH_CALLS * len(workbench.showable_cases))
        if not (workbench.blueprint.tools and is_enough and workbench.has_embeddings):
            return []
        recipe = ExampleSet(cases=tuple(case.ref for case in cases), count=EXAMPLES_SHOWN, ranking="calls")
        return [
            Draft(
                change=ChangeSet(changes={EXAMPLES: recipe.model_copy(update={"least_chance": chance})}),
                rationale=f"Shortlist the tools{f' and hold their arguments {HOLDS[chance]}' if chance else ''}, "
                f"from {len(cases):,} learn cases.",
                expected_benefit="The model has fewer ways to go wrong, and the prompt is shorter.",
            )
            for chance in (*HOLDS, None)
        ]
