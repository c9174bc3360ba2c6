"""Plugins that need no package: `asi.toml` names them as `module:name`, and they load from the agent's folder."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from inspect import isclass
from typing import Any

from agent_self_improvement.contracts.components.factories import PluginGroup, PluginRegistry, RuntimeProfile
from agent_self_improvement.contracts.components.workflow import Node
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.contracts.evaluation import Scorer
from agent_self_improvement.contracts.llm import Provider
from agent_self_improvement.contracts.settings import PluginSettings
from agent_self_improvement.plugins.installed import NOUNS, EntryPointRegistry
from agent_self_improvement.user_code.folder_code import FolderCode


def _subclass_of(base: type) -> Callable[[object], bool]:
    return lambda found: isclass(found) and issubclass(found, base)


def _class_with(method: str) -> Callable[[object], bool]:
    return lambda found: isclass(found) and hasattr(found, method)


def _function_or(is_plugin_class: Callable[[object], bool]) -> Callable[[object], bool]:
    return lambda found: is_plugin_class(found) if isclass(found) else callable(found)


_EXPECTED: dict[str, tuple[str, Callable[[object], bool]]] = {
    "profiles": ("a RuntimeProfile", lambda found: isinstance(found, RuntimeProfile)),
    "factories": ("a class that takes the plugin registry", callable),
    "providers": ("a Provider", lambda found: isinstance(found, Provider)),
    "scorers": ("a function of (case, run), or a subclass of Scorer", _function_or(_subclass_of(Scorer))),
    "optimizers": ("a class with an `optimize` method", _class_with("optimize")),
    "proposers": ("a class with a `propose` method", _class_with("propose")),
    "gates": ("a class with a `check` method", _class_with("check")),
    "nodes": ("a subclass of Node", _subclass_of(Node)),
    "tools": ("a function, or a class with a `__call__` method", callable),
}


@dataclass(frozen=True)
class FolderPlugins:
    """The installed plugins, and those in the agent's folder."""

    code: FolderCode
    settings: PluginSettings = field(default_factory=PluginSettings)
    installed: PluginRegistry = field(default_factory=EntryPointRegistry)

    def names(self, group: PluginGroup) -> list[str]:
        return sorted({*self.installed.names(group), *self._aliases.get(group, ())})

    def load(self, group: PluginGroup, name: str) -> Any:
        if group in self._aliases:
            return self._load_by_alias(group, name)
        if ":" in name:
            return self._import(group, name)
        try:
            return self.installed.load(group, name)
        except InputError as error:
            raise InputError(f"{error} Or name your own as module:name.") from None

    @property
    def _aliases(self) -> Mapping[str, Mapping[str, str]]:
        """The agent can write a step type or a model's name, so these never import what the name says."""
        return {"nodes": self.settings.nodes, "providers": self.settings.providers}

    def _load_by_alias(self, group: PluginGroup, name: str) -> Any:
        if name not in self._aliases[group]:
            return self.installed.load(group, name)
        if name in self.installed.names(group):
            raise InputError(f"There is already a {NOUNS[group]} {name!r}. Rename yours in [plugins.{group}].")
        return self._import(group, self._aliases[group][name])

    def _import(self, group: PluginGroup, reference: str) -> Any:
        found = self.code.find(reference)
        expected, fits = _EXPECTED[group]
        if not fits(found):
            noun = NOUNS.get(group, group.removesuffix("s"))
            raise InputError(f"The {noun} {reference} must be {expected}. Correct it, or name another.")
        return found
