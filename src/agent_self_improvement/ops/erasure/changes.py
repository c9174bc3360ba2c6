"""Erases a user from proposals and versions. Versions keep their number and id, so history and rollback work."""

import builtins
import keyword
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher

from agent_self_improvement.consolidation.procedures import cues_in, without_cues
from agent_self_improvement.contracts import artifacts as parts
from agent_self_improvement.contracts.artifacts import Artifact, ChangeSet, Rule
from agent_self_improvement.contracts.components.persistence import UnitOfWork
from agent_self_improvement.contracts.events import ERASED
from agent_self_improvement.contracts.ids import CaseId
from agent_self_improvement.contracts.proposals import AGENT, OPERATOR, HumanDecision, Proposal
from agent_self_improvement.contracts.records import digest, reworded
from agent_self_improvement.ops.erasure.wording import Wording, line_key, vocabulary
from agent_self_improvement.runtime.durability import waits
from agent_self_improvement.storage import audit
from agent_self_improvement.versions.diff import describe

PROSE = ("rationale", "expected_benefit", "reason", "recommendation", "notes")
NAMES_AND_CODE = ("name", "next", "on_failure", "config", "description", "code", "tests", "text", "shape")
SYNTAX = {*keyword.kwlist, *dir(builtins), "previous", "steps", "error", "end", "endif", "agent", "tool", "workflow"}
"""Words that are never erased from code and templates, which would break without them."""
_DOCUMENTS = parts.SystemMessage, parts.ToolDescription, Rule


@dataclass
class Changes:
    user: str
    asked: list[Proposal] = field(default_factory=list)
    """The proposals that the agent filed during this user's runs."""
    taught: list[Proposal] = field(default_factory=list)
    """The proposals learned from this user's cases or runs, among others'."""
    lines: dict[str, str] = field(default_factory=dict)
    """The lines that approved proposals added to a prompt, each with the text that it replaced."""
    templates: dict[str, str] = field(default_factory=dict)
    """The templates and steps' prompts that a search edited, each with its text before. A line alone may not parse."""
    habits: set[str] = field(default_factory=set)
    """The descriptions of the habit workflows among those proposals."""
    texts: list[str] = field(default_factory=list)
    """All the text that those proposals add to a version."""
    every_part: list[Artifact] = field(default_factory=list)
    """The artifacts of all proposals, whoever they came from."""

    @classmethod
    def drawn_from(cls, uow: UnitOfWork, user: str, their_words: set[str], own_words: set[str]) -> "Changes":
        found = cls(user)
        for proposal in uow.proposals.all():
            found.every_part += filter(None, proposal.change.changes.values())
            if proposal.heard_from == user:
                found.asked.append(proposal)
                found._note(uow, proposal, proposal.change.changes, own_words)
            elif _is_habit_of(proposal, user, their_words):
                found.taught.append(proposal)
                habits = parts.Blueprint(proposal.change.applied_to({})).saved_workflows.values()
                found.habits |= {each.description for each in habits}
            elif digest(user) in proposal.users.values():
                found.taught.append(proposal)
                found._note(uow, proposal, drawn := _rules_drawn(proposal, user), own_words)
                found._note_templates(uow, proposal, drawn)
        return found

    def _note_templates(self, uow: UnitOfWork, proposal: Proposal, drawn: Collection[str]) -> None:
        base = uow.versions.artifacts(proposal.base)
        edits = ChangeSet(changes={name: part for name, part in proposal.change.changes.items() if name in drawn})
        old, new = _templates(base), _templates(edits.applied_to(base))
        if proposal.status == "approved":
            self.templates |= {new[name]: old[name] for name in old.keys() & new.keys() if new[name] != old[name]}

    def _note(self, uow: UnitOfWork, proposal: Proposal, drawn: Collection[str], own_words: set[str]) -> None:
        """Collects the lines that a proposal adds.

        In a part not derived from the user, only lines with their words count.
        """
        base, is_approved = uow.versions.artifacts(proposal.base), proposal.status == "approved"
        for name, part in proposal.change.changes.items():
            if part is None or isinstance(part, parts.ExampleSet | parts.ToolGrant | parts.ModelSettings):
                continue
            old = "" if isinstance(part, Rule) else _text(base.get(name))
            for line, earlier in _added_lines(old, _text(part)):
                if name in drawn or vocabulary([line]) & own_words:
                    self.texts.append(line)
                    if is_approved and isinstance(part, _DOCUMENTS):
                        self.lines[line_key(line)] = Wording(lines=self.lines).removed_from_document(earlier).rstrip()
            if name in drawn and name not in base:
                self.texts.append(name.partition("/")[2] * (not isinstance(part, Rule)))

    def versions_that_adopted(self, uow: UnitOfWork) -> tuple[int, ...]:
        """Returns the versions activated by these proposals, or by another with the same change."""
        changes = [each.change for each in self.asked if each.status == "approved"]
        identical = {each.id for each in uow.proposals.all() if each.change in changes}
        return tuple(sorted({move.version for move in uow.versions.activations() if move.proposal_id in identical}))

    def erase(self, uow: UnitOfWork, cleaner: "Cleaner") -> None:
        for proposal in self.asked:
            uow.versions.retitle(proposal.id, ERASED)
            _blank(uow, proposal)
        for proposal in self.taught:
            self._erase_lessons(uow, proposal)
        for version in uow.versions.all():
            old = uow.versions.artifacts(version.id)
            if (new := ChangeSet(changes=cleaner.parts(old)).applied_to({})) != old:
                uow.versions.replace(version.id, new)
        for proposal in uow.proposals.all():
            change = ChangeSet(changes=cleaner.parts(proposal.change.changes))
            cleaned = reworded(proposal, cleaner.wording.removed_from, PROSE).model_copy(update={"change": change})
            if cleaned != proposal:
                uow.proposals.save(cleaned)
            if cleaned.rationale != proposal.rationale:
                uow.versions.retitle(proposal.id, cleaned.rationale)

    def _erase_lessons(self, uow: UnitOfWork, proposal: Proposal) -> None:
        is_drawn, mark = _rules_drawn(proposal, self.user) or proposal.is_beyond_cases, digest(self.user)
        update: dict[str, object] = {"expected_benefit": "", "account": None}
        update["users"] = {case_id: whose for case_id, whose in proposal.users.items() if whose != mark}
        proposal = proposal.model_copy(update=update)
        if is_drawn and proposal.status != "approved":
            _blank(uow, proposal)
        else:
            uow.proposals.save(proposal)


