"""Tools: Python functions, the built-in ones, those of MCP servers, and those that the agent wrote."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from agent_self_improvement.contracts.components.factories import PluginRegistry, UserCode
from agent_self_improvement.contracts.settings import Settings
from agent_self_improvement.contracts.tools import Sandbox, ToolRegistry
from agent_self_improvement.tools.registry import Registry
from agent_self_improvement.tools.sandbox import MontySandbox


@dataclass(frozen=True)
class FunctionToolFactory:
    plugins: PluginRegistry

    def create_sandbox(self, settings: Settings) -> Sandbox:
        return MontySandbox(settings.sandbox)

    def create_registry(
        self, settings: Settings, code: UserCode, environment: Mapping[str, str], own: Mapping[str, Callable[..., Any]]
    ) -> ToolRegistry:
        return Registry(self.plugins, settings, code, environment, own, self.create_sandbox(settings))
