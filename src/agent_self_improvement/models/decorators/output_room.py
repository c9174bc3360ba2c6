"""Gives a model room to reason when it turns out to need that.

A high limit for every model would not do: servers refuse one that passes their context, and rate limits count it.
"""

import math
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

Send = Callable[[LlmRequest], Awaitable[LlmReply]]


async def with_room_to_reason(
    request: LlmRequest, endpoint: Endpoint, send: Send, on_discard: Callable[[LlmReply], None]
) -> LlmReply:
    """If reasoning used up a limit that nobody chose, asks again with the most that the server allows."""
    limit, usual = endpoint.output_limit(request), endpoint.max_output_tokens
    if request.max_output_tokens or endpoint.is_limit_set:
        return await send(replace(request, max_output_tokens=limit))
    if limit > usual:
        return await _send_within(limit, usual, request, send) or await send(replace(request, max_output_tokens=usual))
    reply = await send(replace(request, max_output_tokens=limit))
    room = endpoint.context_tokens - request.estimated_tokens if endpoint.context_tokens else TOKENS_WITH_REASONING
    if not (reply.finish == "length" and reply.has_reasoned and room > limit):
        return reply
    _discard(reply, request, on_discard)
    if longer := await _send_within(min(room, TOKENS_WITH_REASONING), limit, request, send):
        return longer
    request.on_text(Delta(reply.message.text))
    return reply.model_copy(update={"usage": Usage()})  # It was counted when it was discarded.


async def _send_within(limit: int, floor: int, request: LlmRequest, send: Send) -> LlmReply | None:
    """Halves a limit that the server refuses, which is free. None if it takes none above the floor."""
    while limit > floor:
        try:
            return await send(replace(request, max_output_tokens=limit))
        except (ContextOverflow, RequestRejected) as error:
            if isinstance(error, RequestRejected) and "tokens" not in str(error).lower():
                raise
            limit //= 2
    return None


async def within_budget(
    request: LlmRequest,
    endpoint: Endpoint,
    usd_left: Callable[[], Awaitable[float]],
    send: Send,
    on_discard: Callable[[LlmReply], None] = lambda reply: None,
) -> LlmReply:
    """A call reserves its whole limit, and few use it. So when dollars are short, the default is tried lower first.

    The first try leaves as much for each concurrent call, and the second takes what is left. Only the last may be cut.
    """
    full, least = endpoint.default_limit(request.reasoning_effort), endpoint.least_limit(request.reasoning_effort)
    tried = 0
    for calls in (endpoint.concurrency, 1) if request.max_output_tokens == full > least else ():
        share, limit = await usd_left() / calls, full
        while share < math.inf and limit > least and _worst_cost(request, endpoint, limit) > share:
            limit = max(limit // 2, least)
        if limit == full:
            break
        if limit > tried:
            reply, tried = await send(replace(request, max_output_tokens=limit)), limit
            if reply.finish != "length":
                return reply
            _discard(reply, request, on_discard)
    return await send(request)


def _worst_cost(request: LlmRequest, endpoint: Endpoint, limit: int) -> float:
    return endpoint.worst_cost(replace(request, max_output_tokens=limit)) or 0


def _discard(reply: LlmReply, request: LlmRequest, on_discard: Callable[[LlmReply], None]) -> None:
    on_discard(reply)
    if reply.message.text:
        request.on_text(Delta("", restart=True))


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
