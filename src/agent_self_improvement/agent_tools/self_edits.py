"""Each thing that the agent may ask to change in itself. An action's fields are its `params`."""

import ast
from abc import abstractmethod
from dataclasses import dataclass

from pydantic import ConfigDict, Field, field_validator

from agent_self_improvement.contracts.artifacts import (
    NAME_PATTERN,
    TOOL_PREFIX,
    WORKFLOW,
    WORKFLOW_PREFIX,
    Blueprint,
    Changes,
    CodeTool,
    Workflow,
    every_step,
)
from agent_self_improvement.contracts.components.workflow import WorkflowFormat
from agent_self_improvement.contracts.errors import InputError, InvalidStep, unknown
from agent_self_improvement.contracts.records import Record
from agent_self_improvement.contracts.runs import owner_of
from agent_self_improvement.contracts.tools import RunContext, Sandbox, ToolDenied, ToolRegistry
from agent_self_improvement.delegation.workflow_library import WorkflowLibrary
from agent_self_improvement.proposals.edits import MODEL_KEYS, Editor
from agent_self_improvement.text.python_source import parse_python, unfenced
from agent_self_improvement.tools.permissions import PermissionPolicy
from agent_self_improvement.workflows.documents import unflatten
from agent_self_improvement.workflows.graph import GraphChecker
from agent_self_improvement.workflows.graph_edits import GraphEditor

TUNABLE = (*MODEL_KEYS, "examples")


@dataclass(frozen=True)
class Parts:
    """What the actions use to build and check a change."""

    editor: Editor
    graphs: GraphChecker
    format: WorkflowFormat
    library: WorkflowLibrary
    permissions: PermissionPolicy
    registry: ToolRegistry
    sandbox: Sandbox

    @property
    def graph_editor(self) -> GraphEditor:
        return GraphEditor(self.graphs)

    def with_workflow(self, workflow: Workflow, baseline: Blueprint) -> Changes:
        self.editor.check_calls(workflow, baseline)
        return {} if workflow == baseline.workflow else {WORKFLOW: workflow}


class SelfEdit(Record):
    @abstractmethod
    async def changes(self, parts: Parts, baseline: Blueprint, context: RunContext) -> Changes: ...


class OpenSelfEdit(SelfEdit):
    """An edit that takes keys beyond its own fields, such as those of a step."""

    model_config = ConfigDict(extra="allow")


class AddTool(SelfEdit):
    name: str

    async def changes(self, parts: Parts, baseline: Blueprint, context: RunContext) -> Changes:
        if self.name not in parts.permissions.references:
            requestable = ", ".join(sorted(parts.permissions.references.keys() - baseline.tools.keys())) or "none"
            raise ToolDenied("ceiling", f"The operator allows no tool {self.name!r}. You may ask for: {requestable}.")
        has_it = self.name in parts.permissions.usable(baseline)
        return {} if has_it else {TOOL_PREFIX + self.name: parts.permissions.grant(self.name)}


class RemoveTool(SelfEdit):
    name: str

    async def changes(self, parts: Parts, baseline: Blueprint, context: RunContext) -> Changes:
        if self.name not in baseline.tools:
            raise unknown("tool", self.name, baseline.tools)
        return {TOOL_PREFIX + self.name: None}


class AddNode(OpenSelfEdit):
    type: str
    name: str | None = None
    after: str | None = None
    before: str | None = None

    async def changes(self, parts: Parts, baseline: Blueprint, context: RunContext) -> Changes:
        workflow = baseline.workflow
        if self.type not in parts.graphs.node_types and self.type in parts.permissions.reserved_names:
            return await AddTool(name=self.type).changes(parts, baseline, context)
        name = self.name or f"{self.type}_{sum(1 for _ in every_step(workflow.steps)) + 1}"
        step = unflatten({**(self.model_extra or {}), "name": name, "type": self.type})
        return parts.with_workflow(
            parts.graph_editor.add(workflow, step, after=self.after, before=self.before), baseline
        )


class UpdateNode(OpenSelfEdit):
    name: str

    async def changes(self, parts: Parts, baseline: Blueprint, context: RunContext) -> Changes:
        return parts.with_workflow(
            parts.graph_editor.update(baseline.workflow, self.name, self.model_extra or {}), baseline
        )


class RemoveNode(SelfEdit):
    name: str

    async def changes(self, parts: Parts, baseline: Blueprint, context: RunContext) -> Changes:
        workflow = parts.graph_editor.remove(baseline.workflow, self.name)
        if not workflow.steps:
            protected = " and is protected" if baseline.workflow.steps[0].protected else ""
            raise ToolDenied("protection", f"{self.name!r} is your only step{protected}, so it cannot be removed.")
        return parts.with_workflow(workflow, baseline)


