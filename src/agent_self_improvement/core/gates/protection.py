"""The invariants. Every version can run and will stop, and only the operator can touch a protected step."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from agent_self_improvement.contracts.artifacts import TEMPLATE, Blueprint, Step, Template, Workflow, every_step
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.contracts.improvement import OPERATOR, PROTECTION_GATE, Dossier, GateResult
from agent_self_improvement.contracts.workflow import END
from agent_self_improvement.core.graph import GraphChecker, reachable


@dataclass(frozen=True)
class ProtectionGate:
    graphs: GraphChecker

    def check(self, dossier: Dossier) -> GateResult | None:
        try:
            self.graphs.validate(dossier.candidate)
            breaches = [] if dossier.submission.author == OPERATOR else self._breaches(dossier)
        except InputError as error:
            breaches = [str(error)]
        return GateResult(gate=PROTECTION_GATE, outcome="fail", reason=" ".join(breaches)) if breaches else None

    def _breaches(self, dossier: Dossier) -> list[str]:
        # Templates are filled in this process, so one that a model wrote must not be able to hang it.
        for template in self._templates(dossier.candidate) - self._templates(dossier.baseline):
            self.graphs.prompts.check_bounded(template)
        old, new = _workflows(dossier.baseline), _workflows(dossier.candidate)
        breaches = [breach for name in old for breach in self._compare(old[name], new.get(name, ()))]
        if claimed := {name for key in new for name in _protected(new[key]) - _protected(old.get(key, ()))}:
            breaches.append(f"Only the operator can protect a step: {', '.join(sorted(claimed))}.")
        return breaches

    def _compare(self, old: Sequence[Step], new: Sequence[Step]) -> Iterator[str]:
        kept = {step.name: step for step in new}
        for step in old:
            if not _protected([step]):
                continue
            what = f"The step {step.name!r} {'is protected' if step.protected else 'holds a protected step'}"
            if step.name not in kept:
                yield f"{what}, so it cannot be removed."
            elif _essence(step) != _essence(kept[step.name]):
                yield f"{what}, so only its `next` can change."
            elif bypassed := self._behind(step.name, old) & {END, *kept} - self._behind(step.name, new):
                yield f"{what}, and these could now be reached without it: {', '.join(sorted(bypassed))}."
            else:
                yield from self._compare(step.steps, kept[step.name].steps)

    def _behind(self, name: str, steps: Sequence[Step]) -> set[str]:
        """What can be reached only by way of this step."""
        edges = self.graphs.edges(steps)
        return reachable(edges, steps[0].name) - reachable(edges, steps[0].name, avoiding=name)

    def _templates(self, blueprint: Blueprint) -> set[str]:
        outlines = [each for workflow in blueprint.named(Workflow).values() for each in self.graphs.outlines(workflow)]
        message = blueprint.get(TEMPLATE, Template)
        return {template for outline in outlines for template in outline.templates} | {message.text if message else ""}


def _workflows(blueprint: Blueprint) -> dict[str | None, tuple[Step, ...]]:
    return {None: blueprint.workflow.steps} | {name: saved.steps for name, saved in blueprint.saved_workflows.items()}


def _protected(steps: Sequence[Step]) -> set[str]:
    return {step.name for step in every_step(tuple(steps)) if step.protected}


def _essence(step: Step) -> Step:
    return step.model_copy(update={"next": None, "steps": step.steps if step.protected else ()})
