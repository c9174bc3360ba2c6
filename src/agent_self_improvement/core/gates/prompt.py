"""Keeps a prompt sound: nothing required is lost, and rules stay few, distinct and general."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from agent_self_improvement.contracts.artifacts import Blueprint, Rule, ToolDescription
from agent_self_improvement.contracts.cases import Case
from agent_self_improvement.contracts.improvement import OPERATOR, Dossier, GateResult
from agent_self_improvement.contracts.prompts import PromptValidator
from agent_self_improvement.contracts.text import bare, words

LEAKED_WORDS = 6
SHORTEST_LEAKED_INPUT = 4


@dataclass(frozen=True)
class PromptGate:
    validator: PromptValidator
    max_rule_characters: int

    def check(self, dossier: Dossier) -> GateResult | None:
        if _instructions(dossier.candidate) == _instructions(dossier.baseline) and not self._losses(dossier):
            return None
        if faults := [*self._losses(dossier), *self._rule_faults(dossier)]:
            return GateResult(gate="prompt", outcome="fail", reason=" ".join(faults))
        return GateResult(gate="prompt", outcome="pass", reason="It keeps every variable and required section.")

    def _losses(self, dossier: Dossier) -> list[str]:
        return [f"It loses {loss}." for loss in self.validator.losses(dossier.baseline, dossier.candidate)]

    def _rule_faults(self, dossier: Dossier) -> Iterator[str]:
        old, new = _rules(dossier.baseline), _rules(dossier.candidate)
        size = sum(map(len, new))
        if size > max(self.max_rule_characters, sum(map(len, old))):
            yield f"Its rules take {size:,} characters, and gates.max_rule_characters is {self.max_rule_characters:,}."
        copies = Counter(map(bare, new))
        if any(copies[bare(rule)] > 1 for rule in new if rule not in old):
            yield "It repeats a rule."
        if dossier.submission.author != OPERATOR:
            added = _phrases(words(_instructions(dossier.candidate))) - _phrases(words(_instructions(dossier.baseline)))
            if case := _quoted_case(added, dossier.learn_cases):
                yield f"It copies the words of {case.id} into the instructions."


def _instructions(blueprint: Blueprint) -> str:
    descriptions = (each.text for each in blueprint.named(ToolDescription).values())
    return "\n".join([blueprint.prompt, *map(blueprint.named_prompt, blueprint.prompts), *descriptions])


def _rules(blueprint: Blueprint) -> list[str]:
    return [rule.text for rule in blueprint.named(Rule).values()]


def _phrases(text: list[str], lengths: Sequence[int] = range(SHORTEST_LEAKED_INPUT, LEAKED_WORDS + 1)) -> set[str]:
    return {" ".join(text[start : start + n]) for n in lengths for start in range(len(text) - n + 1)}


def _quoted_case(phrases: set[str], cases: Sequence[Case]) -> Case | None:
    """A case that has six words in a row among the phrases, or all of its words if it is shorter."""
    for case in cases:
        text = words(case.input)
        if len(text) >= SHORTEST_LEAKED_INPUT and phrases & _phrases(text, [min(len(text), LEAKED_WORDS)]):
            return case
    return None
