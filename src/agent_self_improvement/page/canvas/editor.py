"""Checks, draws and rearranges a person's draft of a workflow. The browser holds the draft, so nothing is stored."""

import inspect
from collections.abc import Iterator
from dataclasses import dataclass

from pydantic import ValidationError

from agent_self_improvement.contracts.artifacts import (
    PLAIN_AGENT,
    WORKFLOW,
    WORKFLOW_PREFIX,
    Blueprint,
    Step,
    Workflow,
    every_step,
)
from agent_self_improvement.contracts.errors import InputError, InvalidStep
from agent_self_improvement.contracts.records import Record
from agent_self_improvement.page.canvas.drafts import (
    AddStep,
    CheckedWorkflow,
    DraftStep,
    EditedWorkflow,
    Fault,
    KeepDraft,
    Palette,
    PaletteItem,
    Rearrangement,
    RemoveStep,
    RenameStep,
    StepType,
)
from agent_self_improvement.page.canvas.drawing import Kind, compared, draw
from agent_self_improvement.proposals.edits import Editor
from agent_self_improvement.versions.blueprints import Blueprints
from agent_self_improvement.workflows.forms import form_of, form_of_step
from agent_self_improvement.workflows.graph_edits import GraphEditor
from agent_self_improvement.workflows.merging import merge

COMMON_KEYS = ("next", "on_failure", "retries", "timeout", "protected")
FILLED_BY_STEPS = {"input", "previous", "error", "steps", "item", "index", "round"}


@dataclass(frozen=True)
class WorkflowEditor:
    _blueprints: Blueprints
    _editor: Editor

    def palette(self) -> Palette:
        active, graphs = self._blueprints.active(), self._editor.graphs
        types = (
            StepType(
                name=name,
                description=" ".join((inspect.getdoc(kind) or "").split()),
                form=form_of_step(kind),
                holds_steps=bool(graphs.outline(Step(name="new", type=name)).body),
            )
            for name, kind in graphs.node_types.items()
        )
        specs = (tool.spec for tool in self._editor.toolbox.permitted(active).values())
        common = {field.key: field for field in form_of(DraftStep.model_json_schema()["$defs"]["DraftStep"])}
        return Palette(
            types=tuple(types),
            common=tuple(common[key] for key in COMMON_KEYS),
            tools=tuple(
                PaletteItem(name=it.name, description=it.description, form=form_of(it.parameters)) for it in specs
            ),
            workflows=tuple(active.saved_workflows),
        )

    def check(self, name: str | None, draft: EditedWorkflow | None, edit: Rearrangement | None) -> CheckedWorkflow:
        """With no draft, it starts one from the active version. `name` is a saved workflow's, which may be new."""
        active, graphs = self._blueprints.active(), self._editor.graphs
        live = _workflow_in(active, name)
        draft = draft or EditedWorkflow.of(live or PLAIN_AGENT, active)
        base = self._blueprints.numbered(draft.base)
        workflow, was = self._rearranged(draft.workflow, edit), _workflow_in(base, name) or PLAIN_AGENT
        merged = merge(graphs, was, workflow, live or was)
        if not merged.clashes or isinstance(edit, KeepDraft):
            workflow, base = merged.workflow, active
        kind: Kind = "saved" if name else "main"
        before, after = (draw(graphs, "draft", kind, name, it) if it else None for it in (live, workflow))
        graph = compared(before, after)
        faults = tuple(self._faults(name, workflow, active))
        templates = () if faults else [text for outline in graphs.outlines(workflow) for text in outline.templates]
        return CheckedWorkflow(
            draft=EditedWorkflow.of(workflow, base),
            clashes=() if base is active else merged.clashes,
            graph=graph.without_removed(),
            removed=tuple(box.name for box in graph.boxes if box.difference == "removed"),
            faults=faults,
            variables=tuple(sorted(graphs.prompts.variables_read(active, templates) - FILLED_BY_STEPS)),
            is_active=live is not None and (workflow.description, workflow.steps) == (live.description, live.steps),
            text=self._editor.format.write(workflow),
        )

    def _rearranged(self, workflow: Workflow, edit: Rearrangement | None) -> Workflow:
        editor = GraphEditor(self._editor.graphs)
        match edit:
            case AddStep():
                return editor.add(workflow, edit.step.plain, **{edit.place: edit.anchor})
            case RenameStep():
                return editor.rename(workflow, edit.name, edit.to)
            case RemoveStep():
                if not (rest := editor.remove(workflow, edit.name)).steps:
                    raise InputError("A workflow needs a step. Add another before you remove this one.")
                return rest
        return workflow

    def _faults(self, name: str | None, workflow: Workflow, active: Blueprint) -> Iterator[Fault]:
        """What a proposal would be refused for. A step's keys come first, as its other faults follow from those."""
        graphs, part = self._editor.graphs, WORKFLOW_PREFIX + name if name else WORKFLOW
        candidate = Blueprint({**active.artifacts, part: workflow})
        faults = [fault for step in every_step(workflow.steps) for fault in self._faults_of_keys(step, candidate)]
        blamed = {fault.step for fault in faults}
        for error in graphs.faults(workflow, candidate):
            if not isinstance(error, InvalidStep):
                faults.append(Fault(message=str(error)))
            elif error.step not in blamed:
                faults.append(Fault(step=error.step, message=error.fault))
        yield from faults
        try:
            if not faults:
                graphs.validate(candidate)
        except InputError as error:
            yield Fault(message=str(error))

    def _faults_of_keys(self, step: Step, candidate: Blueprint) -> Iterator[Fault]:
        kind = self._editor.graphs.node_types.get(step.type)
        faults = [*_invalid_keys(step, Step, {**dict(step), "steps": ()})]
        faults += _invalid_keys(step, kind, step.config) if kind else ()
        yield from faults
        try:
            if kind and not faults:
                self._editor.check_calls(Workflow(steps=(step.model_copy(update={"steps": ()}),)), candidate)
        except InvalidStep as error:
            yield Fault(step=step.name, message=error.fault)


def _invalid_keys(step: Step, kind: type[Record], values: object) -> Iterator[Fault]:
    try:
        kind.model_validate(values)
    except ValidationError as error:
        for problem in error.errors():
            is_empty = problem["type"] == "missing" or (problem["type"] == "too_short" and not problem["input"])
            message = "this must be filled in." if is_empty else problem["msg"].removeprefix("Value error, ")
            yield Fault(step=step.name, key=str(problem["loc"][0]) if problem["loc"] else None, message=message)


def _workflow_in(version: Blueprint, name: str | None) -> Workflow | None:
    return version.saved_workflows.get(name) if name else version.workflow
