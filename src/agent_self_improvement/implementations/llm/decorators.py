"""Each concern around a model call, as one LlmClient wrapped round another."""

import asyncio
import logging
from contextlib import nullcontext
from dataclasses import dataclass, replace

import stamina
from aiolimiter import AsyncLimiter

from agent_self_improvement.contracts.budget import Usage
from agent_self_improvement.contracts.errors import (
    BudgetExhausted,
    ContextOverflow,
    ModelUnavailable,
    unpriced,
)
from agent_self_improvement.contracts.llm import Delta, Endpoint, LlmClient, LlmReply, LlmRequest, ModelCatalog
from agent_self_improvement.contracts.persistence import Store
from agent_self_improvement.contracts.records import digest
from agent_self_improvement.contracts.text import estimate_tokens

LONGEST_RETRY_AFTER = 120

# Otherwise Python prints a bare log line for each retry, in a program that has set up no logging.
logging.getLogger("stamina").addHandler(logging.NullHandler())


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
        sampling = request.temperature, request.max_output_tokens or endpoint.max_output_tokens
        form = request.output_schema, request.choices
        key = digest(request.cache.name, model, sampling, request.messages, request.tools, form)
        with self.store.read() as uow:
            reply = uow.results.reply(key)
        if reply:
            request.on_text(Delta(reply.message.text))
            return reply
        reply = await self.inner.complete(request)
        with self.store.write() as uow:
            uow.results.add_reply(key, request.cache.case_id, reply)
        return reply


@dataclass(frozen=True)
class ContextGuarded:
    """Some servers drop the overflow silently, so a known limit is checked here."""

    inner: LlmClient
    endpoint: Endpoint

    async def complete(self, request: LlmRequest) -> LlmReply:
        limit = self.endpoint.context_tokens
        if limit and request.estimated_tokens > limit:
            raise ContextOverflow(
                request.model, f"about {request.estimated_tokens:,} tokens, and its context_tokens is {limit:,}"
            )
        return await self.inner.complete(request)


@dataclass(frozen=True)
class Retried:
    """The only retry layer: the SDKs' own are turned off."""

    inner: LlmClient
    attempts: int

    async def complete(self, request: LlmRequest) -> LlmReply:
        async for attempt in stamina.retry_context(
            on=_backoff, attempts=self.attempts, timeout=None, wait_initial=0.4, wait_max=20, wait_jitter=0.3
        ):
            with attempt:
                if attempt.num > 1:
                    request.on_text(Delta("", restart=True))
                reply = await self.inner.complete(request)
        return reply


def _backoff(error: BaseException) -> bool | float:
    if not isinstance(error, ModelUnavailable):
        return False
    if error.retry_after is None:
        return True
    return error.retry_after <= LONGEST_RETRY_AFTER and max(float(error.retry_after), 0.001)


class RateLimited:
    def __init__(self, inner: LlmClient, endpoint: Endpoint) -> None:
        self._inner = inner
        self._slots = asyncio.Semaphore(endpoint.concurrency)
        # Evenly spaced, since a burst and then the steady rate would overshoot in the first minute.
        self._pace = AsyncLimiter(1, 60 / endpoint.requests_per_minute) if endpoint.requests_per_minute else None

    async def complete(self, request: LlmRequest) -> LlmReply:
        async with self._slots, self._pace or nullcontext():
            return await self._inner.complete(request)


class BudgetGuarded:
    """Reserves the most that a call could cost before making it."""

    def __init__(self, inner: LlmClient, endpoint: Endpoint) -> None:
        self._inner = inner
        self._endpoint = endpoint

    async def complete(self, request: LlmRequest) -> LlmReply:
        budget, worst = request.budget, self._worst_case(request)
        while not budget.covers(worst):
            if not budget.has_reservations:
                flag = "--max-calls (limits.max_calls)" if budget.calls_left < 1 else "--max-usd (limits.max_usd)"
                raise BudgetExhausted(f"The budget ran out after {budget.spent}. Raise {flag}, or run it again.")
            await asyncio.sleep(0.01)  # Calls in flight seldom cost what they reserved.
        budget.reserve(worst)
        try:
            return await self._inner.complete(request)
        finally:
            budget.release(worst)

    def _worst_case(self, request: LlmRequest) -> float:
        worst = self._endpoint.worst_cost(request)
        if worst is None and request.budget.usd_left < float("inf"):
            raise unpriced(request.model)
        return worst or 0.0


@dataclass(frozen=True)
class Metered:
    """The one meter. It sits inside the cache, so that a hit is never billed."""

    inner: LlmClient
    endpoint: Endpoint

    async def complete(self, request: LlmRequest) -> LlmReply:
        streamed: list[str] = []

        def overhear(delta: Delta) -> None:
            streamed.append(delta.text)
            request.on_text(delta)

        try:
            reply = await self.inner.complete(replace(request, on_text=overhear))
        except (ModelUnavailable, asyncio.CancelledError) as error:
            # A stream that broke half way, or that a time-out abandoned, is billed all the same.
            if streamed or isinstance(error, asyncio.CancelledError):
                request.budget.charge(self._usage(request.estimated_tokens, estimate_tokens("".join(streamed))))
            raise
        # Some servers report no usage. An estimate keeps the budget honest.
        usage = self._usage(
            reply.usage.input_tokens or request.estimated_tokens,
            reply.usage.output_tokens if reply.usage.input_tokens else reply.message.estimated_tokens,
            reply.cache_read_tokens,
            reply.cache_write_tokens,
        )
        request.budget.charge(usage)
        return reply.model_copy(update={"usage": usage})

    def _usage(self, input_tokens: int, output_tokens: int, cache_read: int = 0, cache_write: int = 0) -> Usage:
        price = self.endpoint.price
        usd = price(input_tokens, output_tokens, cache_read, cache_write) if price else None
        return Usage(calls=1, input_tokens=input_tokens, output_tokens=output_tokens, usd=usd)
