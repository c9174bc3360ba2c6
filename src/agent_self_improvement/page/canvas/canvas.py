"""Workflow graphs for the page to draw: a version's, a proposal's, or a run's with its progress."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field

from pydantic import JsonValue

from agent_self_improvement.contracts import events
from agent_self_improvement.contracts.artifacts import Blueprint
from agent_self_improvement.contracts.components.persistence import Store
from agent_self_improvement.contracts.components.workflow import END
from agent_self_improvement.contracts.errors import unknown
from agent_self_improvement.contracts.records import Record
from agent_self_improvement.contracts.runs import Run, RunStatus, owner_of
from agent_self_improvement.contracts.stored.questions import Question
from agent_self_improvement.page.canvas.drawing import TOOL, Graph, compared, draw
from agent_self_improvement.proposals.store import ProposalStore
from agent_self_improvement.runtime.durability import run_control
from agent_self_improvement.versions.blueprints import Blueprints
from agent_self_improvement.versions.traffic import TrafficRouter
from agent_self_improvement.views.runs import RunView
from agent_self_improvement.workflows.documents import flatten, unflatten
from agent_self_improvement.workflows.graph import GraphChecker
from agent_self_improvement.workflows.graph_edits import GraphEditor

SAVED = "saved:"

Place = tuple[str, str]
"""A graph's id, and a box's name."""


class Drawing(Record):
    version: int | None
    graphs: tuple[Graph, ...]
    run: RunView | None = None
    question: Question | None = None
    """What the run waits for."""


@dataclass(frozen=True)
class Canvas:
    _store: Store
    _blueprints: Blueprints
    _proposal_store: ProposalStore
    _graphs: GraphChecker

    def of_version(self, number: int | None = None) -> Drawing:
        blueprint = self._blueprints.numbered(number)
        return Drawing(version=blueprint.number, graphs=(*self._own(blueprint), *self._drafts(None)))

    def of_proposal(self, proposal_id: str) -> Drawing:
        proposal = self._proposal_store.get(proposal_id)
        old = self._blueprints.with_id(proposal.base)
        before, after = (
            {it.id: it for it in self._own(side)} for side in (old, self._blueprints.candidate(old, proposal))
        )
        graphs = (compared(before.get(key), after.get(key)) for key in {**before, **after})
        return Drawing(version=old.number, graphs=tuple(graphs))

    def of_run(self, run_id: str) -> Drawing:
        """A paused run is drawn on the active version, which it will resume on."""
        with self._store.read() as uow:
            root = run_control.find_root(uow, run_id)
            children, question = uow.runs.descendants(root.id), uow.questions.last(root=root.id, status="open")
            is_to_move = root.status == "paused" or root.imported
            blueprint = (
                self._blueprints.active_in(uow) if is_to_move else TrafficRouter(self._blueprints).pinned(uow, root)
            )
        graphs, top = self._own(blueprint), SAVED + root.workflow if root.workflow else "main"
        progress = _Progress({it.id: it for it in graphs})
        progress.follow(root, top)
        for child in children:
            if task := child.assignment:
                tools = sorted({call.name for call in child.calls})
                graph = draw(self._graphs, child.id, "child", task.workflow_name or task.input, task.workflow, tools)
                progress.graphs[child.id] = graph
                progress.follow(child, child.id)
        return Drawing(
            version=blueprint.number,
            graphs=(*map(progress.shown_on, progress.graphs.values()), *self._drafts(owner_of(root))),
            run=RunView.of(root),
            question=question,
        )

    def edited(self, action: str, step: str, fields: Mapping[str, JsonValue], workflow: str | None) -> str:
        """An active workflow after one edit, as text to propose. `add` puts the new step after `step`."""
        active, editor = self._blueprints.active(), GraphEditor(self._graphs)
        if workflow and workflow not in active.saved_workflows:
            raise unknown("saved workflow", workflow, active.saved_workflows)
        old = active.saved_workflows[workflow] if workflow else active.workflow
        if action == "add":
            new = editor.add(old, unflatten(dict(fields)), after=step)
        else:
            new = editor.update(old, step, fields) if action == "update" else editor.remove(old, step)
        return json.dumps({"description": new.description, "steps": [*map(flatten, new.steps)]}, ensure_ascii=False)

    def _own(self, blueprint: Blueprint) -> list[Graph]:
        saved = (draw(self._graphs, SAVED + name, "saved", name, it) for name, it in blueprint.saved_workflows.items())
        return [draw(self._graphs, "main", "main", None, blueprint.workflow, [*blueprint.tools]), *saved]

    def _drafts(self, user: str | None) -> list[Graph]:
        with self._store.read() as uow:
            drafts = uow.drafts.all(user=user)
        return [draw(self._graphs, f"draft:{it.name}", "draft", it.name, it.workflow) for it in drafts]


@dataclass(frozen=True)
class _Progress:
    graphs: dict[str, Graph]
    states: dict[Place, RunStatus] = field(default_factory=dict)
    spawners: dict[str, Place] = field(default_factory=dict)

    def follow(self, run: Run, top: str) -> None:
        """A step that began and has not ended takes the run's status."""
        if run.status == "completed":
            self.states[top, END] = "completed"
        for event in run.events:
            match event:
                case events.StepStarted():
                    self.states[self._place(event.step, top)] = run.status
                case events.StepFinished():
                    self.states[self._place(event.step, top)] = "completed"
                case events.StepFailed():
                    self.states[self._place(event.step, top)] = "failed"
                case events.ToolCalled():
                    self.states[top, TOOL + event.call.name] = run.status
                case events.ToolReturned():
                    has_run = event.outcome in ("ran", "answered")
                    self.states[top, TOOL + event.name] = "completed" if has_run else "failed"
                case events.ChildrenSpawned():
                    self.spawners.update(dict.fromkeys(event.runs, self._place(event.step, top)))

    def shown_on(self, graph: Graph) -> Graph:
        boxes = (box.model_copy(update={"state": self.states.get((graph.id, box.name))}) for box in graph.boxes)
        spawner = self.spawners.get(graph.id)
        return graph.model_copy(update={"boxes": tuple(boxes), "spawned_by": spawner and "/".join(spawner)})

    def _place(self, path: str, graph_id: str) -> Place:
        """`each[3]/check[review]/draft#2` is the step `draft` of the saved workflow `review`, if `check` runs that."""
        *outer, last = (part.removesuffix("]").partition("[") for part in path.split("/"))
        for address, _, label in outer:
            boxes = self.graphs[graph_id].boxes if graph_id in self.graphs else ()
            if any(box.name == address.partition("#")[0] and box.fields.get("workflow") == label for box in boxes):
                graph_id = SAVED + label
        return graph_id, last[0].partition("#")[0]
