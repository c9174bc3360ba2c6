"""Finds the tool behind a reference. Each is built on first use, so a run pays only for those that it has."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from inspect import isclass
from typing import TYPE_CHECKING, Any

from agent_self_improvement._util.once import locked_cached_property
from agent_self_improvement.contracts.artifacts import NAME_PATTERN, CodeTool
from agent_self_improvement.contracts.components.factories import PluginRegistry, UserCode
from agent_self_improvement.contracts.errors import InputError, unknown
from agent_self_improvement.contracts.settings import Settings
from agent_self_improvement.contracts.tools import Sandbox, Tool
from agent_self_improvement.tools.environments.definition import EnvironmentClass
from agent_self_improvement.tools.environments.live import LiveEnvironments
from agent_self_improvement.tools.function_tool import FunctionTool
from agent_self_improvement.tools.references import MCP_PREFIX, names_a_function, split_new_name, tool_name
from agent_self_improvement.tools.written_tool import as_function

if TYPE_CHECKING:
    from agent_self_improvement.tools.mcp.connection import McpConnection


@dataclass
class Registry:
    plugins: PluginRegistry
    settings: Settings
    code: UserCode
    environment: Mapping[str, str] = field(repr=False)
    own: Mapping[str, Callable[..., Any]]
    sandbox: Sandbox
    _tools: dict[str | CodeTool, Tool] = field(default_factory=dict)
    _servers: dict[str, "McpConnection"] = field(default_factory=dict)

    @cached_property
    def built_in(self) -> list[str]:
        return sorted({*self.own, *self.plugins.names("tools")})

    def load(self, reference: str) -> Tool:
        if reference not in self._tools:
            self._tools[reference] = self._build(reference)
        return self._tools[reference]

    def wrap(self, function: Callable[..., Any]) -> Tool:
        return FunctionTool(function.__name__, function)

    def load_written(self, artifact: CodeTool) -> Tool:
        if artifact not in self._tools:
            self._tools[artifact] = FunctionTool(artifact.name, as_function(artifact, self.sandbox))
        return self._tools[artifact]

    def _build(self, reference: str) -> Tool:
        if reference.startswith(MCP_PREFIX):
            return self._remote(reference)
        if reference.rpartition(".")[0] == self.settings.environment:
            return self._environments.tool(tool_name(reference))
        return FunctionTool(tool_name(reference), self._function(reference))

    @locked_cached_property
    def _environments(self) -> LiveEnvironments:
        definition = EnvironmentClass.load(self.settings.environment or "", self.code)
        return LiveEnvironments(definition, self.settings.limits.tool_seconds)

    def _function(self, reference: str) -> Callable[..., Any]:
        if not names_a_function(reference) and reference not in self.built_in:
            raise InputError(f"{unknown('tool', reference, self.built_in)} Name your own as module:function.")
        found: Callable[..., Any] = self.own.get(reference) or self.plugins.load("tools", reference)
        is_tool_class = isclass(found) and "__call__" in dir(found)
        return found(self.settings) if is_tool_class or reference in self.plugins.names("tools") else found

    def _remote(self, reference: str) -> Tool:
        from agent_self_improvement.tools.mcp.connection import McpConnection
        from agent_self_improvement.tools.mcp.tool import McpTool

        source, new_name = split_new_name(reference)
        if new_name and not re.match(NAME_PATTERN, new_name):
            raise InputError(f"{new_name!r} cannot name a tool. Use up to 64 letters, digits and underscores.")
        server, _, remote_name = source.removeprefix(MCP_PREFIX).partition(".")
        if not remote_name:
            raise InputError(f"{reference!r} names no tool. Write it as mcp:SERVER.TOOL.")
        if server not in self.settings.mcp:
            raise InputError(
                f"{unknown('MCP server', server, self.settings.mcp)} After `asi init`, add [mcp.{server}] to asi.toml."
            )
        if server not in self._servers:
            self._servers[server] = McpConnection(server, self.settings.mcp[server], self.code.folder, self.environment)
        return McpTool(tool_name(reference), remote_name, self._servers[server])
