"""From a folder to a runtime: with its store, or for an exported version with one that lives in memory."""

from collections.abc import Mapping
from pathlib import Path

from agent_self_improvement.composition_root.folder import AgentFolder
from agent_self_improvement.composition_root.runtime import Runtime
from agent_self_improvement.contracts.errors import InputError, SetupError
from agent_self_improvement.contracts.llm import LlmClient
from agent_self_improvement.ops.retention import InMemoryRetention
from agent_self_improvement.ops.upgrade import upgrade


def open_runtime(home: AgentFolder, clients: Mapping[str, LlmClient] | None = None) -> Runtime:
    """With no store, as in a fresh clone, it starts one."""
    return ready(Runtime(home, home.read_settings(), clients or {}))


def ready(runtime: Runtime) -> Runtime:
    home = runtime.folder
    if home.is_export:
        runtime.version_folders.install(home.path)
        runtime.runner.observers.append(InMemoryRetention(runtime.store).note)
    elif not runtime.is_initialised():
        if runtime.database_url != home.own_database_url(create=False) and home.has_own_store:
            raise SetupError(
                "The database in asi.toml is empty, and this agent's work is in .asi/store.db. "
                "Run `asi store copy` to move it there, or delete that file to start afresh."
            )
        runtime.initialise(runtime.first_version(runtime.starting_backstory()))
    else:
        upgrade(runtime.store)
    return runtime


def find_export(folder: str | Path) -> AgentFolder:
    home = AgentFolder(Path(folder).expanduser().resolve())
    if not home.is_export:
        raise InputError(f"{folder} is not an exported version. Make one with `asi export DIR`, or use Agent.open.")
    return home
