"""Model providers, and the decorators that every call passes through."""

from collections.abc import Mapping
from dataclasses import dataclass

from agent_self_improvement.contracts.components.factories import PluginRegistry
from agent_self_improvement.contracts.components.persistence import Store
from agent_self_improvement.contracts.llm import LlmClient, ModelCatalog
from agent_self_improvement.contracts.settings import Settings
from agent_self_improvement.models.catalog import ProviderCatalog
from agent_self_improvement.models.decorators.cache import Cached
from agent_self_improvement.models.decorators.output_room import RoomToReason
from agent_self_improvement.models.router import Router


@dataclass(frozen=True)
class ProviderFactory:
    plugins: PluginRegistry

    def providers(self) -> list[str]:
        return self.plugins.names("providers")

    def create_catalog(
        self, settings: Settings, environment: Mapping[str, str], clients: Mapping[str, LlmClient]
    ) -> ModelCatalog:
        return ProviderCatalog(self.plugins, settings, environment, clients)

    def create_client(self, catalog: ModelCatalog, store: Store, settings: Settings) -> LlmClient:
        return RoomToReason(Cached(Router(catalog, store, settings.limits.attempts), catalog, store), catalog)
