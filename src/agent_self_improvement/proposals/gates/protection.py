"""The invariants. Every version can run and will stop, and only the operator can touch what is protected."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from agent_self_improvement.contracts.artifacts import TEMPLATE, Blueprint, Template, Workflow
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.contracts.improvement import OPERATOR, PROTECTION_GATE, Dossier, GateResult, Reason
from agent_self_improvement.proposals.gates.protected_steps import ProtectedSteps
from agent_self_improvement.versions.locks import Locks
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
        prompts = [(old.prompt, new.prompt), *((old.named_prompt(it), new.named_prompt(it)) for it in old.prompts)]
        sections = [breach for before, after in prompts for breach in self.locks.breaches(before, after)]
        return [
            *(Reason("protected_step", text) for text in steps),
            *(Reason("locked_section", text) for text in sections),
        ]

    def _templates(self, blueprint: Blueprint) -> Iterator[Sequence[str]]:
        """The message template, and then the templates of each step."""
        if message := blueprint.get(TEMPLATE, Template):
            yield [message.text]
        for workflow in blueprint.named(Workflow).values():
            yield from (outline.templates for outline in self.graphs.outlines(workflow))
