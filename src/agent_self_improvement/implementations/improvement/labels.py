"""Where the answers are a closed set of labels, proposes a classifier: to shortlist them, and to answer when sure."""

from collections import Counter
from collections.abc import Sequence

from agent_self_improvement.contracts.artifacts import EXAMPLES, ChangeSet, ExampleSet
from agent_self_improvement.contracts.cases import Case
from agent_self_improvement.contracts.improvement import Draft, Workbench

FEWEST_CASES, LONGEST_LABEL = 20, 80
MOST_UNSEEN = 0.1
"""The share of cases whose label no other has. It estimates how often an input will need a label that none has."""
MOST_NUMBERS = 10
"""More numbers than this are the results of a calculation, however often they repeat."""
SHORTLIST = 3
SHORTCUTS = (0.7, 0.9)


class LabelProposer:
    async def propose(self, workbench: Workbench) -> list[Draft]:
        cases = workbench.showable_cases
        if workbench.blueprint.tools or not _is_closed_set(cases) or not workbench.has_embeddings:
            return []
        rests_on_input = not any(case.history or case.variables for case in cases)
        shortcuts = SHORTCUTS if workbench.allows_shortcuts and rests_on_input else ()
        return [_draft(cases, shortcut) for shortcut in (*shortcuts, None)]


def _is_closed_set(cases: Sequence[Case]) -> bool:
    labels = Counter(case.expected_text for case in cases)
    if len(cases) < FEWEST_CASES or len(labels) < 2 or any(case.is_open or case.expected_calls for case in cases):
        return False
    if any(isinstance(case.expected, dict | list) for case in cases) or max(map(len, labels)) > LONGEST_LABEL:
        return False
    numbers = sum(not any(map(str.isalpha, label)) for label in labels)
    return numbers <= MOST_NUMBERS and [*labels.values()].count(1) <= MOST_UNSEEN * len(cases)


def _draft(cases: Sequence[Case], shortcut: float | None) -> Draft:
    recipe = ExampleSet(cases=tuple(case.ref for case in cases), count=SHORTLIST, ranking="labels", shortcut=shortcut)
    rationale = f"Shortlist {SHORTLIST} labels with a classifier fitted on {len(cases):,} learn cases"
    return Draft(
        change=ChangeSet(changes={EXAMPLES: recipe}),
        rationale=rationale + (f", which answers by itself when {shortcut:.0%} sure." if shortcut else "."),
        expected_benefit="The reply is always a label, and the prompt is shorter.",
    )
