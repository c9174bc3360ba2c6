"""Finds plugins through entry points. The built-in parts are found the same way."""

from importlib.metadata import EntryPoints, entry_points
from typing import Any

from agent_self_improvement.contracts.errors import SetupError, unknown
from agent_self_improvement.contracts.factories import PluginGroup

NAMESPACE = "agent_self_improvement"
NOUNS: dict[PluginGroup, str] = {"factories": "factory", "providers": "model provider", "nodes": "step type"}


class EntryPointRegistry:
    def __init__(self) -> None:
        self._installed = entry_points()

    def names(self, group: PluginGroup) -> list[str]:
        return sorted(self._group(group).names)

    def load(self, group: PluginGroup, name: str) -> Any:
        noun = NOUNS.get(group, group.removesuffix("s"))
        found = {point.value: point for point in self._group(group).select(name=name)}
        if not found:
            raise unknown(noun, name, self.names(group))
        if len(found) > 1:
            raise SetupError(f"Two packages register the {noun} {name!r}: {' and '.join(found)}. Uninstall one.")
        (point,) = found.values()
        try:
            return point.load()
        except Exception as error:
            raise SetupError(
                f"The {noun} {name!r} ({point.value}) does not load: {error!r}. Reinstall its package."
            ) from error

    def _group(self, group: PluginGroup) -> EntryPoints:
        return self._installed.select(group=f"{NAMESPACE}.{group}")
