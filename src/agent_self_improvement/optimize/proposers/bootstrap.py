"""Where the agent reasons before it answers, proposes its own right replies as examples. Bare answers would stop it."""

from agent_self_improvement.contracts.artifacts import EXAMPLES, ChangeSet, ExampleSet
from agent_self_improvement.contracts.evaluation import CaseResult
from agent_self_improvement.contracts.improvement import Draft, Workbench

SHOWN = 3
SHORTEST_WORKING, LONGEST_WORKING = 40, 1200
"""In characters beyond the answer itself."""


class WorkingsProposer:
    treats = ("arithmetic", "missing knowledge")

    async def propose(self, workbench: Workbench) -> list[Draft]:
        worked = sorted(filter(_shows_its_work, workbench.successes), key=lambda graded: len(graded.evaluation.output))
        if len(worked) < SHOWN:
            return []
        middle = (len(worked) - SHOWN) // 2  # The shortest skip steps, and the longest wander.
        chosen = worked[middle : middle + SHOWN]
        recipe = ExampleSet(
            cases=tuple(graded.case.ref for graded in chosen),
            count=SHOWN,
            workings={graded.case.id: graded.evaluation.output.strip() for graded in chosen},
        )
        return [
            Draft(
                change=ChangeSet(changes={EXAMPLES: recipe}),
                rationale=f"Always show {SHOWN} learn cases as the agent itself worked them out.",
                expected_benefit="The agent keeps to a way of reasoning that has worked.",
            )
        ]


def _shows_its_work(graded: CaseResult) -> bool:
    case, evaluation = graded.case, graded.evaluation
    working = len(evaluation.output) - len(case.expected_text)
    return case.is_the_operators and not evaluation.calls and SHORTEST_WORKING <= working <= LONGEST_WORKING