@dataclass(frozen=True)
class Cleaner:
    """Erases the user's words from an artifact, the same way in a version, a proposal or an exported folder."""

    wording: Wording
    cases: Collection[CaseId]
    habits: Collection[str]
    templates: Mapping[str, str]

    def parts(self, named: Mapping[str, Artifact | None]) -> dict[str, Artifact | None]:
        return {self._name(name, part): part and self._named_part(name, part) for name, part in named.items()}

    def _named_part(self, name: str, part: Artifact) -> Artifact | None:
        """A named prompt with no line left goes, so that the one in the function's code holds again."""
        cleaned = self.part(part)
        is_emptied = name.startswith(parts.PROMPT_PREFIX) and cleaned != part and not _text(cleaned).strip()
        return None if is_emptied else cleaned

    def part(self, part: Artifact) -> Artifact | None:
        wording = self.wording
        match part:
            case Rule() if line_key(part.text) in wording.lines:
                return Rule(text=ERASED, prompt=part.prompt, erased=part.id)
            case parts.SystemMessage() | parts.ToolDescription() | Rule():
                text = wording.removed_from_document(part.text)
                is_gone = isinstance(part, parts.ToolDescription) and not text.strip()
                return None if is_gone else part.model_copy(update={"text": text})
            case parts.ExampleSet():
                left = {key: it for key, it in part.workings.items() if key not in self.cases}
                kept = {key: parts.reworded_working(it, wording.removed_from) for key, it in left.items()}
                return part.model_copy(update={"workings": kept})
            case parts.ReplyFormat() if part.labels:
                return part.model_copy(update={"labels": tuple(it for it in part.labels if not wording.is_in(it))})
            case parts.ToolGrant() | parts.ModelSettings():
                return part
            case parts.Workflow() if part.description in self.habits:
                return part.model_copy(update={"description": without_cues(part.description)})
        return reworded(part, self.code, NAMES_AND_CODE)

    def code(self, text: str) -> str:
        """Replaces the user's words in code with one valid identifier, so that references to a name still resolve.

        A template that was edited from their cases first goes back to what it was.
        """
        earlier = dict(self.templates)
        while text in earlier:
            text = earlier.pop(text)
        return Wording(alone={*self.wording.alone} - SYNTAX).removed_from(text, "erased")

    def _name(self, name: str, part: Artifact | None) -> str:
        kind, slash, own = name.partition("/")
        return kind + slash + self.code(own) if isinstance(part, parts.Workflow | parts.CodeTool) else name


def _text(part: Artifact | None) -> str:
    if isinstance(part, Rule) and part.erased:
        return ""
    return part.text if isinstance(part, _DOCUMENTS) else describe(part)


def _templates(artifacts: Mapping[str, Artifact]) -> dict[str, str]:
    blueprint = parts.Blueprint(artifacts)
    return {name: it.text for name, it in blueprint.named(parts.Template).items()} | blueprint.step_prompts


def _added_lines(old: str, new: str) -> Iterator[tuple[str, str]]:
    """Yields each added line with the lines that it replaced. A line that only moved is not added."""
    before, after = old.splitlines(), new.splitlines()
    known, kept = {*map(line_key, before)}, {*map(line_key, after)}
    for _, start, end, first, last in SequenceMatcher(None, before, after, autojunk=False).get_opcodes():
        replaced = "\n".join(line for line in before[start:end] if line_key(line) not in kept)
        for line in after[first:last]:
            if line_key(line) not in known and vocabulary([line]):
                yield line, replaced
                replaced = ""


def _rules_drawn(proposal: Proposal, user: str) -> Sequence[str]:
    cases = {case_id for case_id, whose in proposal.users.items() if whose == digest(user)}
    return [name for name, refs in proposal.sources.items() if any(ref.id in cases for ref in refs)]


def _is_habit_of(proposal: Proposal, user: str, their_words: set[str]) -> bool:
    """Whether this is a habit learned from the user. If it lists no users, the words of its description decide."""
    if not (proposal.author == AGENT and proposal.is_beyond_cases):
        return False
    workflows = parts.Blueprint(proposal.change.applied_to({})).saved_workflows.values()
    cues = vocabulary(cue for each in workflows for cue in cues_in(each.description))
    return digest(user) in proposal.users.values() if proposal.users else bool(cues & their_words)


def _blank(uow: UnitOfWork, proposal: Proposal) -> None:
    update: dict[str, object] = {"rationale": ERASED, "expected_benefit": "", "heard_from": None, "account": None}
    if proposal.status != "approved":
        decision = HumanDecision(approved=False, actor=OPERATOR, reason="It drew on a user who was erased.")
        audit.record(uow, OPERATOR, "proposal.rejected", proposal.id)
        update |= {"change": ChangeSet(changes={}), "verdict": None, "status": "rejected", "ruling": decision}
    blanked = proposal.model_copy(update=update)
    uow.proposals.save(blanked)
    waits.pass_on_decision(uow, blanked)
