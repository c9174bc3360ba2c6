"""The parts that need no kernel: the store, the models, prompts and memory."""

from collections.abc import Callable, Mapping
from functools import cache, cached_property
from typing import Any

from agent_self_improvement._util.files import read_text
from agent_self_improvement.cases.sources import CaseSources
from agent_self_improvement.composition_root.entry_calls import as_entry
from agent_self_improvement.composition_root.family import create_runtime_family
from agent_self_improvement.composition_root.folder import AgentFolder
from agent_self_improvement.composition_root.folder_plugins import FolderPlugins
from agent_self_improvement.composition_root.user_code import FolderCode
from agent_self_improvement.contracts.artifacts import (
    PROMPT_PREFIX,
    TOOL_PREFIX,
    Artifact,
    Blueprint,
    ChangeSet,
    SystemMessage,
    ToolGrant,
)
from agent_self_improvement.contracts.context import ContextSelector, Embedder
from agent_self_improvement.contracts.entry import MAIN, declared_prompts
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.contracts.evaluation import CaseReader, Scorer
from agent_self_improvement.contracts.factories import RuntimeProfile
from agent_self_improvement.contracts.llm import LlmClient, ModelCatalog
from agent_self_improvement.contracts.persistence import CONTENT_FORMAT, Store
from agent_self_improvement.contracts.prompts import PromptValidator
from agent_self_improvement.contracts.settings import Settings
from agent_self_improvement.contracts.tools import tool_name
from agent_self_improvement.contracts.workflow import WorkflowFormat
from agent_self_improvement.evals.judging.rubric import RubricFile
from agent_self_improvement.memory.policy import MemoryPolicy
from agent_self_improvement.memory.recall import Recall
from agent_self_improvement.memory.vectors import Vectors
from agent_self_improvement.ops.retention import Retention
from agent_self_improvement.proposals.store import ProposalStore
from agent_self_improvement.reports.webhook.outbox import AnnouncingStore, WebhookOutbox
from agent_self_improvement.runtime.answering.wrapped_function import WrappedFunction
from agent_self_improvement.runtime.confidence.outcomes import Outcomes
from agent_self_improvement.runtime.confidence.signals import SignalReader
from agent_self_improvement.runtime.limits.breakers import Breakers
from agent_self_improvement.versions import activation
from agent_self_improvement.versions.backstory import BackstoryFile, changes_for
from agent_self_improvement.versions.blueprints import Blueprints
from agent_self_improvement.workflows.graph import GraphChecker

DEFAULT_BACKSTORY = "You are a helpful assistant. Answer briefly and accurately.\n"


class _LateStore:
    """Opens on first use, so that the parts can be built and checked before anything is written."""

    def __init__(self, open_store: Callable[[], Store]) -> None:
        self._store = cache(open_store)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._store(), name)


