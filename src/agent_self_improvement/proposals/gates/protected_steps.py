"""Finds changes that edit, remove or route around a protected step."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from agent_self_improvement.contracts.artifacts import Blueprint, Step, every_step
from agent_self_improvement.contracts.components.workflow import END
from agent_self_improvement.workflows.graph import GraphChecker, reachable, successors


@dataclass(frozen=True)
class ProtectedSteps:
    graphs: GraphChecker
    baseline: Blueprint

    def breaches(self, candidate: Blueprint) -> Iterator[str]:
        old, new = _workflows(self.baseline), _workflows(candidate)
        for name, steps in old.items():
            yield from self._compare(steps, new.get(name, ()))
        if claimed := {name for key in new for name in _marked(new[key]) - _marked(old.get(key, ()))}:
            yield f"Only the operator can protect a step: {', '.join(sorted(claimed))}."

    def _compare(self, old: Sequence[Step], new: Sequence[Step]) -> Iterator[str]:
        kept, guards = {step.name: step for step in new}, {step.name for step in old if self._is_guard(step)}
        for step in (step for step in old if step.name in guards):
            what = f"The step {step.name!r} {'is protected' if step.protected else 'holds a protected step'}"
            if step.name not in kept:
                yield f"{what}, so it cannot be removed."
            elif _essence(step) != _essence(kept[step.name]):
                yield f"{what}, so only its `next` can change."
            elif bypassed := self._bypassed(step, old, new):
                yield f"{what}, and these could now be reached without it, or against its choice: {bypassed}."
            elif (follower := successors(old)[step.name]) in guards and successors(new)[step.name] != follower:
                yield f"{what}, and nothing may come between it and {follower!r}."
            else:
                yield from self._compare(step.steps, kept[step.name].steps)

    def _is_guard(self, step: Step) -> bool:
        saved = (self.baseline.saved_workflows[name] for name in self.graphs.node(step).outline().workflows)
        within = [*step.steps, *(inner for workflow in saved for inner in workflow.steps)]
        return step.protected or any(map(self._is_guard, within))

    def _bypassed(self, step: Step, old: Sequence[Step], new: Sequence[Step]) -> str:
        before, after, still_there = (
            self._behind(step, old),
            self._behind(step, new),
            {END, *(each.name for each in new)},
        )
        return ", ".join(sorted({name for way in before for name in before[way] & still_there - after[way]}))

    def _behind(self, step: Step, steps: Sequence[Step]) -> dict[str, set[str]]:
        """What can be reached only through this step, and only through each way out of it."""
        jumps = self.graphs.node(step).outline().jumps
        ways = {f"case {to}": to for to in jumps} or {"on success": successors(steps)[step.name]}
        ways |= {"on failure": step.on_failure} if step.on_failure else {}
        edges = self.graphs.edges(steps) | {step.name: set(ways)} | {way: {to} for way, to in ways.items()}
        everything = reachable(edges, steps[0].name)
        return {way: everything - reachable(edges, steps[0].name, avoiding=way) for way in (step.name, *ways)}


def _workflows(blueprint: Blueprint) -> dict[str | None, tuple[Step, ...]]:
    return {None: blueprint.workflow.steps} | {name: saved.steps for name, saved in blueprint.saved_workflows.items()}


def _marked(steps: Sequence[Step]) -> set[str]:
    return {step.name for step in every_step(tuple(steps)) if step.protected}


def _essence(step: Step) -> Step:
    return step.model_copy(update={"next": None, "steps": step.steps if step.protected else ()})
