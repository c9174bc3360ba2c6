"""Each concern around a model call, as one LlmClient wrapped round another."""

import asyncio
import logging
import random
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import partial
from itertools import chain, repeat

import stamina

from agent_self_improvement._util.retry import retry_on_store_error
from agent_self_improvement.contracts.budget import Usage
from agent_self_improvement.contracts.components.persistence import Store, UnitOfWork
from agent_self_improvement.contracts.errors import ContextOverflow, ModelUnavailable
from agent_self_improvement.contracts.ids import CaseId
from agent_self_improvement.contracts.llm import (
    BrokenReply,
    Delta,
    Endpoint,
    LlmClient,
    LlmReply,
    LlmRequest,
    ModelBusy,
    ModelCatalog,
)
from agent_self_improvement.contracts.records import digest, now
from agent_self_improvement.contracts.stored.breakers import Gauge
from agent_self_improvement.models.output_room import within_budget

LONGEST_RETRY_AFTER = 120
BUSY_WAITS = (1, 4, 16, 60)
"""Seconds, if a busy provider names no delay. Together they outlast a limit that is counted by the minute."""
CACHE_FORMAT = 2
"""Goes up when replies are read differently, so that those read the old way are not reused."""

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
        try:
            return await self.inner.complete(request)
        except ModelUnavailable as error:
            first = error  # Only now is the retry loop set up, as that is costly and most calls work.
        backoff = partial(_backoff, busy_waits=chain(BUSY_WAITS, repeat(BUSY_WAITS[-1])))
        async for attempt in stamina.retry_context(
            on=backoff, attempts=self.attempts, timeout=None, wait_initial=0.4, wait_max=20, wait_jitter=0.3
        ):
            with attempt:
                if attempt.num == 1:
                    raise first
                request.on_text(Delta("", restart=True))
                reply = await self.inner.complete(request)
        return reply


def _backoff(error: BaseException, busy_waits: Iterator[int]) -> bool | float:
    if not isinstance(error, ModelUnavailable):
        return False
    if error.retry_after is None:
        return next(busy_waits) * random.uniform(1, 1.25) if isinstance(error, ModelBusy) else True
    return error.retry_after <= LONGEST_RETRY_AFTER and max(float(error.retry_after), 0.001)


class RateLimited:
    """Live runs go ahead of experiments, both for a slot and for a turn in the minute."""

    def __init__(self, inner: LlmClient, endpoint: Endpoint, store: Store) -> None:
        self._inner, self._endpoint, self._store = inner, endpoint, store
        self._slots = asyncio.Semaphore(endpoint.concurrency)
        self._experiment_lock = asyncio.Lock()

    async def complete(self, request: LlmRequest) -> LlmReply:
        is_live = request.cache is None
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
        if (request.cache is None) != self.for_live_runs:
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
