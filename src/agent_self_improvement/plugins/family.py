"""From a profile to its nine factories."""

from pathlib import Path
from typing import get_type_hints

from agent_self_improvement.contracts.components.factories import PluginRegistry, RuntimeFamily, RuntimeProfile
from agent_self_improvement.contracts.errors import SetupError
from agent_self_improvement.plugins.folder import FolderPlugins
from agent_self_improvement.user_code.folder_code import FolderCode


def create_runtime_family(profile: str | RuntimeProfile, plugins: PluginRegistry | None = None) -> RuntimeFamily:
    """The nine factories that a profile chooses. Nothing here needs a key, a network or a store."""
    plugins = plugins or FolderPlugins(FolderCode(Path.cwd()))
    chosen: RuntimeProfile = plugins.load("profiles", profile) if isinstance(profile, str) else profile
    ports = get_type_hints(RuntimeFamily)
    if wrong := ports.keys() ^ chosen.factories.keys():
        raise SetupError(
            f"A profile names one factory for each of nine families. Add or remove: {', '.join(sorted(wrong))}."
        )
    family = RuntimeFamily(
        **{slot: plugins.load("factories", name)(plugins) for slot, name in chosen.factories.items()}
    )
    _validate(family, chosen)
    return family


def _validate(family: RuntimeFamily, profile: RuntimeProfile) -> None:
    for slot, port in get_type_hints(RuntimeFamily).items():
        if not isinstance(getattr(family, slot), port):
            methods = ", ".join(name for name in vars(port) if not name.startswith("_"))
            raise SetupError(f"{profile.factories[slot]!r} cannot be the profile's {slot}, which needs: {methods}.")
    if profile.model and profile.model.partition(":")[0] not in family.llm_factory.providers():
        raise SetupError(f"The profile's llm_factory does not serve its model, {profile.model}. Change one of them.")
    if "agent" not in family.workflow_factory.create_node_types():
        raise SetupError("The profile's workflow_factory lacks the `agent` step, which every new agent starts with.")
