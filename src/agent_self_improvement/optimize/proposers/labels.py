"""Where the answers are a closed set of labels, proposes a classifier: to pick examples, and to answer when sure."""

from agent_self_improvement.context.answers import SURE, labels_of, rest_on_input
from agent_self_improvement.contracts.artifacts import EXAMPLES, ChangeSet, ExampleSet
from agent_self_improvement.contracts.improvement import Draft, Workbench

EXAMPLES_SHOWN = 3
SHORTLISTS = {1: "3 examples of the likeliest label", None: "an example of each of the 3 likeliest labels"}
"""A weak model does best to follow the classifier, and a strong one to choose. Scoring both shows which this is."""


class LabelProposer:
    async def propose(self, workbench: Workbench) -> list[Draft]:
        if not workbench.constraints.allows(EXAMPLES):
            return []
        cases = workbench.showable_cases
        if workbench.blueprint.tools or not labels_of(cases) or not workbench.has_embeddings:
            return []
        pool = tuple(case.ref for case in cases)
        recipes = [ExampleSet(cases=pool, count=EXAMPLES_SHOWN, ranking="labels", shortlist=it) for it in SHORTLISTS]
        if workbench.constraints.shortcuts and rest_on_input(cases):
            recipes[:0] = [recipe.model_copy(update={"shortcut": SURE}) for recipe in recipes]
        return [*map(_draft, recipes)]


def _draft(recipe: ExampleSet) -> Draft:
    rationale = f"Show {SHORTLISTS[recipe.shortlist]}, by a classifier fitted on {len(recipe.cases):,} learn cases"
    return Draft(
        change=ChangeSet(changes={EXAMPLES: recipe}),
        rationale=rationale + (", which answers by itself when it is sure." if recipe.shortcut else "."),
        expected_benefit="The agent sees the labels that inputs like this one have.",
    )
