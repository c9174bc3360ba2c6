"""Carries an edit of a workflow over to a version in which other steps have changed."""

from dataclasses import dataclass
from typing import TypeVar

from agent_self_improvement.contracts.artifacts import Step, Workflow, every_step
from agent_self_improvement.contracts.components.workflow import END
from agent_self_improvement.workflows.graph import GraphChecker, successors

Steps = tuple[Step, ...]
Value = TypeVar("Value")


@dataclass(frozen=True)
class Merged:
    workflow: Workflow
    clashes: tuple[str, ...]
    """The steps that both sides changed, each in its own way. The workflow has ours."""


def merge(graphs: GraphChecker, base: Workflow, ours: Workflow, theirs: Workflow) -> Merged:
    """A step's keys merge as a whole, and where it leads merges apart from them. The result may not be valid."""
    merger = _Merger(graphs, [])
    description = merger.pick("description", base.description, ours.description, theirs.description)
    steps = merger.steps(base.steps, ours.steps, theirs.steps)
    names = [step.name for step in every_step(steps)]
    if not steps or len(names) > len({*names}):  # Each side added the same name, in different places.
        return Merged(ours, tuple(step.name for step in every_step(theirs.steps) if step not in base.steps))
    workflow = ours.model_copy(update={"description": description, "steps": steps})
    return Merged(workflow, tuple(dict.fromkeys(merger.clashes)))


@dataclass(frozen=True)
class _Merger:
    graphs: GraphChecker
    clashes: list[str]

    def pick(self, name: str, base: Value, ours: Value, theirs: Value) -> Value:
        if base != ours != theirs != base:
            self.clashes.append(name)
        return theirs if ours == base else ours

    def steps(self, base: Steps, ours: Steps, theirs: Steps, *, is_sequence: bool = True) -> Steps:
        if base == ours or theirs in (base, ours):
            return theirs if base == ours else ours
        sides = [{step.name: step for step in side} for side in (base, ours, theirs)]
        merged = {name: self._step(name, *(side.get(name) for side in sides)) for name in _order(ours, theirs)}
        steps = [step for step in merged.values() if step]
        if not (is_sequence and steps):
            return tuple(steps)
        starts = (side[0].name if side else END for side in (base, ours, theirs))
        first = self.pick(theirs[0].name if theirs else steps[0].name, *starts)
        steps.sort(key=lambda step: step.name != first)
        leads = [successors(side) if side else {} for side in (base, ours, theirs)]
        for name in (step.name for step in base if not merged.get(step.name)):  # One removed it, and one rewired it.
            self.pick(name, *(side.get(name) for side in leads))
        return tuple(
            self._leading(step, below, [side.get(step.name) for side in leads])
            for step, below in zip(steps, [*(each.name for each in steps[1:]), END], strict=True)
        )

    def _step(self, name: str, base: Step | None, ours: Step | None, theirs: Step | None) -> Step | None:
        if not (base and ours and theirs):
            return self.pick(name, base, ours, theirs)
        keys = self.pick(name, *(it.model_copy(update={"next": None, "steps": ()}) for it in (base, ours, theirs)))
        is_sequence = self.graphs.outline(keys).body != "branches"
        body = self.steps(base.steps, ours.steps, theirs.steps, is_sequence=is_sequence)
        return keys.model_copy(update={"next": theirs.next if ours.next == base.next else ours.next, "steps": body})

    def _leading(self, step: Step, below: str, leads: list[str | None]) -> Step:
        """The order of the steps says where one with no `next` leads, and the merge has changed that order."""
        if self.graphs.outline(step).jumps:
            return step
        base, ours, theirs = leads
        to = self.pick(step.name, base, ours, theirs) if ours and theirs else ours or theirs
        return step if (step.next or below) == to else step.model_copy(update={"next": to})


def _order(ours: Steps, theirs: Steps) -> list[str]:
    """Their order, with each of our other steps after the one that it follows in ours."""
    names, at = [step.name for step in theirs], 0
    for step in ours:
        if step.name not in names:
            names.insert(at, step.name)
        at = names.index(step.name) + 1
    return names
