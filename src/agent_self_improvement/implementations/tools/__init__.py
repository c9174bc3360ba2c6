"""Python functions as tools."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.contracts.factories import PluginRegistry, UserCode
from agent_self_improvement.contracts.tools import Tool, tool_name
from agent_self_improvement.implementations.tools.function_tool import FunctionTool


@dataclass(frozen=True)
class FunctionToolFactory:
    plugins: PluginRegistry

    def create_registry(self, references: Sequence[str], code: UserCode) -> Mapping[str, Tool]:
        tools: dict[str, Tool] = {}
        for reference in dict.fromkeys(references):
            name = tool_name(reference)
            if name in tools:
                raise InputError(f"Two tools are named {name!r}. Rename one of the functions.")
            tools[name] = FunctionTool(name, code.load(reference))
        return tools
