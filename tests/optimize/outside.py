"""Optimizers as a plugin would write them, on the public contracts alone."""

from agent_self_improvement.contracts import ChangeSet, Draft, Rule


def rule(number, text):
    return Draft(change=ChangeSet(changes={f"rule/{number:04}": Rule(text=text)}), rationale=text)


class HillClimber:
    """Adds one rule for each expected answer, and keeps those that help."""

    async def optimize(self, search):
        best, sample = search.baseline, search.cases[:20]
        await search.evaluate(best, sample)
        for number, answer in enumerate(sorted({case.expected_text for case in search.cases}), 1):
            if child := search.add(rule(number, f"One answer is {answer}."), best):
                await search.evaluate(child, sample)
                best = child if child.score > best.score else best
        return best
