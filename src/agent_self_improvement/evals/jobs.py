"""A job's options: its budget, its cache and where it reports progress."""

import math
import secrets
from dataclasses import dataclass, field

from agent_self_improvement.contracts.budget import Budget
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.contracts.jobs import Job, Progress
from agent_self_improvement.contracts.settings import Limits


@dataclass(frozen=True)
class JobOptions:
    max_calls: int | None = None
    max_usd: float | None = None
    review: bool = False
    use_cache: bool = True
    progress: Progress | None = None
    resume: bool = False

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


@dataclass
class CollectedNotes(Progress):
    """Keeps a job's notes, for a caller that returns them with its result."""

    texts: list[str] = field(default_factory=list)

    def note(self, text: str, **fields: object) -> None:
        self.texts.append(text)
