"""Holds a run's model call to the limits on spend. The most that it could cost is reserved first."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from agent_self_improvement.contracts.budget import Budget
from agent_self_improvement.contracts.errors import BreakerOpen, unpriced
from agent_self_improvement.contracts.llm import Endpoint, LlmRequest
from agent_self_improvement.core.breakers import Breakers, run_limit
from agent_self_improvement.core.execution import Execution


@contextmanager
def spending(execution: Execution, breakers: Breakers, endpoint: Endpoint, request: LlmRequest) -> Iterator[Budget]:
    """Yields the budget to charge. An experiment has its job's, and takes nothing from the day's."""
    allowance, is_live = execution.allowance, execution.rehearsal is None
    counts_dollars = allowance.usd_left < math.inf or (is_live and breakers.settings.usd_a_day is not None)
    worst = endpoint.worst_cost(request) if counts_dollars else 0.0
    if worst is None:
        raise unpriced(request.model)
    if not allowance.covers(worst):
        raise _refusal(execution, worst)
    allowance.reserve(worst)
    try:
        with breakers.spending(worst) if is_live else nullcontext(execution.budget) as budget:
            yield budget
    finally:
        allowance.release(worst)


def _refusal(execution: Execution, worst: float) -> BreakerOpen:
    root = execution.lineage[0].allowance
    if root.covers(worst):
        return BreakerOpen("child_budget", f"The child's budget ran out after {execution.allowance.spent}.")
    name = "calls_a_run" if root.calls_left < 1 else "usd_a_run"
    return run_limit(name, f"The run's budget does not cover another call after {root.spent}.")
