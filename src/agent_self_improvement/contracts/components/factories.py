"""The nine factories, and the profile that chooses them."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Protocol, runtime_checkable

from agent_self_improvement.contracts.components.context import ContextSelector, Embedder
from agent_self_improvement.contracts.components.engine import Engine
from agent_self_improvement.contracts.components.judging import LlmJudge
from agent_self_improvement.contracts.components.persistence import SchemaManager, Store
from agent_self_improvement.contracts.components.prompts import PromptComposer, PromptValidator
from agent_self_improvement.contracts.components.reporting import ReportRenderer
from agent_self_improvement.contracts.components.workflow import Node, WorkflowFormat
from agent_self_improvement.contracts.evaluation import CaseReader, Scorer, TestRunner
from agent_self_improvement.contracts.improvement import Gate, Proposer
from agent_self_improvement.contracts.llm import LlmClient, ModelCatalog
from agent_self_improvement.contracts.records import Record
from agent_self_improvement.contracts.runs import Run
from agent_self_improvement.contracts.settings import Settings
from agent_self_improvement.contracts.tools import Sandbox, ToolRegistry

PluginGroup = Literal[
    "profiles", "factories", "providers", "scorers", "optimizers", "proposers", "gates", "nodes", "tools"
]


class PluginRegistry(Protocol):
    """Each factory is constructed with one."""

    def names(self, group: PluginGroup) -> list[str]: ...

    def load(self, group: PluginGroup, name: str) -> Any:
        """An installed plugin, or `module:name` from the agent's folder. Raises InputError for an unknown name.

        `module:name` imports code, so pass only a name that came from the settings or a profile.
        """


class UserCode(Protocol):
    @property
    def folder(self) -> Path: ...

    def load(self, reference: str) -> Callable[..., Any]:
        """The function that `module:function` names."""

    def fingerprint(self, references: Sequence[str]) -> str:
        """Changes whenever the code behind these references does."""


@runtime_checkable
class PersistenceFactory(Protocol):
    def create_schema_manager(self, url: str = ...) -> SchemaManager: ...

    def create_store(self, url: str, secrets: Collection[str] = ()) -> Store:
        """A store with its schema up to date, which never writes any of `secrets`."""


@runtime_checkable
class LlmFactory(Protocol):
    def providers(self) -> list[str]: ...

    def create_catalog(
        self, settings: Settings, environment: Mapping[str, str], clients: Mapping[str, LlmClient]
    ) -> ModelCatalog: ...

    def create_client(self, catalog: ModelCatalog, store: Store, settings: Settings) -> LlmClient:
        """One client for every model, with caching, retries, limits and metering."""


@runtime_checkable
class PromptFactory(Protocol):
    def create_composer(self) -> PromptComposer: ...
    def create_validator(self, settings: Settings, secrets: Collection[str]) -> PromptValidator: ...


@runtime_checkable
class ToolFactory(Protocol):
    def create_sandbox(self, settings: Settings) -> Sandbox: ...

    def create_registry(
        self, settings: Settings, code: UserCode, environment: Mapping[str, str], own: Mapping[str, Callable[..., Any]]
    ) -> ToolRegistry:
        """`own` are the functions by which the agent sees and changes itself. They count as built in."""


@runtime_checkable
class ContextFactory(Protocol):
    def create_embedder(self, settings: Settings, store: Store) -> Embedder: ...
    def create_selector(self, embedder: Embedder) -> ContextSelector: ...


@runtime_checkable
class WorkflowFactory(Protocol):
    def create_node_types(self) -> Mapping[str, type[Node]]: ...
    def create_format(self) -> WorkflowFormat: ...

    def create_engine(self, url: str) -> Engine:
        """`url` is a database of the engine's own, or one in which it keeps its own schema."""


@runtime_checkable
class EvaluationFactory(Protocol):
    def create_scorer(self, name: str, code: UserCode) -> Scorer: ...
    def create_judge(self) -> LlmJudge: ...
    def create_case_reader(self) -> CaseReader: ...
    def create_test_runner(self, folder: Path, settings: Settings, secrets: Collection[str]) -> TestRunner: ...


@runtime_checkable
class ImprovementFactory(Protocol):
    def create_proposers(self, names: Sequence[str] | None) -> Mapping[str, Proposer]: ...

    def create_gates(self, names: Sequence[str]) -> Sequence[Gate]:
        """Gates that run after the built-in ones, which nothing can remove."""


@runtime_checkable
class ReportingFactory(Protocol):
    def create_renderers(self) -> Mapping[str, ReportRenderer]:
        """By the suffix of the file that each writes."""

    def create_tracer(self, agent: str, environment: Mapping[str, str]) -> Callable[[Run], None]:
        """It reports what a run has done since it was last taken up, and never raises."""


@dataclass(frozen=True)
class RuntimeFamily:
    persistence_factory: PersistenceFactory
    llm_factory: LlmFactory
    prompt_factory: PromptFactory
    tool_factory: ToolFactory
    context_factory: ContextFactory
    workflow_factory: WorkflowFactory
    evaluation_factory: EvaluationFactory
    improvement_factory: ImprovementFactory
    reporting_factory: ReportingFactory


class RuntimeProfile(Record):
    factories: dict[str, str]
    """The registered factory for each field of RuntimeFamily."""
    model: str | None = None
    """The model that `asi init` uses when it is given none."""
    gates: tuple[str, ...] = ()
