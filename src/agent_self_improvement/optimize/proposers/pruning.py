"""Proposes doing without part of what was learned. Such a change can win by being no worse, and cheaper."""

from agent_self_improvement.contracts.artifacts import EXAMPLES, Artifact, ChangeSet, ExampleSet, Rule
from agent_self_improvement.contracts.improvement import Draft, Workbench
from agent_self_improvement.text.formatting import counted


class PruningProposer:
    async def propose(self, workbench: Workbench) -> list[Draft]:
        blueprint, cuts = workbench.blueprint, dict[str, dict[str, Artifact | None]]()
        if blueprint.version is None:
            return []  # What a search has added is the cleanup's to take out.
        examples = blueprint.get(EXAMPLES, ExampleSet)
        if examples and examples.count > 1 and examples.ranking != "labels":
            fewer = examples.model_copy(update={"count": examples.count // 2})
            cuts[f"Show {counted(fewer.count, 'example')} in place of {examples.count}."] = {EXAMPLES: fewer}
        if examples:
            cuts["Do without the examples."] = {EXAMPLES: None}
        if rules := blueprint.named(Rule):
            cuts[f"Do without the {counted(len(rules), 'learned rule')}."] = dict.fromkeys(rules)
        if len(rules) > 1:
            older, newer = [*rules][: len(rules) // 2], [*rules][len(rules) // 2 :]
            cuts["Do without the older half of the rules."] = dict.fromkeys(older)
            cuts["Do without the newer half of the rules."] = dict.fromkeys(newer)
        return [
            Draft(change=ChangeSet(changes=changes), rationale=rationale, expected_benefit="An answer costs less.")
            for rationale, changes in cuts.items()
        ]
