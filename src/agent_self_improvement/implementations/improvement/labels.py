"""Where the answers are a closed set of labels, proposes a classifier: to shortlist them, and to answer when sure."""

from collections.abc import Sequence

from agent_self_improvement.contracts.answers import labels_of
from agent_self_improvement.contracts.artifacts import EXAMPLES, ChangeSet, ExampleSet
from agent_self_improvement.contracts.cases import Case
from agent_self_improvement.contracts.improvement import Draft, Workbench

SHORTLIST = 3
SHORTCUTS = (0.7, 0.9)


class LabelProposer:
    async def propose(self, workbench: Workbench) -> list[Draft]:
        cases = workbench.showable_cases
        if workbench.blueprint.tools or not labels_of(cases) or not workbench.has_embeddings:
            return []
        rests_on_input = not any(case.history or case.variables for case in cases)
        shortcuts = SHORTCUTS if workbench.allowances.shortcuts and rests_on_input else ()
        return [_draft(cases, shortcut) for shortcut in (*shortcuts, None)]


def _draft(cases: Sequence[Case], shortcut: float | None) -> Draft:
    recipe = ExampleSet(cases=tuple(case.ref for case in cases), count=SHORTLIST, ranking="labels", shortcut=shortcut)
    rationale = f"Shortlist {SHORTLIST} labels with a classifier fitted on {len(cases):,} learn cases"
    return Draft(
        change=ChangeSet(changes={EXAMPLES: recipe}),
        rationale=rationale + (f", which answers by itself when {shortcut:.0%} sure." if shortcut else "."),
        expected_benefit="The reply is always a label, and the prompt is shorter.",
    )
