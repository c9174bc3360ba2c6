"""Creates an agent in a folder, or opens one. An exported version gets a store that lives in memory."""

from collections.abc import Mapping
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from agent_self_improvement._util.files import make_folder, read_text
from agent_self_improvement.agent_folder.database_urls import sqlite_url
from agent_self_improvement.agent_folder.folder import AgentFolder
from agent_self_improvement.agent_folder.settings_file import checked
from agent_self_improvement.composition_root.runtime import Runtime
from agent_self_improvement.contracts.artifacts import (
    DESCRIPTION_PREFIX,
    PROMPT_PREFIX,
    TOOL_PREFIX,
    Artifact,
    Blueprint,
    SystemMessage,
    ToolDescription,
    ToolGrant,
    version_id,
)
from agent_self_improvement.contracts.components.persistence import IN_MEMORY
from agent_self_improvement.contracts.errors import InputError, SetupError
from agent_self_improvement.contracts.llm import LlmClient
from agent_self_improvement.contracts.records import digest
from agent_self_improvement.ops.retention import InMemoryRetention
from agent_self_improvement.ops.upgrade import upgrade
from agent_self_improvement.plugins.folder import FolderPlugins
from agent_self_improvement.prompts.section_edits import with_framework
from agent_self_improvement.reports.webhook import outbox
from agent_self_improvement.user_code.entry import MAIN, Declared
from agent_self_improvement.user_code.folder_code import FolderCode
from agent_self_improvement.versions.prompt_files import change_to, tracked_path

DEFAULT_BACKSTORY = "You are a helpful assistant. Answer briefly and accurately.\n"


def create_runtime(
    folder: str | Path,
    model: str | None,
    backstory: str | None,
    sections: bool,
    clients: Mapping[str, LlmClient] | None,
    settings: dict[str, Any],
) -> Runtime:
    """Checks everything first, so that a wrong setting leaves no files behind."""
    home = AgentFolder(Path(folder).expanduser().resolve())
    if home.settings_file.exists():
        raise InputError(f"{home.path} already holds an agent. Edit its asi.toml, or choose another folder.")
    model = model or FolderPlugins(FolderCode(home.code)).load("profiles", settings.get("profile", "default")).model
    if not model:
        raise InputError(
            "An agent needs a model. Give `model=`, such as gemini:gemini-3.5-flash-lite or ollama:llama3.2.",
            code="missing_model",
        )
    if settings.get("scorer") == "judge":
        settings.setdefault("judge_model", model)
    settings["files"] = [*dict.fromkeys(tracked_path(each, home.path) for each in settings.get("files", ()))]
    if (settings["files"] or settings.get("command")) and (backstory is not None or sections):
        raise InputError("An agent with `files=` or a command has no backstory. Put that text in a file, and track it.")
    runtime = Runtime(home, checked({"model": model, **settings}), clients or {})
    check_settings(runtime)
    text = _starting_backstory(runtime) if backstory is None else backstory
    first = _first_version(runtime, with_framework(text) if sections else text)
    make_folder(home.path)
    if runtime.is_initialised():
        raise InputError(
            f"The store for {home.path} already holds an agent. Restore its asi.toml, or move the store away."
        )
    home.write_settings(runtime.settings)
    runtime.initialise(first)
    if sections:
        runtime.backstory.note_proposed(text)
    return runtime


def open_runtime(home: AgentFolder, clients: Mapping[str, LlmClient] | None = None) -> Runtime:
    return ready(Runtime(home, home.read_settings(), clients or {}))


def open_without_a_store(home: AgentFolder, cache: Path | None, clients: Mapping[str, LlmClient] | None) -> Runtime:
    """Its store is in memory, or in the cache's folder. It starts from the files as they stand."""
    runtime = open_runtime(replace(home, scratch_store=IN_MEMORY), clients)
    if cache is None:
        return runtime
    # A check puts each side's files over the stored version. The rest of that version must be today's.
    active = runtime.blueprints.active()
    without_files = change_to(active, {}, "" if home.backstory_file.exists() else None).applied_to(active.artifacts)
    make_folder(cache, private=True)
    name = digest(version_id(without_files), bool(active.backstory_with_rules), version("agent-self-improvement"))
    file = cache.resolve() / f"{name}.db"
    return open_runtime(replace(home, scratch_store=sqlite_url(file)), clients)


