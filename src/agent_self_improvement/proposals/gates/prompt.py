"""Keeps a prompt sound: nothing required is lost, and rules stay few, distinct and general."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from agent_self_improvement.contracts.artifacts import Blueprint, Rule, Template, ToolDescription
from agent_self_improvement.contracts.cases import Case
from agent_self_improvement.contracts.components.prompts import PromptValidator
from agent_self_improvement.contracts.improvement import Dossier, GateResult, Reason
from agent_self_improvement.contracts.proposals import OPERATOR
from agent_self_improvement.proposals.gates.safety import case_text
from agent_self_improvement.text.personal import without_personal_details
from agent_self_improvement.text.terms import terms_of
from agent_self_improvement.text.words import bare, words

LEAKED_WORDS = 6
SHORTEST_LEAKED_INPUT = 4
MOST_QUOTES_NAMED = 10


@dataclass(frozen=True)
class PromptGate:
    validator: PromptValidator
    max_rule_characters: int

    def check(self, dossier: Dossier) -> GateResult:
        losses = self.validator.losses(dossier.baseline, dossier.candidate)
        if _instructions(dossier.candidate) == _instructions(dossier.baseline) and not losses:
            return GateResult(gate="prompt", outcome="skipped", code="unchanged", reason="No instructions changed.")
        if faults := [*(Reason("lost_part", f"It loses {loss}.") for loss in losses), *self._rule_faults(dossier)]:
            return GateResult.of("prompt", "fail", faults)
        if case := _sole_source(dossier):
            reason = f"A person must read it, because it has a word that only the end user of {case.id} wrote."
            return GateResult(gate="prompt", outcome="review", code="private_word", reason=reason)
        reason = "It keeps every variable and required section."
        return GateResult(gate="prompt", outcome="pass", code="intact", reason=reason)

    def _rule_faults(self, dossier: Dossier) -> Iterator[Reason]:
        old, new = _rules(dossier.baseline), _rules(dossier.candidate)
        size, limit = sum(map(len, new)), self.max_rule_characters
        if size > max(limit, sum(map(len, old))):
            text = f"Its rules take {size:,} characters, and gates.max_rule_characters allows {limit:,}."
            yield Reason("rules_too_long", text)
        copies = Counter(map(bare, new))
        if any(copies[bare(rule)] > 1 for rule in new if rule not in old):
            yield Reason("repeated_rule", "It repeats a rule.")
        if dossier.submission.author != OPERATOR:
            added = _phrases(words(_instructions(dossier.candidate))) - _phrases(words(_instructions(dossier.baseline)))
            if quotes := _quotes(added, dossier.learn_cases):
                case = next(iter(quotes.values()))
                # A writer may never have seen the case, so it needs the words. An end user's are not stored.
                named = f": {'; '.join([*quotes][:MOST_QUOTES_NAMED])}" if case.is_the_operators else ""
                yield Reason("copies_case", f"It copies the words of {case.id} into the instructions{named}.")
            if _copies_a_detail(dossier):
                text = "It copies a case's email address, phone or card number or key into the instructions."
                yield Reason("copies_personal_detail", text)


def _copies_a_detail(dossier: Dossier) -> bool:
    """A detail is not a user's if the instructions already had it, or the operator gave it as a right answer."""
    written, known = _instructions(dossier.candidate), _instructions(dossier.baseline)
    if (cleaned := without_personal_details(written, keep=known)) == written:
        return False
    asked = "\n".join(case.asked if case.is_the_operators else case_text(case) for case in dossier.learn_cases)
    return without_personal_details(written, keep=f"{known}\n{asked}") != cleaned


def _sole_source(dossier: Dossier) -> Case | None:
    """The case of the only end user who wrote one of the added words. A single word can be a name or an illness.

    Runs that name no user may all be one person's, so they never show that a word is common.
    """
    if dossier.submission.author == OPERATOR or not any(case.is_an_end_users for case in dossier.learn_cases):
        return None
    added = {*words(_instructions(dossier.candidate))} - {*words(_instructions(dossier.baseline))}
    sources: dict[str, list[Case]] = defaultdict(list)
    # An insight's check is on all of its cases, and would make one user's word in it look like everyone's.
    copies = Counter(check for case in dossier.learn_cases if case.insight for check in case.checks)
    for case in dossier.learn_cases:
        own = case.model_copy(update={"checks": tuple(check for check in case.checks if copies[check] < 2)})
        for word in added.intersection(words(case_text(own))):
            sources[word].append(case)
    for word, cases in sorted(sources.items()):
        users = {case.label.user for case in cases if case.label} - {None}
        if terms_of(word) and len(users) < 2 and all(case.is_an_end_users for case in cases):
            return cases[0]
    return None


def _instructions(blueprint: Blueprint) -> str:
    others = (each.text for each in blueprint.artifacts.values() if isinstance(each, Rule | Template | ToolDescription))
    prompts = blueprint.prompt, *map(blueprint.named_prompt, blueprint.prompts), *blueprint.step_prompts.values()
    return "\n".join([*prompts, *others])


def _rules(blueprint: Blueprint) -> list[str]:
    return [rule.text for rule in blueprint.named(Rule).values()]


def _phrases(text: list[str], lengths: Sequence[int] = range(SHORTEST_LEAKED_INPUT, LEAKED_WORDS + 1)) -> set[str]:
    return {" ".join(text[start : start + n]) for n in lengths for start in range(len(text) - n + 1)}


def _quotes(phrases: set[str], cases: Sequence[Case]) -> dict[str, Case]:
    """The phrases that are six words in a row of a case, or all of a shorter one. An end user's is given alone.

    Wording that several of the operator's inputs share is the task's own language, and copies none of them.
    """
    sources: dict[str, dict[str, Case]] = defaultdict(dict)
    for case in cases:
        earlier = (turn.text for turn in case.history if turn.role == "user")
        for text in map(words, (case.input, *case.follow_ups, case.scenario, *earlier)):
            for phrase in phrases & _phrases(text, [min(len(text), LEAKED_WORDS)]):
                if not case.is_the_operators:
                    return {phrase: case}
                sources[phrase][" ".join(text)] = case
    return {phrase: case for phrase, found in sorted(sources.items()) if len(found) == 1 for case in found.values()}
