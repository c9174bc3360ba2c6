"""Weights feedback so that nobody counts twice and no end user outweighs the rest."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from agent_self_improvement.contracts.runs import Feedback, Run, heard_on

SHARE_OF_THE_REST = 0.25


@dataclass(frozen=True)
class Vote:
    user: str | None
    """None is the operator, whose weight is never capped."""
    value: float
    weight: float = 1


def latest_ratings(run: Run, feedback: Sequence[Feedback]) -> list[Feedback]:
    """Returns each person's latest rating, ignoring end users who rated another user's run."""
    return [*{each.user: each for each in heard_on(run, feedback) if each.rating is not None}.values()]


def counted_mark(run: Run, feedback: Sequence[Feedback]) -> Feedback | None:
    """Returns the feedback that gives the run its mark in lists and charts."""
    return next((each for each in reversed(heard_on(run, feedback)) if each.mark is not None), None)


def rating_votes(ratings: Sequence[Feedback], weight: float = 1) -> list[Vote]:
    """Splits one run's weight evenly among those who rated it."""
    return [Vote(each.user, each.rating or 0, weight / len(ratings)) for each in ratings]


def latest_outcome(feedback: Sequence[Feedback]) -> Feedback | None:
    """Returns the latest feedback on whether the task succeeded, ignoring an end user who only repeats themselves."""
    last, said = None, dict[str | None, bool]()
    for each in feedback:
        if each.succeeded is not None and (each.user is None or said.get(each.user) != each.succeeded):
            last, said[each.user] = each, each.succeeded
    return last


def capped(votes: Sequence[Vote]) -> list[Vote]:
    """Caps the busiest end user's weight at the runner-up's, or at a quarter of everyone else's if that is more."""
    totals: dict[str, float] = defaultdict(float)
    for vote in votes:
        if vote.user is not None:
            totals[vote.user] += vote.weight
    if not totals:
        return [*votes]
    busiest = max(totals, key=totals.__getitem__)
    own, rest = totals.pop(busiest), sum(vote.weight for vote in votes if vote.user != busiest)
    most = max([SHARE_OF_THE_REST * rest, *totals.values()])
    scale = most / own if 0 < most < own else 1
    return [replace(vote, weight=vote.weight * scale) if vote.user == busiest else vote for vote in votes]


def mean(votes: Sequence[Vote]) -> float:
    return fmean([vote.value for vote in votes], [vote.weight for vote in votes])
