"""Where the answers are a closed set of labels, proposes a classifier: to shortlist them, and to answer when sure."""

from collections.abc import Sequence

from agent_self_improvement.contracts.answers import labels_of
from agent_self_improvement.contracts.artifacts import EXAMPLES, ChangeSet, ExampleSet
from agent_self_improvement.contracts.cases import Case
from agent_self_improvement.contracts.improvement import Draft, Workbench

SHORTLIST, SHORTEST_LIST = 3, 2
SHORTCUTS = (0.5, 0.7, 0.9)
"""A weak model does worse than even an unsure classifier, and a strong one better. The race tells which this is."""


class LabelProposer:
    async def propose(self, workbench: Workbench) -> list[Draft]:
        cases = workbench.showable_cases
        if workbench.blueprint.tools or not labels_of(cases) or not workbench.has_embeddings:
            return []
        rests_on_input = not any(case.history or case.variables or case.context for case in cases)
        shortcuts = SHORTCUTS if workbench.allowances.shortcuts and rests_on_input else ()
        drafts = [_draft(cases, SHORTLIST, shortcut) for shortcut in (*shortcuts, None)]
        return drafts if shortcuts else [*drafts, _draft(cases, SHORTEST_LIST, None)]


def _draft(cases: Sequence[Case], count: int, shortcut: float | None) -> Draft:
    recipe = ExampleSet(cases=tuple(case.ref for case in cases), count=count, ranking="labels", shortcut=shortcut)
    rationale = f"Shortlist {count} labels with a classifier fitted on {len(cases):,} learn cases"
    return Draft(
        change=ChangeSet(changes={EXAMPLES: recipe}),
        rationale=rationale + (f", which answers by itself when {shortcut:.0%} sure." if shortcut else "."),
        expected_benefit="The reply is always a label, and the prompt is shorter.",
    )
