"""Small edits to a workflow, each of which keeps the other steps' wiring as it was."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from pydantic import JsonValue

from agent_self_improvement.contracts.artifacts import Step, Workflow, every_step
from agent_self_improvement.contracts.errors import InputError, unknown
from agent_self_improvement.contracts.workflow import END, flatten, unflatten
from agent_self_improvement.workflows.graph import GraphChecker, successors

Steps = tuple[Step, ...]


@dataclass(frozen=True)
class GraphEditor:
    graphs: GraphChecker

    def add(self, workflow: Workflow, step: Step, *, after: str | None = None, before: str | None = None) -> Workflow:
        """With no place given, it follows the last step."""
        if step.name == END or any(step.name == other.name for other in every_step(workflow.steps)):
            raise InputError(f"The name {step.name!r} is taken. Choose another, or use update_node.")
        if after and before:
            raise InputError("Give `after` or `before`, not both.")
        anchor = before or after or workflow.steps[-1].name

        def insert(steps: Steps, at: int) -> Steps:
            leads = successors(steps)
            if before:
                leads = {name: step.name if to == anchor else to for name, to in leads.items()} | {step.name: anchor}
            else:
                leads, at = leads | {anchor: step.name, step.name: leads[anchor]}, at + 1
            return self._wired((*steps[:at], step, *steps[at:]), leads | {step.name: step.next or leads[step.name]})

        return _edited(workflow, anchor, insert)

    def remove(self, workflow: Workflow, name: str) -> Workflow:
        def drop(steps: Steps, at: int) -> Steps:
            leads = successors(steps)
            kept = [
                step.model_copy(update={"on_failure": None}) if step.on_failure == name else step
                for step in (*steps[:at], *steps[at + 1 :])
            ]
            return self._wired(tuple(kept), {each: leads[name] if to == name else to for each, to in leads.items()})

        return _edited(workflow, name, drop)

    def update(self, workflow: Workflow, name: str, fields: Mapping[str, JsonValue]) -> Workflow:
        """None removes a key."""

        def change(steps: Steps, at: int) -> Steps:
            merged = {**flatten(steps[at]), **fields}
            step = unflatten({key: value for key, value in merged.items() if value is not None})
            return (*steps[:at], step, *steps[at + 1 :])

        return _edited(workflow, name, change)

    def _wired(self, steps: Steps, leads: Mapping[str, str]) -> Steps:
        """`next` is written only where the order of the steps does not say it, or it leads into a switch's case."""
        choices = {step.name: self.graphs.node(step).outline().jumps for step in steps}
        cases = {to for jumps in choices.values() for to in jumps} - {END}
        following = [step.name for step in steps[1:]] + [END]
        return tuple(
            step.model_copy(update={"next": None if choices[step.name] or (to == below and to not in cases) else to})
            for step, to, below in zip(steps, (leads[step.name] for step in steps), following, strict=False)
        )


def _edited(workflow: Workflow, name: str, edit: Callable[[Steps, int], Steps]) -> Workflow:
    """Applies the edit to whichever list of steps holds the named one."""

    def within(steps: Steps) -> Steps:
        for position, step in enumerate(steps):
            if step.name == name:
                return edit(steps, position)
        return tuple(step.model_copy(update={"steps": within(step.steps)}) for step in steps)

    if name not in (names := [step.name for step in every_step(workflow.steps)]):
        raise unknown("step", name, names)
    return workflow.model_copy(update={"steps": within(workflow.steps)})
