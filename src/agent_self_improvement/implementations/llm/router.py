"""Sends each request to its model's adapter, through the decorators."""

import asyncio
from dataclasses import replace

from agent_self_improvement.contracts.llm import LlmClient, LlmReply, LlmRequest, ModelCatalog, ignore_text
from agent_self_improvement.contracts.persistence import Store
from agent_self_improvement.implementations.llm.decorators import (
    BudgetGuarded,
    ContextGuarded,
    Metered,
    RateLimited,
    Retried,
)
from agent_self_improvement.implementations.llm.emulated_tools import EmulatedTools


class Router:
    def __init__(self, catalog: ModelCatalog, store: Store, attempts: int) -> None:
        self._store = store
        self._catalog = catalog
        self._attempts = attempts
        # Connections and locks belong to one event loop, and a program may use several.
        self._clients: dict[tuple[asyncio.AbstractEventLoop, str], LlmClient] = {}

    async def complete(self, request: LlmRequest) -> LlmReply:
        key = asyncio.get_running_loop(), request.model
        if (client := self._clients.get(key)) is None:
            client = self._stack(request.model)
            self._clients = {k: kept for k, kept in self._clients.items() if not k[0].is_closed()} | {key: client}
        limit = request.max_output_tokens or self._catalog.describe(request.model).max_output_tokens
        return await client.complete(
            replace(request, max_output_tokens=limit, is_watched=request.on_text is not ignore_text)
        )

    def _stack(self, model: str) -> LlmClient:
        """From the inside out."""
        endpoint = self._catalog.describe(model)
        client = self._catalog.connect(model)
        client = Metered(client, endpoint)
        client = BudgetGuarded(client, endpoint)
        client = RateLimited(client, endpoint, self._store)
        client = Retried(client, self._attempts)
        client = ContextGuarded(client, endpoint)
        return client if endpoint.native_tools else EmulatedTools(client)
