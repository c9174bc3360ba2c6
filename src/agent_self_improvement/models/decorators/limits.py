"""Holds a call to the model's context, the rate limit and the budget, and counts what it cost."""

import asyncio
from contextlib import nullcontext
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from agent_self_improvement.contracts.budget import Usage
from agent_self_improvement.contracts.components.persistence import Store, UnitOfWork
from agent_self_improvement.contracts.errors import ContextOverflow, ModelUnavailable
from agent_self_improvement.contracts.llm import (
    BrokenReply,
    Delta,
    Endpoint,
    LlmClient,
    LlmReply,
    LlmRequest,
)
from agent_self_improvement.contracts.records import now
from agent_self_improvement.contracts.stored.breakers import Gauge
from agent_self_improvement.models.decorators.output_room import within_budget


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


class RateLimited:
    """Live runs go ahead of jobs, both for a slot and for a turn in the minute. Most need no slot at all."""

    def __init__(self, inner: LlmClient, endpoint: Endpoint, store: Store) -> None:
        self._inner, self._endpoint, self._store = inner, endpoint, store
        self._slots = asyncio.Semaphore(endpoint.concurrency)
        self._experiment_lock = asyncio.Lock()

    async def complete(self, request: LlmRequest) -> LlmReply:
        is_live = request.is_live
        if is_live and not self._endpoint.limits_live_calls:
            await self._wait_for_a_turn(may_book=True)
            return await self._inner.complete(request)
        async with nullcontext() if is_live else self._experiment_lock:  # So at most one experiment is in any line.
            await self._slots.acquire()
            try:
                await self._wait_for_a_turn(is_live)
            except BaseException:
                self._slots.release()
                raise
        try:
            return await self._inner.complete(request)
        finally:
            self._slots.release()

    async def _wait_for_a_turn(self, may_book: bool) -> None:
        """Turns are evenly spaced, since a burst and then the steady rate would overshoot in the first minute.

        The next free one is in the store, so the limit holds across processes. An experiment books none ahead.
        """
        name, rate = f"pace/{self._endpoint.model}", self._endpoint.requests_per_minute
        if not rate:
            return

        def book(uow: UnitOfWork) -> tuple[datetime, bool]:
            gauge, moment = uow.gauges.get(name), now()
            turn = max(moment, gauge.until) if gauge else moment
            if is_ours := may_book or turn == moment:
                uow.gauges.save(Gauge(name=name, until=turn + timedelta(minutes=1 / rate)))
            return turn, is_ours

        while True:
            turn, is_ours = await asyncio.wrap_future(self._store.start_write(book, [name]))
            await asyncio.sleep((turn - now()).total_seconds())
            if is_ours:
                return


@dataclass(frozen=True)
class BudgetGuarded:
    inner: LlmClient
    endpoint: Endpoint
    for_live_runs: bool
    """Whether it guards the calls of live runs or those of jobs. The others pass through."""

    async def complete(self, request: LlmRequest) -> LlmReply:
        if request.is_live != self.for_live_runs:
            return await self.inner.complete(request)
        if self.for_live_runs:  # A run has fitted its request to its own limits, before it logged it.
            return await self._reserved(request)

        async def usd_left() -> float:
            return request.budget.usd_left

        # Inside the cache, so that a job finds its replies again under another budget.
        return await within_budget(request, self.endpoint, usd_left, self._reserved)

    async def _reserved(self, request: LlmRequest) -> LlmReply:
        async with request.budget.reserving(self.endpoint.worst_cost_within(request)):
            return await self.inner.complete(request)


@dataclass(frozen=True)
class Metered:
    """The one meter. It sits inside the cache, so that a hit is never billed."""

    inner: LlmClient
    endpoint: Endpoint

    async def complete(self, request: LlmRequest) -> LlmReply:
        has_streamed = False

        def overhear(delta: Delta) -> None:
            nonlocal has_streamed
            has_streamed = has_streamed or bool(delta.text)
            request.on_text(delta)

        try:
            reply = await self.inner.complete(replace(request, on_text=overhear))
        except BrokenReply as broken:
            request.budget.charge(self._used(request, broken.reply))
            raise
        except BaseException as error:
            is_abandoned = isinstance(error, asyncio.CancelledError | TimeoutError)
            if has_streamed or is_abandoned or (isinstance(error, ModelUnavailable) and error.may_be_billed):
                # Reasoning is billed and never seen, so only the whole output limit keeps a budget.
                request.budget.charge(self._usage(request.estimated_tokens, request.max_output_tokens or 0))
            raise
        usage = self._used(request, reply)
        request.budget.charge(usage)
        return reply.model_copy(update={"usage": usage})

    def _used(self, request: LlmRequest, reply: LlmReply) -> Usage:
        """Some servers report no usage. An estimate keeps the budget honest."""
        if reply.usage.input_tokens:
            read, written = reply.usage.input_tokens, reply.usage.output_tokens
            return self._usage(read, written, reply.cache_read_tokens, reply.cache_write_tokens)
        limit = request.max_output_tokens if reply.finish == "length" else None
        return self._usage(request.estimated_tokens, limit or reply.message.estimated_tokens)

    def _usage(self, input_tokens: int, output_tokens: int, cache_read: int = 0, cache_write: int = 0) -> Usage:
        price = self.endpoint.price
        usd = price(input_tokens, output_tokens, cache_read, cache_write) if price else None
        return Usage(calls=1, input_tokens=input_tokens, output_tokens=output_tokens, usd=usd)
