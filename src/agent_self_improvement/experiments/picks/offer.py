"""Works out what it would cost to prove a change by blind picks, without calling a model."""

import math

from agent_self_improvement.contracts.experiments import Comparison, PickOffer
from agent_self_improvement.experiments import statistics

TYPICAL_DIFFERENCES = [1.0] * 7 + [-1.0] * 2 + [0.0] * 91
TYPICAL_DISPUTES = 0.11
"""Assumed for a change that no case has measured: it fixes 7%, breaks 2%, and on 2% both versions are wrong."""


def pick_offer(seen: Comparison | None, goal: float, available: int) -> PickOffer:
    """`seen` is the evidence so far, and `available` is how many inputs could be held out."""
    needed = statistics.cases_needed(seen.differences, goal) if seen and seen.gain > 0 else None
    is_measured = needed is not None
    inputs = needed or statistics.cases_needed(TYPICAL_DIFFERENCES, goal) or 0
    disputes, calls = (0.0 if is_measured else TYPICAL_DISPUTES), 2.0
    if seen and seen.pairs:
        disputes = max(disputes, max(seen.disputed or 0, seen.fixed + seen.broken) / len(seen.pairs))
        calls = max(calls, (seen.baseline_usage + seen.candidate_usage).calls / len(seen.pairs))
    return PickOffer(
        inputs=inputs,
        available=available,
        calls=math.ceil(inputs * calls),
        picks=math.ceil(inputs * disputes),
        is_measured=is_measured,
    )
