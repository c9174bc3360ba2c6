"""Small edits to a workflow, each of which keeps the other steps' wiring as it was."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from pydantic import JsonValue

from agent_self_improvement.contracts.artifacts import Step, Workflow, every_step
from agent_self_improvement.contracts.components.workflow import END
from agent_self_improvement.contracts.errors import InputError, unknown
from agent_self_improvement.contracts.records import reworded_json
from agent_self_improvement.workflows.documents import flatten, unflatten
from agent_self_improvement.workflows.forms import Kind, form_of_step
from agent_self_improvement.workflows.graph import GraphChecker, successors

Steps = tuple[Step, ...]

_EXPRESSION = re.compile(r"\{\{.*?(?:\}\}|$)|\{%.*?(?:%\}|$)", re.DOTALL)


@dataclass(frozen=True)
class GraphEditor:
    graphs: GraphChecker

    def add(
        self,
        workflow: Workflow,
        step: Step,
        *,
        after: str | None = None,
        before: str | None = None,
        inside: str | None = None,
        beside: str | None = None,
    ) -> Workflow:
        """With no place given, it follows the last step. Nothing leads to a step that is put `beside` another."""
        _require_free(workflow, step.name)
        if after and before:
            raise InputError("Give `after` or `before`, not both.")
        anchor = before or after or inside or beside or workflow.steps[-1].name

        def insert(steps: Steps, at: int) -> Steps:
            if inside:
                body = (*steps[at].steps, step)
                return (*steps[:at], steps[at].model_copy(update={"steps": body}), *steps[at + 1 :])
            leads = successors(steps)
            if before:
                steps = tuple(self._redirected(each, anchor, step.name) for each in steps)
                leads = {name: step.name if to == anchor else to for name, to in leads.items()} | {step.name: anchor}
            elif beside:
                leads, at = leads | {step.name: END}, len(steps)
            else:
                leads, at = leads | {anchor: step.name, step.name: leads[anchor]}, at + 1
            return self._wired((*steps[:at], step, *steps[at:]), leads | {step.name: step.next or leads[step.name]})

        return _edited(workflow, anchor, insert)

    def remove(self, workflow: Workflow, name: str) -> Workflow:
        """What led to it leads on to where it led. A failure that it handled fails the run."""

        def drop(steps: Steps, at: int) -> Steps:
            leads = successors(steps)
            kept = [
                step.model_copy(update={"on_failure": None}) if step.on_failure == name else step
                for step in (*steps[:at], *steps[at + 1 :])
            ]
            kept = [self._redirected(step, name, leads[name]) for step in kept]
            if at == 0:  # A run starts at the first step of the list.
                kept.sort(key=lambda step: step.name != leads[name])
            return self._wired(tuple(kept), {each: leads[name] if to == name else to for each, to in leads.items()})

        return _edited(workflow, name, drop)

    def rename(self, workflow: Workflow, old: str, new: str) -> Workflow:
        """What leads to the step, and what reads its output, follow it."""
        _require_free(workflow, unflatten({"name": new}).name)
        holders = ["steps"]
        for step in every_step(workflow.steps):
            if any(inner.name == old for inner in step.steps) and self.graphs.outline(step).body == "branches":
                holders += ["previous", step.name]  # Its output holds each branch's by name.
        read = re.compile(rf"""(\b(?:{"|".join(holders)})(?:["']\])?(?:\.|\[["']|\.get\(["'])){re.escape(old)}\b""")

        def follow(text: str) -> str:
            return read.sub(rf"\g<1>{new}", text)

        def renamed(step: Step) -> Step:
            step = self._redirected(step, old, new)
            config = reworded_json(step.config, lambda text: _EXPRESSION.sub(lambda it: follow(it[0]), text))
            config = reworded_json(config, follow, self._keys(step, "python"))
            return step.model_copy(update={"config": config, "steps": tuple(map(renamed, step.steps))})

        def name(steps: Steps, at: int) -> Steps:
            return (*steps[:at], steps[at].model_copy(update={"name": new}), *steps[at + 1 :])

        return workflow.model_copy(update={"steps": tuple(map(renamed, _edited(workflow, old, name).steps))})

    def update(self, workflow: Workflow, name: str, fields: Mapping[str, JsonValue]) -> Workflow:
        """None removes a key."""

        def change(steps: Steps, at: int) -> Steps:
            merged = {**flatten(steps[at]), **fields}
            step = unflatten({key: value for key, value in merged.items() if value is not None})
            return (*steps[:at], step, *steps[at + 1 :])

        return _edited(workflow, name, change)

    def _redirected(self, step: Step, old: str, new: str) -> Step:
        """Wherever the step names `old` as a place to go, it names `new`."""

        def to(name: str) -> str:
            return new if name == old else name

        ways = {key: reworded_json(step.config[key], to) for key in self._keys(step, "step") if key in step.config}
        common = {"next": step.next and to(step.next), "on_failure": step.on_failure and to(step.on_failure)}
        return step.model_copy(update={**common, "config": step.config | ways})

    def _keys(self, step: Step, kind: Kind) -> list[str]:
        node_type = self.graphs.node_types.get(step.type)
        return [field.key for field in form_of_step(node_type) if field.kind == kind] if node_type else []

    def _wired(self, steps: Steps, leads: Mapping[str, str]) -> Steps:
        """`next` is written only where the order of the steps does not say it, or it leads into a switch's case."""
        choices = {step.name: self.graphs.outline(step).jumps for step in steps}
        cases = {to for jumps in choices.values() for to in jumps} - {END}
        following = [step.name for step in steps[1:]] + [END]
        return tuple(
            step.model_copy(update={"next": None if choices[step.name] or (to == below and to not in cases) else to})
            for step, to, below in zip(steps, (leads[step.name] for step in steps), following, strict=False)
        )


def _require_free(workflow: Workflow, name: str) -> None:
    if name == END or any(name == step.name for step in every_step(workflow.steps)):
        raise InputError(f"The name {name!r} is taken. Choose another, or change the step that has it.")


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
