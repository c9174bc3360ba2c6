"""Workflows written in YAML, the types of step that they may use, and the worker's queue."""

from collections.abc import Mapping
from dataclasses import dataclass

from agent_self_improvement.contracts.engine import Engine
from agent_self_improvement.contracts.factories import PluginRegistry
from agent_self_improvement.contracts.workflow import Node, WorkflowFormat


@dataclass(frozen=True)
class YamlWorkflowFactory:
    plugins: PluginRegistry

    def create_node_types(self) -> Mapping[str, type[Node]]:
        return {name: self.plugins.load("nodes", name) for name in self.plugins.names("nodes")}

    def create_format(self) -> WorkflowFormat:
        from agent_self_improvement.workflows.yaml_format import YamlFormat

        return YamlFormat()

    def create_engine(self, url: str) -> Engine:
        from agent_self_improvement.workflows.engine.dbos_engine import DbosEngine

        return DbosEngine(url)
