"""Workflows written in YAML, the types of step that they may use, and the worker's queue."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache, partial

from agent_self_improvement.contracts.components.engine import Engine
from agent_self_improvement.contracts.components.factories import PluginRegistry
from agent_self_improvement.contracts.components.workflow import Node, WorkflowFormat


class _NodeTypes(Mapping[str, type[Node]]):
    """Imports each on first use, so that a broken one stops only the workflows that have it."""

    def __init__(self, plugins: PluginRegistry) -> None:
        self._names, self._load = plugins.names("nodes"), cache(partial(plugins.load, "nodes"))

    def __getitem__(self, name: str) -> type[Node]:
        if name not in self._names:
            raise KeyError(name)
        node_type: type[Node] = self._load(name)
        return node_type

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


@dataclass(frozen=True)
class YamlWorkflowFactory:
    plugins: PluginRegistry

    def create_node_types(self) -> Mapping[str, type[Node]]:
        return _NodeTypes(self.plugins)

    def create_format(self) -> WorkflowFormat:
        from agent_self_improvement.workflows.yaml_format import YamlFormat

        return YamlFormat()

    def create_engine(self, url: str) -> Engine:
        from agent_self_improvement.workflows.engine.dbos_engine import DbosEngine

        return DbosEngine(url)
