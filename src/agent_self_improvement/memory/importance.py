"""Which facts matter most. Going by use alone would always prune the newest."""

import math
from collections.abc import Iterable
from datetime import timedelta

from agent_self_improvement.contracts.memory import Fact
from agent_self_improvement.contracts.records import now
from agent_self_improvement.contracts.settings import MemorySettings

HALF_LIFE = timedelta(days=30)
STALE_AFTER = timedelta(days=90)
OPERATORS_WORD = 2


def of(fact: Fact) -> float:
    support = (
        1 + math.log1p(fact.sessions) + math.log1p(fact.confirmations) + OPERATORS_WORD * (fact.source == "operator")
    )
    return support * fact.confidence * math.pow(0.5, (now() - fact.used_at) / HALF_LIFE)


def is_stale(fact: Fact) -> bool:
    return now() - fact.used_at > STALE_AFTER


def least_first(facts: Iterable[Fact], settings: MemorySettings) -> list[Fact]:
    """Those that may be pruned: not one in its days of grace, and no part of a file."""
    newest = now() - timedelta(days=settings.grace_days)
    return sorted((fact for fact in facts if fact.created_at <= newest and fact.kind != "file"), key=of)
