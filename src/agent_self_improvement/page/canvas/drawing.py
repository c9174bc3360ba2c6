"""A workflow as boxes and arrows, and the differences between two."""

from collections.abc import Iterator, Sequence
from typing import Literal

from pydantic import JsonValue

from agent_self_improvement.contracts.artifacts import Step, Workflow, every_step
from agent_self_improvement.contracts.components.workflow import END
from agent_self_improvement.contracts.records import Record
from agent_self_improvement.contracts.runs import RunStatus
from agent_self_improvement.workflows.documents import flatten
from agent_self_improvement.workflows.graph import GraphChecker, successors

Difference = Literal["added", "removed", "changed"]
Kind = Literal["main", "saved", "draft", "child"]

TOOL = "tool:"
"""The prefix of a tool's box. A step's name cannot hold a colon, so the two never clash."""


class Box(Record):
    name: str
    type: str
    fields: dict[str, JsonValue] = {}
    difference: Difference | None = None
    state: RunStatus | None = None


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

    def without_removed(self) -> "Graph":
        boxes, arrows = (tuple(it for it in parts if it.difference != "removed") for parts in (self.boxes, self.arrows))
        return self.model_copy(update={"boxes": boxes, "arrows": arrows})


def draw(
    graphs: GraphChecker, key: str, kind: Kind, name: str | None, workflow: Workflow, tools: Sequence[str] = ()
) -> Graph:
    """The workflow may be unfinished. A way to a step that does not exist is left out."""
    steps = [*every_step(workflow.steps)]
    boxes = [Box(name=step.name, type=step.type, fields=_own_fields(step)) for step in steps]
    boxes += [Box(name=END, type=END), *(Box(name=TOOL + tool, type="capability") for tool in tools)]
    arrows = [*_arrows(graphs, workflow.steps, is_top=True)]
    for step in steps:
        offered = tools if step.type == "agent" and step.config.get("tools") is None else graphs.outline(step).tools
        arrows += [Arrow(source=step.name, target=TOOL + tool, kind="tool") for tool in offered if tool in tools]
    names = {box.name for box in boxes}
    drawn = tuple(arrow for arrow in arrows if arrow.target in names)
    return Graph(id=key, kind=kind, name=name, boxes=tuple(boxes), arrows=drawn)


def _arrows(graphs: GraphChecker, steps: Sequence[Step], *, is_top: bool = False) -> Iterator[Arrow]:
    leads = successors(steps)
    for step in steps:
        ways = [
            Arrow(source=step.name, target=to, kind="case", label=_cases_for(to, step))
            for to in dict.fromkeys(graphs.outline(step).jumps)
        ]
        ways = ways or [Arrow(source=step.name, target=leads[step.name], kind="next")]
        ways += [Arrow(source=step.name, target=step.on_failure, kind="failure")] if step.on_failure else []
        yield from (way for way in ways if is_top or way.target != END)
        for body in graphs.bodies(step):
            yield Arrow(source=step.name, target=body[0].name, kind="body")
            yield from _arrows(graphs, body)


def _own_fields(step: Step) -> dict[str, JsonValue]:
    return {key: value for key, value in flatten(step).items() if key not in ("name", "steps")}


def _cases_for(target: str, step: Step) -> str:
    cases = step.config.get("cases")
    named = [name for name, to in cases.items() if to == target] if isinstance(cases, dict) else []
    return ", ".join(named) or "otherwise"


def compared(old: Graph | None, new: Graph | None) -> Graph:
    was, now = _meanings(old), _meanings(new)
    drawn = {box.name: box for side in (old, new) if side for box in side.boxes}
    boxes = [
        box.model_copy(update={"difference": _difference(was.get(name), now.get(name))}) for name, box in drawn.items()
    ]
    before, after = (side.arrows if side else () for side in (old, new))
    arrows = [
        arrow.model_copy(update={"difference": _difference(arrow in before or None, arrow in after or None)})
        for arrow in dict.fromkeys((*before, *after))
    ]
    either = new or old
    assert either, "a graph is on one side at least"
    return either.model_copy(update={"boxes": tuple(boxes), "arrows": tuple(arrows)})


def _meanings(graph: Graph | None) -> dict[str, object]:
    """Each step's keys and where it leads, whether its `next` says that or its place in the list."""
    leads = {arrow.source: arrow.target for arrow in graph.arrows if arrow.kind == "next"} if graph else {}
    return {box.name: box.fields | {"next": leads.get(box.name)} for box in graph.boxes} if graph else {}


def _difference(old: object, new: object) -> Difference | None:
    return None if old == new else "added" if old is None else "removed" if new is None else "changed"
