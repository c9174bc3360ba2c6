"""Reuses the reply to an identical request in the same cache scope."""

from dataclasses import dataclass

from agent_self_improvement._util.retry import retry_on_store_error
from agent_self_improvement.contracts.components.persistence import Store
from agent_self_improvement.contracts.ids import CaseId
from agent_self_improvement.contracts.llm import Delta, LlmClient, LlmReply, LlmRequest, ModelCatalog
from agent_self_improvement.contracts.records import digest

CACHE_FORMAT = 2
"""Goes up when replies are read differently, so that those read the old way are not reused."""


@dataclass(frozen=True)
class Cached:
    """Stores each reply as it arrives, so that an interrupted job resumes for free."""

    inner: LlmClient
    catalog: ModelCatalog
    store: Store

    async def complete(self, request: LlmRequest) -> LlmReply:
        if request.cache is None:
            return await self.inner.complete(request)
        endpoint = self.catalog.describe(request.model)
        model = request.model, endpoint.base_url, endpoint.native_tools
        # Two requests that differ in a temperature which is never sent are the same request.
        sampling = (
            request.temperature if endpoint.traits.takes_temperature(request.reasoning_effort) else None,
            endpoint.output_limit(request),
            request.reasoning_effort,
        )
        form = request.output_schema, request.choices, request.controls
        messages = "".join([message.fingerprint for message in request.messages])
        key = digest(CACHE_FORMAT, request.cache.name, model, sampling, messages, request.tools, form)
        if stored := await retry_on_store_error(lambda: self._stored(key)):
            request.on_text(Delta(stored.message.text))
            return stored
        reply, case_id = await self.inner.complete(request), request.cache.case_id
        await retry_on_store_error(lambda: self._keep(key, case_id, reply))
        return reply

    def _stored(self, key: str) -> LlmReply | None:
        with self.store.read() as uow:
            return uow.results.reply(key)

    def _keep(self, key: str, case_id: CaseId | None, reply: LlmReply) -> None:
        with self.store.write() as uow:
            uow.results.add_reply(key, case_id, reply)