class Foundation:
    def __init__(self, folder: AgentFolder, settings: Settings, clients: Mapping[str, LlmClient]) -> None:
        self._code = FolderCode(folder.code)
        plugins = FolderPlugins(self._code, settings.plugins)
        self.folder = folder
        self.settings = settings
        self.profile: RuntimeProfile = plugins.load("profiles", settings.profile)
        self.family = create_runtime_family(self.profile, plugins)
        self.rubric_file = RubricFile(folder.rubric_file)
        self._clients = clients
        self._secrets = folder.secrets(settings)

    @cached_property
    def entry(self) -> WrappedFunction | None:
        if self.settings.entry is None:
            return None
        function = self._code.load(self.settings.entry)
        return WrappedFunction(as_entry(function), declared_prompts(function), self.settings.limits.model_seconds)

    def starting_backstory(self) -> str:
        if self.folder.backstory_file.exists():
            return read_text(self.folder.backstory_file)
        return self.entry.declared.get(MAIN, "") if self.entry else DEFAULT_BACKSTORY

    def first_version(self, backstory: str) -> dict[str, Artifact]:
        named = {name: text for name, text in (self.entry.declared if self.entry else {}).items() if name != MAIN}
        if kinds := self.validator.secrets_in("\n".join([backstory, *named.values()])):
            raise InputError(
                f"The backstory holds a secret ({', '.join(kinds)}). Remove it: a prompt is stored and sent."
            )
        parts: dict[str, Artifact] = {PROMPT_PREFIX + name: SystemMessage(text=text) for name, text in named.items()}
        parts |= {TOOL_PREFIX + name: ToolGrant(name=name) for name in map(tool_name, self.settings.tools)}
        return ChangeSet(changes=changes_for(backstory, Blueprint({}))).applied_to(parts)

    def is_initialised(self) -> bool:
        with self.store.read() as uow:
            return uow.state.find() is not None

    def initialise(self, artifacts: Mapping[str, Artifact]) -> None:
        with self.store.write() as uow:
            if uow.state.find() is None:
                activation.initialise(uow, artifacts)
                uow.state.update(content_format=CONTENT_FORMAT)

    @cached_property
    def store(self) -> Store:
        return AnnouncingStore(self._bare_store, self.announcer) if self.announcer else self._bare_store

    @cached_property
    def announcer(self) -> WebhookOutbox | None:
        if (settings := self.settings.webhook) is None:
            return None
        factory, folder = self.family.reporting_factory, self.folder
        return WebhookOutbox(
            self._bare_store, folder.path.name, lambda: factory.create_webhook(settings, folder.environment)
        )

    @cached_property
    def _bare_store(self) -> Store:
        factory = self.family.persistence_factory
        return _LateStore(lambda: factory.create_store(self.database_url, self._secrets))

    @cached_property
    def database_url(self) -> str:
        return self.folder.database_url(self.settings)

    @cached_property
    def blueprints(self) -> Blueprints:
        return Blueprints(self.store, with_end_users=self.settings.feedback.share_cases)

    @cached_property
    def backstory(self) -> BackstoryFile:
        return BackstoryFile(self.folder.backstory_file, self.store, self.blueprints)

    @cached_property
    def catalog(self) -> ModelCatalog:
        return self.family.llm_factory.create_catalog(self.settings, self.folder.environment, self._clients)

    @cached_property
    def validator(self) -> PromptValidator:
        return self.family.prompt_factory.create_validator(self.settings, self._secrets)

    @cached_property
    def graphs(self) -> GraphChecker:
        return GraphChecker(self.family.workflow_factory.create_node_types(), self.validator)

    @cached_property
    def workflow_format(self) -> WorkflowFormat:
        return self.family.workflow_factory.create_format()

    @cached_property
    def breakers(self) -> Breakers:
        return Breakers(self.store, self.settings.breakers)

    @cached_property
    def vectors(self) -> Vectors:
        return Vectors(self.embedder)

    @cached_property
    def recall(self) -> Recall:
        return Recall(self.store, self.settings.memory, self.vectors)

    @cached_property
    def memory_policy(self) -> MemoryPolicy:
        return MemoryPolicy(self.settings.memory, self.validator, self.vectors)

    @cached_property
    def upkeep(self) -> Retention:
        return Retention(self.store, self.settings, self.vectors)

    @cached_property
    def embedder(self) -> Embedder:
        return self.family.context_factory.create_embedder(self.settings, self.store)

    @cached_property
    def selector(self) -> ContextSelector:
        return self.family.context_factory.create_selector(self.embedder)

    @cached_property
    def reader(self) -> CaseReader:
        return self.family.evaluation_factory.create_case_reader()

    @cached_property
    def case_sources(self) -> CaseSources:
        return CaseSources(self.reader, self.store, self.blueprints)

    @cached_property
    def scorer(self) -> Scorer:
        if self.settings.scorer == "judge" and not self.settings.judge_model:
            raise InputError(
                "The judge scorer needs a model pinned apart from the agent's. Set judge_model in asi.toml."
            )
        return self.family.evaluation_factory.create_scorer(self.settings.scorer, self._code)

    @cached_property
    def signals(self) -> SignalReader:
        return SignalReader(self.store, self.embedder, self.vectors)

    @cached_property
    def outcomes(self) -> Outcomes:
        return Outcomes(self.store, self.signals.likeness)

    @cached_property
    def proposal_store(self) -> ProposalStore:
        return ProposalStore(self.store, self.blueprints, self.validator)
