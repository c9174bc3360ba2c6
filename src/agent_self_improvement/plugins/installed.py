"""Finds plugins through entry points. The built-in parts are found the same way."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from importlib.metadata import EntryPoints, entry_points
from pathlib import Path
from typing import Any

from agent_self_improvement.contracts.components.factories import PluginGroup
from agent_self_improvement.contracts.errors import SetupError, unknown

NAMESPACE = "agent_self_improvement"
NOUNS: dict[PluginGroup, str] = {"factories": "factory", "providers": "model provider", "nodes": "step type"}


class EntryPointRegistry:
    def __init__(self) -> None:
        self._installed = _scan(tuple(_package_folders()))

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
        return self._installed.get(f"{NAMESPACE}.{group}", EntryPoints())


def _package_folders() -> Iterator[tuple[Path, int]]:
    """Those on the path that hold installed packages, each with when it last changed. Most agents' hold none."""
    for folder in sys.path:
        with suppress(OSError):
            path = Path(folder).absolute()
            if _holds_packages(path, changed_at := path.stat().st_mtime_ns):
                yield path, changed_at


@lru_cache(maxsize=256)
def _holds_packages(path: Path, changed_at: int) -> bool:
    """A file on the path is an archive, which may."""
    return path.is_file() or any(entry.name.lower().endswith(("dist-info", "egg-info")) for entry in path.iterdir())


@lru_cache(maxsize=1)
def _scan(folders: object) -> dict[str, EntryPoints]:
    """Reading every package is slow, so it is done again only when a folder of packages has changed."""
    installed = entry_points()
    return {group: installed.select(group=group) for group in installed.groups if group.startswith(NAMESPACE)}
