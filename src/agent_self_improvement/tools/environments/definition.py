"""Reads an environment's class: which tools it has, and how to call each on an instance."""

import copy
import inspect
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from types import MethodType
from typing import Any

from pydantic import ValidationError

from agent_self_improvement.contracts.cases import Case
from agent_self_improvement.contracts.components.factories import UserCode
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.contracts.llm import ToolSpec
from agent_self_improvement.contracts.records import explain
from agent_self_improvement.contracts.tools import Arguments, RunContext, ToolTraits
from agent_self_improvement.tools.function_tool import FunctionTool
from agent_self_improvement.tools.json_schemas import require_valid

CLOSERS = ("close", "aclose")
_TOOL_NAME = re.compile(r"[\w-]+")
_DEFINITIONS = 'a list of JSON tool definitions, each with a "name" and "parameters"'


class MethodTool:
    """A public method. Its annotations are the schema, and its docstring the description."""

    def __init__(self, kind: type, name: str) -> None:
        self._tool = FunctionTool(name, _as_bound(kind, name))
        self.spec = self._tool.spec

    def keywords(self, arguments: Arguments, context: RunContext | None = None) -> dict[str, Any]:
        """Raises ToolRefusal if the arguments are wrong."""
        return self._tool.keywords(arguments) | (self._tool.context_keywords(context) if context else {})

    def invoke(self, instance: Any, keywords: dict[str, Any]) -> Any:
        method = getattr(instance, self.spec.name)
        if ToolTraits.marks(method) and inspect.ismethod(method):  # `@tool` would hold it back in an evaluation.
            method = partial(method.__wrapped__, method.__self__)  # type: ignore[attr-defined]
        return method(**keywords)


@dataclass(frozen=True)
class SchemaTool:
    """One of the definitions in the class's `tools`."""

    spec: ToolSpec
    is_dispatched: bool
    """The class's `call(name, arguments)` answers it, in place of a method of its name."""

    def keywords(self, arguments: Arguments, context: RunContext | None = None) -> dict[str, Any]:
        require_valid(self.spec.parameters, arguments)
        # The environment may keep these and change them, and the trajectory must still show what was sent.
        return copy.deepcopy(dict(arguments))

    def invoke(self, instance: Any, keywords: dict[str, Any]) -> Any:
        name = self.spec.name
        return instance.call(name, keywords) if self.is_dispatched else getattr(instance, name)(**keywords)


@dataclass(frozen=True)
class EnvironmentClass:
    reference: str
    kind: type
    tools: Mapping[str, MethodTool | SchemaTool]

    @classmethod
    def load(cls, reference: str, code: UserCode) -> "EnvironmentClass":
        if not inspect.isclass(kind := code.load(reference)):
            raise InputError(
                f"The environment {reference} is not a class. Name one, such as shop:Shop.", code="invalid_environment"
            )
        tools = _declared_tools(kind, reference) if hasattr(kind, "tools") else _method_tools(kind)
        if not tools:
            raise InputError(
                f"The environment {reference} has no tools. Give it public methods, or `tools` as {_DEFINITIONS}.",
                code="invalid_environment",
            )
        return cls(reference, kind, tools)

    @property
    def references(self) -> tuple[str, ...]:
        """Its tools, as the setting `tools` would name them."""
        return tuple(f"{self.reference}.{name}" for name in self.tools)

    @property
    def has_state(self) -> bool:
        return callable(getattr(self.kind, "state", None))

    @property
    def closer(self) -> str | None:
        return next((name for name in CLOSERS if _is_closer(self.kind, name)), None)

    def make(self, case: Case) -> Any:
        """It gets its own copy of the case, as it may well use the case's variables as its state."""
        return self.kind(case.model_copy(deep=True)) if inspect.signature(self.kind).parameters else self.kind()


def _as_bound(kind: type, name: str) -> Any:
    """The method without its `self`, for reading only."""
    found = getattr(kind, name)
    return MethodType(found, kind) if inspect.isfunction(inspect.getattr_static(kind, name)) else found


def _is_closer(kind: type, name: str) -> bool:
    """One that takes arguments, such as `close(ticket)`, is a tool."""
    return callable(getattr(kind, name, None)) and not inspect.signature(_as_bound(kind, name)).parameters


def _method_tools(kind: type) -> dict[str, MethodTool | SchemaTool]:
    names = dict.fromkeys(name for base in reversed(kind.__mro__) for name in vars(base) if not name.startswith("_"))
    methods = (name for name in names if inspect.isfunction(it := getattr(kind, name)) or inspect.ismethod(it))
    return {
        name: MethodTool(kind, name)
        for name in methods
        if name != "state" and not (name in CLOSERS and _is_closer(kind, name))
    }


def _declared_tools(kind: Any, reference: str) -> dict[str, MethodTool | SchemaTool]:
    try:
        specs = [_spec(each) for each in (kind.tools() if callable(kind.tools) else kind.tools)]
    except Exception as error:
        cause = explain(error) if isinstance(error, ValidationError) else repr(error)
        raise InputError(
            f"The `tools` of {reference} cannot be read: {cause}. Make it {_DEFINITIONS}, "
            "or a static method that returns one.",
            code="invalid_environment",
        ) from None
    is_dispatched = callable(getattr(kind, "call", None))
    if lacking := [spec.name for spec in specs if not (is_dispatched or callable(getattr(kind, spec.name, None)))]:
        raise InputError(
            f"{reference} declares the tool {lacking[0]!r}, and nothing answers it. "
            "Add a method of that name, or `call(self, name, arguments)`.",
            code="invalid_environment",
        )
    return {spec.name: SchemaTool(spec, is_dispatched) for spec in specs}


def _spec(definition: Mapping[str, Any]) -> ToolSpec:
    """OpenAI's two forms of a definition, Anthropic's and MCP's."""
    tool = definition.get("function", definition)
    if not _TOOL_NAME.fullmatch(tool["name"]):
        raise ValueError(f"{tool['name']!r} has more than letters, digits, _ and -")
    schema = tool.get("parameters") or tool.get("input_schema") or tool.get("inputSchema")
    parameters = schema or {"type": "object", "properties": {}}
    return ToolSpec(name=tool["name"], description=tool.get("description") or "", parameters=parameters)
