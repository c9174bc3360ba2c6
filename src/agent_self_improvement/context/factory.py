"""Ranking examples, and fitting them and the conversation into a budget."""

from dataclasses import dataclass

from agent_self_improvement.context.embedder import MiniLmEmbedder
from agent_self_improvement.context.selector import BudgetedSelector
from agent_self_improvement.contracts.components.context import ContextSelector, Embedder
from agent_self_improvement.contracts.components.factories import PluginRegistry
from agent_self_improvement.contracts.components.persistence import Store
from agent_self_improvement.contracts.settings import Settings


@dataclass(frozen=True)
class RankedContextFactory:
    plugins: PluginRegistry

    def create_embedder(self, settings: Settings, store: Store) -> Embedder:
        return MiniLmEmbedder(store, enabled=settings.embeddings)

    def create_selector(self, embedder: Embedder) -> ContextSelector:
        return BudgetedSelector(embedder)
