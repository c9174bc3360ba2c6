"""Proposes the agent's own right replies as examples, where it reasons first. Bare answers would stop it reasoning."""

from agent_self_improvement.contracts.artifacts import EXAMPLES, ChangeSet, ExampleSet
from agent_self_improvement.contracts.evaluation import CaseResult
from agent_self_improvement.contracts.improvement import Draft, Workbench

SHOWN = 3
SHORTEST_REASONING, LONGEST_REASONING = 40, 1200
"""In characters beyond the answer itself."""


class BootstrapProposer:
    treats = ("arithmetic", "missing knowledge")

    async def propose(self, workbench: Workbench) -> list[Draft]:
        worked = sorted(filter(_shows_its_work, workbench.successes), key=lambda result: len(result.evaluation.output))
        if len(worked) < SHOWN:
            return []
        middle = (len(worked) - SHOWN) // 2  # The shortest skip steps, and the longest wander.
        chosen = worked[middle : middle + SHOWN]
        recipe = ExampleSet(
            cases=tuple(result.case.ref for result in chosen),
            count=SHOWN,
            workings={result.case.id: result.evaluation.output.strip() for result in chosen},
        )
        return [
            Draft(
                change=ChangeSet(changes={EXAMPLES: recipe}),
                rationale=f"Always show {SHOWN} learn cases as the agent itself worked them out.",
                expected_benefit="The agent keeps to a way of reasoning that has worked.",
            )
        ]


def _shows_its_work(result: CaseResult) -> bool:
    case, evaluation = result.case, result.evaluation
    reasoning = len(evaluation.output) - len(case.expected_text)
    return case.is_the_operators and not evaluation.calls and SHORTEST_REASONING <= reasoning <= LONGEST_REASONING
