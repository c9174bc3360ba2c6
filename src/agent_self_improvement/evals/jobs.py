"""Starts a job: sets its limits, says what will really run, and fails before spending if it cannot finish."""

import math
import secrets
from dataclasses import dataclass

from agent_self_improvement.contracts.artifacts import Blueprint
from agent_self_improvement.contracts.budget import Budget
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.contracts.jobs import Job, Progress
from agent_self_improvement.contracts.settings import Limits
from agent_self_improvement.runtime.tool_loop import ToolLoop


@dataclass(frozen=True)
class JobOptions:
    max_calls: int | None = None
    max_usd: float | None = None
    review: bool = False
    use_cache: bool = True
    progress: Progress | None = None

    def job(self, limits: Limits | None = None) -> Job:
        """`limits` fills in those that were not given."""
        calls = limits.max_calls if limits and self.max_calls is None else self.max_calls
        usd = limits.max_usd if limits and self.max_usd is None else self.max_usd
        if any(limit is not None and not limit >= 0 for limit in (calls, usd)):
            raise InputError("A budget cannot be negative. Give `max_calls=` and `max_usd=` as 0 or more.")
        return Job(
            budget=Budget(math.inf if calls is None else calls, math.inf if usd is None else usd),
            progress=self.progress or Progress(),
            cache_scope="" if self.use_cache else secrets.token_hex(8),
            review=self.review,
        )


def announce_tools(loop: ToolLoop, blueprint: Blueprint, job: Job) -> None:
    if loop.entry:
        job.announce(
            f"{loop.settings.entry} will really run, for each case. Of its side effects, only those marked with "
            "@tool or guarded by in_experiment() are held back."
        )
    if notice := loop.toolbox.notice(blueprint):
        job.announce(notice)


def connect_models(loop: ToolLoop, blueprint: Blueprint, *others: str | None) -> None:
    """A missing key or model shows now, not after half the budget. Any download happens now too."""
    judge = loop.settings.judge_model if loop.settings.scorer == "judge" else None
    own = None if loop.entry else loop.endpoint(blueprint).model
    for model in dict.fromkeys(filter(None, (own, blueprint.settings.first_model, judge, *others))):
        loop.catalog.connect(model)
