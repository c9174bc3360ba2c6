"""Gives a model client the bytes of the stored images that a request names."""

import asyncio
from dataclasses import dataclass, replace

from agent_self_improvement.contracts.components.persistence import Store
from agent_self_improvement.contracts.llm import LlmClient, LlmReply, LlmRequest, Message


@dataclass(frozen=True)
class ImagesLoaded:
    inner: LlmClient
    store: Store

    async def complete(self, request: LlmRequest) -> LlmReply:
        if any(image.needs_loading for message in request.messages for image in message.images):
            request = replace(request, messages=await asyncio.to_thread(self._loaded, request.messages))
        return await self.inner.complete(request)

    def _loaded(self, messages: tuple[Message, ...]) -> tuple[Message, ...]:
        with self.store.read() as uow:
            return tuple(message.with_images(uow.images.get) for message in messages)