class Rewire(SelfEdit):
    name: str
    next: str | None = None
    on_failure: str | None = None

    async def changes(self, parts: Parts, baseline: Blueprint, context: RunContext) -> Changes:
        wires = self.model_dump(exclude={"name"}, exclude_unset=True)
        return parts.with_workflow(parts.graph_editor.update(baseline.workflow, self.name, wires), baseline)


class SetWorkflow(SelfEdit):
    yaml: str

    async def changes(self, parts: Parts, baseline: Blueprint, context: RunContext) -> Changes:
        workflow = parts.format.parse(self.yaml)
        try:
            parts.graphs.validate_workflow(workflow, baseline)
        except InvalidStep as error:
            raise parts.format.locate(error, self.yaml) from None
        return parts.with_workflow(workflow, baseline)


class Set(OpenSelfEdit):
    async def changes(self, parts: Parts, baseline: Blueprint, context: RunContext) -> Changes:
        values = self.model_extra or {}
        if others := values.keys() - set(TUNABLE):
            raise ToolDenied(
                "operator_settings",
                f"You cannot set {', '.join(sorted(others))}. Budgets, limits, gates and permissions are the "
                f"operator's. You may set: {', '.join(sorted(TUNABLE))}.",
            )
        return parts.editor.set(values, baseline)


class WriteTool(SelfEdit):
    name: str = Field(pattern=NAME_PATTERN)
    code: str
    tests: str

    @field_validator("code", "tests", mode="before")
    @classmethod
    def _as_plain_source(cls, given: object) -> object:
        text = "\n".join(map(str, given)) if isinstance(given, list) else given
        return unfenced(text) if isinstance(text, str) else text

    async def changes(self, parts: Parts, baseline: Blueprint, context: RunContext) -> Changes:
        artifact = CodeTool(**dict(self))
        if self.name in parts.permissions.reserved_names:
            raise ToolDenied("permission", f"{self.name} is the name of another tool. Choose a new name.")
        parts.registry.load_written(artifact)
        self._require_self_contained(parts.permissions.reserved_names)
        result = await parts.sandbox.run(f"{self.code}\n{self.tests}\n{self._test_calls()}\nNone")
        if result.error and not result.reached_out:
            raise InputError(f"The tests fail, so nothing was filed. Mend the code or the tests.\n{result.error}")
        result.require_success()
        return {TOOL_PREFIX + self.name: artifact}

    def _require_self_contained(self, tools: set[str]) -> None:
        tree = list(ast.walk(parse_python(self.code)))
        defined = {node.name for node in tree if isinstance(node, ast.FunctionDef)}
        called = {node.func.id for node in tree if isinstance(node, ast.Call) and isinstance(node.func, ast.Name)}
        if borrowed := called & tools - defined:
            raise ToolDenied("permission", f"Code in the sandbox cannot call tools: {', '.join(sorted(borrowed))}.")

    def _test_calls(self) -> str:
        """Tests may be bare asserts, or functions as pytest has them, which nothing else would call."""
        try:
            tests = parse_python(self.tests)
        except ValueError as error:
            raise InputError(f"In `tests`, {error}.") from None
        nodes = list(ast.walk(tests))
        uses_it = any(isinstance(node, ast.Name) and node.id == self.name for node in nodes)
        if not uses_it or not any(isinstance(node, ast.Assert) for node in nodes):
            raise InputError(f"`tests` must check the tool, as in: assert {self.name}(...) == ...")
        functions = (node for node in tests.body if isinstance(node, ast.FunctionDef))
        return "\n".join(f"{function.name}()" for function in functions if function.name.startswith("test"))


class SaveTemplate(SelfEdit):
    name: str

    async def changes(self, parts: Parts, baseline: Blueprint, context: RunContext) -> Changes:
        workflow = parts.library.find(self.name, baseline, owner_of(context))
        if not parts.library.record_of(workflow).completed:
            raise InputError(f"{self.name} has not yet completed a run. Try it with spawn_and_await first.")
        return {WORKFLOW_PREFIX + self.name: workflow}


ACTIONS: dict[str, type[SelfEdit]] = {
    "add_tool": AddTool,
    "remove_tool": RemoveTool,
    "add_node": AddNode,
    "update_node": UpdateNode,
    "remove_node": RemoveNode,
    "rewire": Rewire,
    "set_workflow": SetWorkflow,
    "set": Set,
    "write_tool": WriteTool,
    "save_template": SaveTemplate,
}
