"""What makes a workflow valid, and where each step leads."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

from pydantic import ValidationError

from agent_self_improvement.contracts.artifacts import TEMPLATE, Blueprint, Step, Template, Workflow, every_step
from agent_self_improvement.contracts.components.prompts import PromptValidator
from agent_self_improvement.contracts.components.workflow import END, Node, Outline
from agent_self_improvement.contracts.errors import InputError, InvalidStep, unknown
from agent_self_improvement.contracts.records import explain
from agent_self_improvement.contracts.tools import ToolDenied
from agent_self_improvement.workflows.forms import form_of_step

MAX_STEPS = 1000
MAX_NESTING = 10
CODE_PERMISSION = "code_execute"

Edges = dict[str, set[str]]


def successors(steps: Sequence[Step]) -> dict[str, str]:
    """Where each step leads when it succeeds, unless it chooses for itself."""
    following = [step.name for step in steps[1:]] + [END]
    return {step.name: step.next or after for step, after in zip(steps, following, strict=True)}


def reachable(edges: Edges, start: str, avoiding: str | None = None) -> set[str]:
    seen, frontier = set(), [start]
    while frontier:
        if (name := frontier.pop()) not in seen and name != avoiding:
            seen.add(name)
            frontier += edges.get(name, ())
    return seen


@dataclass(frozen=True)
class GraphChecker:
    node_types: Mapping[str, type[Node]]
    prompts: PromptValidator

    def node(self, step: Step) -> Node:
        if step.type not in self.node_types:
            raise unknown("step type", step.type, self.node_types)
        kind = self.node_types[step.type]
        try:
            return kind.model_validate(step.config)
        except ValidationError as error:
            keys = ", ".join(kind.model_fields) or "no keys of its own"
            raise InputError(f"{explain(error)}. The type {step.type} takes: {keys}.") from None

    def outline(self, step: Step) -> Outline:
        """As much as can be told of a step that may be unfinished."""
        with suppress(InputError):
            return self.node(step).outline()
        with suppress(KeyError, AttributeError, TypeError):  # An unknown type, or keys of the wrong kind.
            kind = self.node_types[step.type]
            keys = {field.key: field.blank for field in form_of_step(kind) if field.required} | step.config
            outline = kind.model_construct(None, **keys).outline()
            return replace(outline, jumps=[to for to in outline.jumps if isinstance(to, str)])
        return Outline()

    def outlines(self, workflow: Workflow) -> list[Outline]:
        return [self.node(step).outline() for step in every_step(workflow.steps)]

    def edges(self, steps: Sequence[Step]) -> Edges:
        leads = successors(steps)
        return {
            step.name: {*(self.outline(step).jumps or [leads[step.name]]), *filter(None, [step.on_failure])}
            for step in steps
        }

    def validate(self, blueprint: Blueprint) -> None:
        """Raises InputError for a version that could not run, or might never stop."""
        if template := blueprint.get(TEMPLATE, Template):
            self.prompts.check_template(template.text)
        self.validate_workflow(blueprint.workflow, blueprint)
        for name, workflow in blueprint.saved_workflows.items():
            try:
                self.validate_workflow(workflow, blueprint)
            except InputError as error:
                raise InputError(f"The workflow {name!r}: {error}") from None
        calls = {
            name: {called for outline in self.outlines(workflow) for called in outline.workflows}
            for name, workflow in blueprint.saved_workflows.items()
        }
        if cycle := _cycle(calls):
            raise InputError(f"These workflows would run each other for ever: {' -> '.join(cycle)}. Break the ring.")

    def validate_workflow(self, workflow: Workflow, blueprint: Blueprint) -> None:
        for fault in self.faults(workflow, blueprint):
            raise fault

    def faults(self, workflow: Workflow, blueprint: Blueprint) -> Iterator[InputError]:
        names = Counter(step.name for step in every_step(workflow.steps))
        if names.total() > MAX_STEPS:
            yield InputError(f"A workflow may have {MAX_STEPS:,} steps at most. Use a loop or a map.")
        elif taken := [name for name, count in names.items() if count > 1 or name == END]:
            yield InvalidStep(taken[0], f"each step needs a name of its own, other than {END!r}.")
        else:
            yield from self._faults_of(workflow.steps, blueprint, (), 1)

    def validate_draft(self, workflow: Workflow, blueprint: Blueprint, permissions: Collection[str]) -> None:
        """A workflow that the agent made runs with no review, so it may do only what its maker could."""
        needed: set[str] = set()
        for step in every_step(workflow.steps):
            with _blaming(step):
                outline = self.node(step).outline()
                self.prompts.check_bounded(outline.templates)
            needed.update(outline.tools, [CODE_PERMISSION] * outline.runs_code)
        if beyond := needed.difference(permissions):
            allowed = ", ".join(sorted(permissions)) or "no tool"
            raise ToolDenied("permission", f"The workflow needs {', '.join(sorted(beyond))}, and may use: {allowed}.")
        self.validate_workflow(workflow, blueprint)

    def _faults_of(
        self, steps: Sequence[Step], blueprint: Blueprint, outer: Collection[str], depth: int
    ) -> Iterator[InvalidStep]:
        siblings = {step.name for step in steps}
        visible = {*outer, *siblings}
        for step in steps:
            try:
                outline = self.node(step).outline()
                _check_shape(step, outline, siblings, depth)
                self._check_references(step, outline, blueprint, visible)
            except InputError as error:
                yield InvalidStep(step.name, str(error))
            for body in self.bodies(step):
                yield from self._faults_of(body, blueprint, visible, depth + 1)
        edges = self.edges(steps)
        if cycle := _cycle(edges):
            yield InvalidStep(
                cycle[-2], f"these steps could go round for ever: {' -> '.join(cycle)}. To repeat, use a `loop` step."
            )
            return
        yield from self._falling_through(steps, edges)
        reached = reachable(edges, steps[0].name)
        for step in (step for step in steps if step.name not in reached):
            yield InvalidStep(step.name, "no step leads to it. Name it in a `next`, a case or an `on_failure`.")

    def bodies(self, step: Step) -> list[Sequence[Step]]:
        """The lists of steps that it runs."""
        is_sequence = step.steps and self.outline(step).body == "sequence"
        return [step.steps] if is_sequence else [[branch] for branch in step.steps]

    def _falling_through(self, steps: Sequence[Step], edges: Edges) -> Iterator[InvalidStep]:
        """One case that runs on into another is seldom meant, and may do what the switch chose not to."""
        choices = {step.name: set(self.outline(step).jumps) for step in steps}
        for step, below in pairwise(steps):
            rivals = (jumps - {below.name} for jumps in choices.values() if below.name in jumps)
            if (
                not step.next
                and not choices[step.name]
                and any(step.name in reachable(edges, to) for each in rivals for to in each)
            ):
                yield InvalidStep(
                    step.name,
                    f"it runs on into another case. Give it `next: {END}`, or if that is meant, `next: {below.name}`.",
                )

    def _check_references(self, step: Step, outline: Outline, blueprint: Blueprint, visible: set[str]) -> None:
        for name in set(outline.tools).difference(blueprint.tools):
            raise InputError(f"this version has no tool {name!r}. Its tools: {', '.join(blueprint.tools) or 'none'}.")
        for name in set(outline.workflows).difference(blueprint.saved_workflows):
            raise unknown("workflow", name, blueprint.saved_workflows)
        for template in outline.templates:
            self.prompts.check_template(template)
            for name in self.prompts.steps_read(template) - visible - {inner.name for inner in step.steps}:
                raise InputError(f"it reads steps.{name}. {unknown('step', name, visible)}")


def _check_shape(step: Step, outline: Outline, siblings: Collection[str], depth: int) -> None:
    if bool(outline.body) != bool(step.steps):
        raise InputError(f"the type {step.type} {'needs' if outline.body else 'takes no'} `steps` under it.")
    if step.steps and depth >= MAX_NESTING:
        raise InputError(f"steps may nest {MAX_NESTING} deep at most.")
    if outline.jumps and step.next:
        raise InputError("it chooses where to go by itself, so it takes no `next`.")
    for target in filter(None, (step.next, step.on_failure, *outline.jumps)):
        if target not in siblings and target != END:
            raise unknown("step", target, [*siblings, END])


@contextmanager
def _blaming(step: Step) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InvalidStep(step.name, str(error)) from None


def _cycle(edges: Edges) -> list[str] | None:
    try:
        TopologicalSorter({name: sorted(targets) for name, targets in edges.items()}).prepare()
    except CycleError as error:
        return list(reversed(error.args[1]))
    return None
