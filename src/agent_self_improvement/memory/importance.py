"""Ranks facts by importance. Ranking by use alone would always prune the newest."""

import math
from collections.abc import Iterable
from datetime import timedelta

from agent_self_improvement.contracts.records import now
from agent_self_improvement.contracts.settings import MemorySettings
from agent_self_improvement.contracts.stored.memory import Fact

HALF_LIFE = timedelta(days=30)
STALE_AFTER = timedelta(days=90)
OPERATOR_BONUS = 2


def of(fact: Fact) -> float:
    support = (
        1 + math.log1p(fact.sessions) + math.log1p(fact.confirmations) + OPERATOR_BONUS * (fact.source == "operator")
    )
    return support * fact.confidence * math.pow(0.5, (now() - fact.used_at) / HALF_LIFE)


def is_stale(fact: Fact) -> bool:
    return now() - fact.used_at > STALE_AFTER


def least_first(facts: Iterable[Fact], settings: MemorySettings) -> list[Fact]:
    """Returns the facts that may be pruned, least important first. New facts and file passages are exempt."""
    newest = now() - timedelta(days=settings.grace_days)
    return sorted((fact for fact in facts if fact.created_at <= newest and fact.kind != "file"), key=of)
