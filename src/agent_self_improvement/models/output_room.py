"""Gives a model room to reason when it turns out to need that.

A high limit for every model would not do: servers refuse one that passes their context, and rate limits count it.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace

from agent_self_improvement.contracts.budget import Usage
from agent_self_improvement.contracts.errors import ContextOverflow
from agent_self_improvement.contracts.llm import (
    TOKENS_WITH_REASONING,
    Delta,
    Endpoint,
    LlmClient,
    LlmReply,
    LlmRequest,
    ModelCatalog,
    RequestRejected,
)


async def with_room_to_reason(
    request: LlmRequest,
    endpoint: Endpoint,
    send: Callable[[LlmRequest], Awaitable[LlmReply]],
    on_discard: Callable[[LlmReply], None] = lambda reply: None,
) -> LlmReply:
    """If reasoning used up a limit that nobody chose, asks again with the most that the server allows."""
    limit = endpoint.output_limit(request)
    reply = await send(replace(request, max_output_tokens=limit))
    if request.max_output_tokens or endpoint.is_limit_set or not (reply.finish == "length" and reply.has_reasoned):
        return reply
    room = endpoint.context_tokens - request.estimated_tokens if endpoint.context_tokens else TOKENS_WITH_REASONING
    more = min(room, TOKENS_WITH_REASONING)
    if more <= limit:
        return reply
    on_discard(reply)
    if reply.message.text:
        request.on_text(Delta("", restart=True))
    while more > limit:
        try:
            return await send(replace(request, max_output_tokens=more))
        except (ContextOverflow, RequestRejected):  # Only the limit is new, and a refusal is free.
            more //= 2
    request.on_text(Delta(reply.message.text))
    return reply.model_copy(update={"usage": Usage()})  # It was counted when it was discarded.


@dataclass(frozen=True)
class RoomToReason:
    """For the calls of judges and proposers. A run logs each request, so it sets their limits itself."""

    inner: LlmClient
    catalog: ModelCatalog

    async def complete(self, request: LlmRequest) -> LlmReply:
        if request.max_output_tokens:
            return await self.inner.complete(request)
        discarded: list[LlmReply] = []
        endpoint = self.catalog.describe(request.model)
        reply = await with_room_to_reason(request, endpoint, self.inner.complete, discarded.append)
        return reply.model_copy(update={"usage": sum((each.usage for each in discarded), reply.usage)})
