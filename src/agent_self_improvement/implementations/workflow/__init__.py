"""Workflows written in YAML, and the types of step that they may use."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from agent_self_improvement.contracts.artifacts import Workflow
from agent_self_improvement.contracts.factories import PluginRegistry
from agent_self_improvement.contracts.workflow import NodeType


@dataclass(frozen=True)
class YamlWorkflowFactory:
    plugins: PluginRegistry

    def create_node_types(self) -> Mapping[str, NodeType]:
        return {name: self.plugins.load("nodes", name)() for name in self.plugins.names("nodes")}

    def create_parser(self) -> Callable[[str], Workflow]:
        from agent_self_improvement.implementations.workflow.yaml_format import parse

        return parse
