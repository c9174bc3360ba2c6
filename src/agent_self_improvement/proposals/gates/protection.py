"""The invariants. Every version can run and will stop, and only the operator can touch what is protected."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from agent_self_improvement.contracts.artifacts import TEMPLATE, Blueprint, Template, Workflow
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.contracts.improvement import Dossier, GateResult, Reason
from agent_self_improvement.contracts.proposals import OPERATOR, PROTECTION_GATE
from agent_self_improvement.prompts.locks import Locks
from agent_self_improvement.proposals.gates.protected_steps import ProtectedSteps
from agent_self_improvement.text.front_matter import body_of, split_front_matter
from agent_self_improvement.workflows.graph import GraphChecker


@dataclass(frozen=True)
class ProtectionGate:
    graphs: GraphChecker
    locks: Locks

    def check(self, dossier: Dossier) -> GateResult | None:
        try:
            self.graphs.validate(dossier.candidate)
            breaches = [] if dossier.submission.author == OPERATOR else self._breaches(dossier)
        except InputError as error:
            breaches = [Reason("invalid_version", str(error))]
        return GateResult.of(PROTECTION_GATE, "fail", breaches) if breaches else None

    def _breaches(self, dossier: Dossier) -> list[Reason]:
        # Templates are filled in this process, so those that a model wrote must not be able to hang it.
        before = set(map(tuple, self._templates(dossier.baseline)))
        for templates in set(map(tuple, self._templates(dossier.candidate))) - before:
            self.graphs.prompts.check_bounded(templates)
        steps = ProtectedSteps(self.graphs, dossier.baseline).breaches(dossier.candidate)
        old, new = dossier.baseline, dossier.candidate
        prompts = [
            (old.backstory_with_rules, new.backstory_with_rules),
            *((old.named_prompt(it), new.named_prompt(it)) for it in old.prompts),
        ]
        prompts += [(body_of(text), body_of(new.files.get(path, ""))) for path, text in old.files.items()]
        sections = [breach for before, after in prompts for breach in self.locks.breaches(before, after)]
        return [
            *(Reason("protected_step", text) for text in steps),
            *(Reason("locked_section", text) for text in sections),
            *(Reason("protected_file", text) for text in _file_breaches(old, new)),
        ]

    def _templates(self, blueprint: Blueprint) -> Iterator[Sequence[str]]:
        """The message template, and then the templates of each step."""
        if message := blueprint.get(TEMPLATE, Template):
            yield [message.text]
        for workflow in blueprint.named(Workflow).values():
            yield from (outline.templates for outline in self.graphs.outlines(workflow))


def _file_breaches(old: Blueprint, new: Blueprint) -> Iterator[str]:
    """A file of a model's choosing could replace the scorer's script, and front matter can grant tools."""
    for path in sorted(old.files.keys() ^ new.files.keys()):
        yield f"Only the operator can add or remove a file: {path}."
    for path in sorted(old.files.keys() & new.files.keys()):
        before, after = (split_front_matter(it.files[path])[0].rstrip() for it in (old, new))
        if before != after:
            yield f"Only the operator can change the front matter of {path}."
