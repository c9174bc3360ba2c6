"""Holds a run's model call to the limits on spend. The most that it could cost is reserved first."""

import math
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass

from agent_self_improvement.contracts.budget import Budget, Usage
from agent_self_improvement.contracts.errors import BreakerOpen, in_words, unpriced
from agent_self_improvement.contracts.events import CallFailed
from agent_self_improvement.contracts.llm import Endpoint, LlmRequest
from agent_self_improvement.runtime.execution import Attempt, Execution
from agent_self_improvement.runtime.limits.breakers import Breakers, run_limit


async def usd_left(execution: Execution, breakers: Breakers) -> float:
    today = await breakers.usd_left() if execution.is_live else math.inf
    return min(today, execution.allowance.usd_left)


@contextmanager
def spending(attempt: Attempt, breakers: Breakers, endpoint: Endpoint, request: LlmRequest) -> Iterator[Budget]:
    """Yields the budget to charge. An experiment has its job's, and takes nothing from the day's."""
    execution = attempt.execution
    is_live = execution.is_live
    counts_dollars = execution.allowance.usd_left < math.inf or (is_live and breakers.settings.usd_a_day is not None)
    worst = endpoint.worst_cost(request) if counts_dollars else 0.0
    if worst is None:
        raise unpriced(request.model)
    _require(execution, worst)
    if is_live:
        yield _LiveBudget(attempt=attempt, breakers=breakers, model=request.model, worst=worst)
    else:
        # Only the job pays for a failed request. Against the run's own limit, an outage could become a score.
        with execution.allowance.setting_aside(1, worst):
            yield execution.budget


@dataclass(eq=False, kw_only=True)
class _LiveBudget(Budget):
    """Holds each try of a call to the run's limits and the day's, and logs those that were billed and failed."""

    attempt: Attempt
    breakers: Breakers
    model: str
    worst: float

    @asynccontextmanager
    async def reserving(self, usd: float) -> AsyncIterator[None]:
        execution = self.attempt.execution
        _require(execution, self.worst)
        self.parent = metered = Budget()
        with execution.allowance.setting_aside(1, self.worst):
            try:
                async with self.breakers.spending(self.worst, metered):
                    yield
            except BaseException as error:
                if metered.spent.calls:
                    self._count_failed(metered.spent, in_words(error) if isinstance(error, Exception) else "Abandoned.")
                raise

    def _count_failed(self, usage: Usage, error: str) -> None:
        self.attempt.execution.allowance.charge(usage)
        summary = error.partition("\n")[0]
        self.attempt.event_log.record(CallFailed(step=self.attempt.path, usage=usage, model=self.model, error=summary))


def _require(execution: Execution, worst: float) -> None:
    if execution.allowance.covers(worst):
        return
    root = execution.lineage[0].allowance
    if root.covers(worst):
        raise BreakerOpen("child_budget", f"The child's budget ran out after {execution.allowance.spent}.")
    name = "calls_a_run" if root.calls_left < 1 else "usd_a_run"
    raise run_limit(name, f"The run's budget does not cover another call after {root.spent}.")
