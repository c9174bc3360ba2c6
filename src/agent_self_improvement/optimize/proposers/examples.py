"""Proposes showing the agent learn cases: the nearest to each input, or the same few every time."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, islice, zip_longest

from agent_self_improvement.contracts.artifacts import EXAMPLES, ChangeSet, ExampleSet, Ranking
from agent_self_improvement.contracts.cases import Case
from agent_self_improvement.contracts.improvement import Draft, Workbench

NEAREST_COUNTS = (3, 6)
FIXED_COUNT, MOST_SHOWN = 6, 24


class ExampleProposer:
    async def propose(self, workbench: Workbench) -> list[Draft]:
        if not workbench.constraints.allows(EXAMPLES):
            return []
        cases = [case for case in workbench.showable_cases if case.has_a_reply]
        if len(cases) < 2:
            return []
        drafts = []
        if counts := [count for count in NEAREST_COUNTS if count < len(cases)]:
            ranking: Ranking = "hybrid" if workbench.has_embeddings else "keywords"
            pool = tuple(case.ref for case in cases)
            drafts = [
                _draft(
                    ExampleSet(cases=pool, count=count, ranking=ranking),
                    f"Show the {count} learn cases nearest to each input, out of {len(pool):,}.",
                    "The agent sees how inputs like this one were answered.",
                )
                for count in counts
            ]
        drafts += _refinements(workbench)
        fixed = tuple(case.ref for case in _varied(cases))
        rationale = f"Always show the same {len(fixed)} learn cases."
        benefit = "The agent sees what a right answer looks like."
        return [*drafts, _draft(ExampleSet(cases=fixed, count=len(fixed)), rationale, benefit)]


def _refinements(workbench: Workbench) -> list[Draft]:
    """Other ways to show the examples that are active, one difference at a time."""
    active = workbench.blueprint.get(EXAMPLES, ExampleSet)
    if not (active and active.ranking in ("keywords", "hybrid") and workbench.diagnosis.causes):
        return []
    place, more = "last" if active.nearest_first else "first", 2 * active.count
    variants: dict[str, dict[str, object]] = {}
    if active.count > 1:
        variants[f"Show the nearest example {place}."] = {"nearest_first": not active.nearest_first}
    if max(NEAREST_COUNTS) < more <= min(MOST_SHOWN, len(active.cases)):
        variants[f"Show {more} examples in place of {active.count}."] = {"count": more}
    if active.ranking == "hybrid":
        variants["Pick the examples by keywords alone."] = {"ranking": "keywords"}
    return [_draft(active.model_copy(update=update), rationale, "") for rationale, update in variants.items()]


def _draft(examples: ExampleSet, rationale: str, benefit: str) -> Draft:
    return Draft(change=ChangeSet(changes={EXAMPLES: examples}), rationale=rationale, expected_benefit=benefit)


def _varied(cases: Sequence[Case]) -> list[Case]:
    """One case for each kind of answer, the commonest kinds first, before a second of any."""
    kinds: dict[object, list[Case]] = defaultdict(list)
    for case in cases:
        kinds[tuple(call.name for call in case.expected_calls or ()) or case.expected_text].append(case)
    rounds = zip_longest(*sorted(kinds.values(), key=len, reverse=True))
    return list(islice(filter(None, chain.from_iterable(rounds)), FIXED_COUNT))
