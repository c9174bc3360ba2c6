"""Sends each request to its model's adapter, through the decorators."""

import asyncio
from dataclasses import replace

from agent_self_improvement.contracts.components.persistence import Store
from agent_self_improvement.contracts.llm import LlmClient, LlmReply, LlmRequest, ModelCatalog, ignore_text
from agent_self_improvement.models.decorators.emulated_tools import EmulatedTools
from agent_self_improvement.models.decorators.image_loading import ImagesLoaded
from agent_self_improvement.models.decorators.limits import BudgetGuarded, ContextGuarded, Metered, RateLimited
from agent_self_improvement.models.decorators.reasoning import ReasoningRemoved
from agent_self_improvement.models.decorators.retries import Retried
from agent_self_improvement.models.decorators.stop_sequences import StopEnforced
from agent_self_improvement.models.decorators.tagged_calls import TaggedCallsRead


class Router:
    def __init__(self, catalog: ModelCatalog, store: Store, attempts: int) -> None:
        self._store = store
        self._catalog = catalog
        self._attempts = attempts
        # Connections and locks belong to one event loop, and a program may use several.
        self._clients: dict[tuple[asyncio.AbstractEventLoop, str], asyncio.Future[LlmClient]] = {}

    async def complete(self, request: LlmRequest) -> LlmReply:
        key = asyncio.get_running_loop(), request.model
        if key not in self._clients:
            self._clients = {each: kept for each, kept in self._clients.items() if not each[0].is_closed()}
            # Importing an SDK or loading weights takes seconds, and must not stall the loop.
            self._clients[key] = asyncio.ensure_future(asyncio.to_thread(self._stack, request.model))
        try:
            client = await asyncio.shield(self._clients[key])
        except Exception:
            self._clients.pop(key, None)
            raise
        limit = self._catalog.describe(request.model).output_limit(request)
        return await client.complete(
            replace(request, max_output_tokens=limit, is_watched=request.on_text is not ignore_text)
        )

    def _stack(self, model: str) -> LlmClient:
        """From the inside out."""
        endpoint = self._catalog.describe(model)
        client: LlmClient = Metered(self._catalog.connect(model), endpoint)
        client = BudgetGuarded(client, endpoint, for_live_runs=True)
        client = RateLimited(client, endpoint, self._store)
        # A job may have to wait for its budget. Holding a slot meanwhile would block the cases that it is waiting for.
        client = BudgetGuarded(client, endpoint, for_live_runs=False)
        client = Retried(client, self._attempts)
        client = ReasoningRemoved(client, endpoint, self._store)
        client = ImagesLoaded(client, self._store)
        client = ContextGuarded(client, endpoint)
        if not endpoint.native_tools:
            client = EmulatedTools(client)
        elif endpoint.passes_raw_text:
            client = TaggedCallsRead(client)
        return StopEnforced(client)
