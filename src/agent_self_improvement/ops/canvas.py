"""Workflow graphs for the page to draw: a version's, a proposal's, or a run's with its progress."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from pydantic import JsonValue

from agent_self_improvement.contracts import runs
from agent_self_improvement.contracts.artifacts import Blueprint, Step, Workflow, every_step
from agent_self_improvement.contracts.errors import unknown
from agent_self_improvement.contracts.owners import owner_of
from agent_self_improvement.contracts.persistence import Store
from agent_self_improvement.contracts.records import Record
from agent_self_improvement.contracts.runs import Run
from agent_self_improvement.contracts.workflow import END, WorkflowFormat, flatten, unflatten
from agent_self_improvement.proposals.store import ProposalStore
from agent_self_improvement.runtime.durability import run_control
from agent_self_improvement.versions.blueprints import Blueprints
from agent_self_improvement.versions.traffic import TrafficRouter
from agent_self_improvement.workflows.graph import GraphChecker, successors
from agent_self_improvement.workflows.graph_edits import GraphEditor

Difference = Literal["added", "removed", "changed"]
Kind = Literal["main", "saved", "draft", "child"]
State = Literal["queued", "running", "waiting", "paused", "completed", "failed", "cancelled"]

TOOL = "tool:"
"""The prefix of a tool's box. A step's name cannot hold a colon, so the two never clash."""


class Box(Record):
    name: str
    type: str
    fields: dict[str, JsonValue] = {}
    difference: Difference | None = None
    state: State | None = None


class Arrow(Record):
    source: str
    target: str
    kind: Literal["next", "case", "failure", "body", "tool"]
    label: str = ""
    difference: Difference | None = None


class Graph(Record):
    id: str
    kind: Kind
    name: str | None
    boxes: tuple[Box, ...]
    arrows: tuple[Arrow, ...]
    spawned_by: str | None = None
    """The step that started this child, as `graph/step`."""


class Drawing(Record):
    version: int | None
    graphs: tuple[Graph, ...]


@dataclass(frozen=True)
class Canvas:
    _store: Store
    _blueprints: Blueprints
    _proposal_store: ProposalStore
    _graphs: GraphChecker
    _format: WorkflowFormat

    def of_version(self, number: int | None = None) -> Drawing:
        blueprint = self._blueprints.numbered(number)
        return Drawing(version=blueprint.number, graphs=(*self._own(blueprint), *self._drafts(None)))

    def of_proposal(self, proposal_id: str) -> Drawing:
        proposal = self._proposal_store.get(proposal_id)
        old = self._blueprints.with_id(proposal.base)
        before, after = (
            {it.id: it for it in self._own(side)} for side in (old, self._blueprints.candidate(old, proposal))
        )
        graphs = (_compared(before.get(key), after.get(key)) for key in {**before, **after})
        return Drawing(version=old.number, graphs=tuple(graphs))

    def of_run(self, run_id: str) -> Drawing:
        """A paused run is drawn on the active version, which it will resume on."""
        with self._store.read() as uow:
            root = run_control.find_root(uow, run_id)
            children = uow.runs.descendants(root.id)
            is_to_move = root.status == "paused" or root.imported
            blueprint = (
                self._blueprints.active_in(uow) if is_to_move else TrafficRouter(self._blueprints).pinned(uow, root)
            )
        own, top = self._own(blueprint), f"saved:{root.workflow}" if root.workflow else "main"
        graphs = [_walked(graph, root) if graph.id == top or graph.kind == "saved" else graph for graph in own]
        spawned = {
            child: f"{top if run is root else run.id}/{_last_name(event.step)}"
            for run in (root, *children)
            for event in run.events
            if isinstance(event, runs.ChildrenSpawned)
            for child in event.runs
        }
        for child in children:
            if task := child.assignment:
                tools = sorted({call.name for call in child.calls})
                graph = self._graph(child.id, "child", task.workflow_name or task.input, task.workflow, tools)
                graphs.append(_walked(graph, child).model_copy(update={"spawned_by": spawned.get(child.id)}))
        return Drawing(version=blueprint.number, graphs=(*graphs, *self._drafts(owner_of(root))))

    def edited(
        self,
        action: Literal["add", "update", "remove"],
        step: str,
        fields: Mapping[str, JsonValue],
        workflow: str | None,
    ) -> str:
        """An active workflow after one edit, as text to propose. `add` puts the new step after `step`."""
        active, editor = self._blueprints.active(), GraphEditor(self._graphs)
        if workflow and workflow not in active.saved_workflows:
            raise unknown("saved workflow", workflow, active.saved_workflows)
        old = active.saved_workflows[workflow] if workflow else active.workflow
        if action == "add":
            return self._format.write(editor.add(old, unflatten(dict(fields)), after=step))
        return self._format.write(editor.update(old, step, fields) if action == "update" else editor.remove(old, step))

    def _own(self, blueprint: Blueprint) -> list[Graph]:
        saved = (self._graph(f"saved:{name}", "saved", name, it) for name, it in blueprint.saved_workflows.items())
        return [self._graph("main", "main", None, blueprint.workflow, [*blueprint.tools]), *saved]

    def _drafts(self, user: str | None) -> list[Graph]:
        with self._store.read() as uow:
            return [self._graph(f"draft:{it.name}", "draft", it.name, it.workflow) for it in uow.drafts.all(user=user)]

    def _graph(self, key: str, kind: Kind, name: str | None, workflow: Workflow, tools: Sequence[str] = ()) -> Graph:
        steps = [*every_step(workflow.steps)]
        boxes = [Box(name=step.name, type=step.type, fields=_own_fields(step)) for step in steps]
        arrows = [*self._arrows(workflow.steps, is_top=True)]
        for step in steps:
            named = self._graphs.node(step).outline().tools
            offered = tools if step.type == "agent" and step.config.get("tools") is None else named
            arrows += [Arrow(source=step.name, target=TOOL + tool, kind="tool") for tool in offered if tool in tools]
        boxes += [Box(name=END, type=END), *(Box(name=TOOL + tool, type="capability") for tool in tools)]
        return Graph(id=key, kind=kind, name=name, boxes=tuple(boxes), arrows=tuple(arrows))

    def _arrows(self, steps: Sequence[Step], *, is_top: bool = False) -> Iterator[Arrow]:
        leads = successors(steps)
        for step in steps:
            outline = self._graphs.node(step).outline()
            ways = [
                Arrow(source=step.name, target=to, kind="case", label=_cases_for(to, step))
                for to in dict.fromkeys(outline.jumps)
            ]
            ways = ways or [Arrow(source=step.name, target=leads[step.name], kind="next")]
            ways += [Arrow(source=step.name, target=step.on_failure, kind="failure")] if step.on_failure else []
            yield from (way for way in ways if is_top or way.target != END)
            for body in filter(None, [step.steps] if outline.body == "sequence" else [[it] for it in step.steps]):
                yield Arrow(source=step.name, target=body[0].name, kind="body")
                yield from self._arrows(body)


def _own_fields(step: Step) -> dict[str, JsonValue]:
    return {key: value for key, value in flatten(step).items() if key not in ("name", "steps")}


def _cases_for(target: str, step: Step) -> str:
    cases = step.config.get("cases")
    named = [name for name, to in cases.items() if to == target] if isinstance(cases, dict) else []
    return ", ".join(named) or "otherwise"


def _compared(old: Graph | None, new: Graph | None) -> Graph:
    was, now = ({box.name: box for box in side.boxes} if side else {} for side in (old, new))
    boxes = [
        box.model_copy(update={"difference": _difference(was.get(name), now.get(name))})
        for name, box in {**was, **now}.items()
    ]
    before, after = (side.arrows if side else () for side in (old, new))
    arrows = [
        arrow.model_copy(update={"difference": _difference(arrow in before or None, arrow in after or None)})
        for arrow in dict.fromkeys((*before, *after))
    ]
    either = new or old
    assert either, "a graph is on one side at least"
    return either.model_copy(update={"boxes": tuple(boxes), "arrows": tuple(arrows)})


def _difference(old: object, new: object) -> Difference | None:
    return None if old == new else "added" if old is None else "removed" if new is None else "changed"


def _walked(graph: Graph, run: Run) -> Graph:
    """Adds the run's progress to a graph. A step that began and has not ended takes the run's status."""
    states: dict[str, State] = {END: "completed"} if run.status == "completed" and graph.kind != "saved" else {}
    for event in run.events:
        match event:
            case runs.StepStarted():
                states[_last_name(event.step)] = run.status
            case runs.StepFinished() | runs.StepFailed():
                states[_last_name(event.step)] = "completed" if isinstance(event, runs.StepFinished) else "failed"
            case runs.ToolCalled():
                states[TOOL + event.call.name] = run.status
            case runs.ToolReturned():
                states[TOOL + event.name] = "completed" if event.outcome in ("ran", "answered") else "failed"
    boxes = (box.model_copy(update={"state": states.get(box.name)}) for box in graph.boxes)
    return graph.model_copy(update={"boxes": tuple(boxes)})


def _last_name(path: str) -> str:
    """`each[3]/draft#2` is the step `draft`."""
    return re.sub(r"[\[#].*", "", path.rpartition("/")[2])
