"""Tries a call again when the model is unavailable or busy."""

import logging
import random
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain, repeat

import stamina

from agent_self_improvement.contracts.errors import ModelUnavailable
from agent_self_improvement.contracts.llm import (
    Delta,
    LlmClient,
    LlmReply,
    LlmRequest,
    ModelBusy,
)

LONGEST_RETRY_AFTER = 120
BUSY_WAITS = (1, 4, 16, 60)
"""Seconds, if a busy provider names no delay. Together they outlast a limit that is counted by the minute."""

# Otherwise Python prints a bare log line for each retry, in a program that has set up no logging.
logging.getLogger("stamina").addHandler(logging.NullHandler())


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
