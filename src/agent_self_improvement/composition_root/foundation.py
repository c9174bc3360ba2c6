"""The parts that need neither a model nor the user's code: the store, versions, memory and cases."""

from collections.abc import Mapping
from functools import partial

from agent_self_improvement._util.once import locked_cached_property
from agent_self_improvement.agent_folder.folder import AgentFolder
from agent_self_improvement.agent_folder.secrets import secrets_among
from agent_self_improvement.cases.collection import Cases
from agent_self_improvement.cases.sources import CaseSources
from agent_self_improvement.composition_root.lazy import lazy
from agent_self_improvement.contracts.artifacts import Artifact
from agent_self_improvement.contracts.components.factories import RuntimeProfile
from agent_self_improvement.contracts.components.persistence import Store
from agent_self_improvement.contracts.llm import LlmClient
from agent_self_improvement.contracts.settings import Settings
from agent_self_improvement.contracts.stored.state import CONTENT_FORMAT
from agent_self_improvement.delegation.plans import Plans
from agent_self_improvement.delegation.workflow_library import WorkflowLibrary
from agent_self_improvement.evals.judging.rubric import RubricFile
from agent_self_improvement.memory.corrections import forget_answers_of
from agent_self_improvement.memory.facts import Memory
from agent_self_improvement.memory.policy import MemoryPolicy
from agent_self_improvement.memory.recall import Recall
from agent_self_improvement.memory.vectors import Vectors
from agent_self_improvement.ops.exports.outputs import Outputs
from agent_self_improvement.ops.retention import Retention
from agent_self_improvement.page.results.reader import Results
from agent_self_improvement.plugins.family import create_runtime_family
from agent_self_improvement.plugins.folder import FolderPlugins
from agent_self_improvement.proposals.store import ProposalStore
from agent_self_improvement.reports.webhook.outbox import AnnouncingStore, WebhookOutbox
from agent_self_improvement.runtime.confidence.outcomes import Outcomes
from agent_self_improvement.runtime.confidence.signals import SignalReader
from agent_self_improvement.runtime.limits.breakers import Breakers
from agent_self_improvement.user_code.folder_code import FolderCode
from agent_self_improvement.versions import activation
from agent_self_improvement.versions.backstory import BackstoryFile
from agent_self_improvement.versions.blueprints import Blueprints
from agent_self_improvement.versions.history import Versions
from agent_self_improvement.versions.prompt_files import PromptFiles, SyncingStore
from agent_self_improvement.workflows.graph import GraphChecker


class Foundation:
    """Building it writes nothing: the store opens on first use, so settings can be checked before an agent exists."""

    def __init__(self, folder: AgentFolder, settings: Settings, clients: Mapping[str, LlmClient]) -> None:
        self.folder, self.settings, self.clients = folder, settings, clients
        self.code, self.secrets = FolderCode(folder.code), secrets_among(folder.environment, settings)
        self.plugins = FolderPlugins(self.code, settings.plugins)
        self.profile: RuntimeProfile = self.plugins.load("profiles", settings.profile)
        self.family = create_runtime_family(self.profile, self.plugins)
        self._build_store()
        self._build_versions()
        self._build_memory()
        self._build_cases()

    def _build_store(self) -> None:
        folder, family, webhook = self.folder, self.family, self.settings.webhook
        self._database = lazy(lambda: family.persistence_factory.create_store(self.database_url, self.secrets))
        self.store: Store = SyncingStore(self._database, lazy(lambda: self.prompt_files))
        self.webhook_outbox: WebhookOutbox | None = None
        if webhook and not folder.scratch_store:
            from agent_self_improvement.reports.webhook.client import HttpWebhook  # httpx2 is slow to import.

            endpoint = HttpWebhook(webhook, folder.environment)
            self.webhook_outbox = WebhookOutbox(self._database, folder.path.name, endpoint)
            self.store = AnnouncingStore(self.store, self.webhook_outbox)
        self.outputs = Outputs(folder.path, folder.outputs_file, folder.make_private_folder, lambda: self.database_url)
        self.breakers = Breakers(self.store, self.settings.breakers)

    def _build_versions(self) -> None:
        store, family = self.store, self.family
        self.validator = family.prompt_factory.create_validator(self.settings, self.secrets)
        self.blueprints = Blueprints(store, with_end_users=self.settings.feedback.share_cases)
        folder, files = self.folder, self.settings.files
        has_other_prompts = bool(files or self.settings.command)
        self.backstory = BackstoryFile(folder.backstory_file, store, self.blueprints, has_other_prompts, files)
        self.prompt_files = PromptFiles(folder.path, () if folder.is_export else files, self.backstory, store)
        self.versions = Versions(store, self.blueprints, self.validator)
        self.proposal_store = ProposalStore(store, self.blueprints, self.validator)
        self.graphs = GraphChecker(family.workflow_factory.create_node_types(), self.validator)
        self.workflow_format = lazy(family.workflow_factory.create_format)
        self.workflows = WorkflowLibrary(store, self.blueprints, self.breakers, self.graphs, self.workflow_format)
        self.plans = Plans(store)

    def _build_memory(self) -> None:
        store, settings = self.store, self.settings
        self.embedder = self.family.context_factory.create_embedder(settings, store)
        self.selector = self.family.context_factory.create_selector(self.embedder)
        self.vectors = Vectors(self.embedder)
        self.recall = Recall(store, settings.memory, self.vectors)
        self.memory_policy = MemoryPolicy(settings.memory, self.validator, self.vectors)
        self.memory = Memory(store, self.memory_policy, self.recall)
        self.signals = SignalReader(store, self.embedder, self.vectors)
        self.outcomes = Outcomes(store, self.signals.likeness)
        self.retention = Retention(store, settings, self.vectors)

    def _build_cases(self) -> None:
        self.rubric_file = RubricFile(self.folder.rubric_file)
        self.case_reader = self.family.evaluation_factory.create_case_reader()
        self.case_sources = CaseSources(self.case_reader, self.store, self.blueprints, self.folder.code, self.settings)
        self.cases = Cases(
            self.store,
            self.settings,
            self.case_sources,
            self.blueprints,
            self.selector,
            self.validator,
            partial(self.outputs.add, "cases"),
            forget_answers_of,
        )
        self.results = Results(self.store, self.cases)

    @locked_cached_property
    def database_url(self) -> str:
        return self.folder.database_url(self.settings)

    def is_initialised(self) -> bool:
        with self.store.read() as uow:
            return uow.state.find() is not None

    def initialise(self, artifacts: Mapping[str, Artifact]) -> None:
        with self._database.write() as uow:
            if uow.state.find() is None:
                activation.initialise(uow, artifacts)
                uow.state.update(content_format=CONTENT_FORMAT)