def ready(runtime: Runtime) -> Runtime:
    """Fills an export's store, starts an empty one, or upgrades an old one."""
    home = runtime.folder
    if home.is_export:
        runtime.version_folders.install(home.path)
        runtime.runner.observers.append(InMemoryRetention(runtime.store).note)
    elif not runtime.is_initialised():
        if home.keeps_history and runtime.database_url != home.own_database_url(create=False) and home.has_own_store:
            raise SetupError(
                "The database in asi.toml is empty, and this agent's work is in .asi/store.db. "
                "Run `asi store copy` to move it there, or delete that file to start afresh."
            )
        runtime.initialise(_first_version(runtime, _starting_backstory(runtime)))
    else:
        upgrade(runtime.store)
    return runtime


def find_export(folder: str | Path) -> AgentFolder:
    home = AgentFolder(Path(folder).expanduser().resolve())
    if not home.is_export:
        raise InputError(f"{folder} is not an exported version. Make one with `asi export DIR`, or use Agent.open.")
    return home


def check_settings(runtime: Runtime) -> None:
    """Raises for any name in the settings that leads nowhere. It writes nothing."""
    settings = runtime.settings
    for model in filter(
        None,
        (
            settings.model,
            settings.proposer_model,
            settings.judge_model,
            settings.user_model,
            *settings.gates.allowed_models,
        ),
    ):
        runtime.catalog.describe(model)
    if settings.command and (settings.entry or settings.tools or settings.environment):
        raise InputError("A command is the whole agent. Remove `entry`, `tools` and `environment`, or the command.")
    if settings.entry and settings.tools:
        raise InputError("An agent with an entry function uses that function's own tools. Remove `tools`.")
    runtime.plugins.load("optimizers", settings.optimizer)
    runtime.family.improvement_factory.create_proposers(settings.proposers)
    _ = runtime.scorer, runtime.gates, runtime.kernel, dict(runtime.graphs.node_types)
    for reference in (*settings.tools, *(settings.permissions.on_request or ())):
        runtime.registry.load(reference)


def _starting_backstory(runtime: Runtime) -> str:
    file = runtime.backstory
    if file.path.exists() and file.path.name not in file.tracked:
        return read_text(file.path)
    if file.is_optional:
        return ""
    return runtime.entry.declared.prompts.get(MAIN, "") if runtime.entry else DEFAULT_BACKSTORY


def _first_version(runtime: Runtime, backstory: str) -> dict[str, Artifact]:
    declared = runtime.entry.declared if runtime.entry else Declared()
    named = {name: text for name, text in declared.prompts.items() if name != MAIN}
    if kinds := runtime.validator.secrets_in("\n".join([backstory, *named.values(), *declared.descriptions.values()])):
        raise InputError(f"The backstory holds a secret ({', '.join(kinds)}). Remove it: a prompt is stored and sent.")
    parts: dict[str, Artifact] = {PROMPT_PREFIX + name: SystemMessage(text=text) for name, text in named.items()}
    parts |= {DESCRIPTION_PREFIX + name: ToolDescription(text=text) for name, text in declared.descriptions.items()}
    parts |= {TOOL_PREFIX + name: ToolGrant(name=name) for name in runtime.permission_policy.given}
    files = {path: runtime.prompt_files.read(path) for path in runtime.prompt_files.paths}
    for path, text in files.items():
        if kinds := runtime.validator.secrets_in(text):
            raise InputError(f"{path} holds a secret ({', '.join(kinds)}). Remove it: a prompt is stored and sent.")
    return change_to(Blueprint({}), files, backstory).applied_to(parts)


def catch_up(runtime: Runtime) -> None:
    """Brings the folder and the store in line with each other, after edits or a crash in another process."""
    runtime.outputs.adopt([runtime.backstory.path, runtime.rubric_file.path, runtime.folder.path / ".env"])
    if not runtime.folder.scratch_store:
        runtime.prompt_files.sync()
    outbox.switch(runtime.store, is_on=runtime.webhook_outbox is not None)
