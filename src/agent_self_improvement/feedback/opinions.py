"""What people said of runs, reduced so that nobody counts twice and no end user drowns out the rest."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from agent_self_improvement.contracts.runs import Feedback, Run

SHARE_OF_THE_REST = 0.25


@dataclass(frozen=True)
class Vote:
    user: str | None
    """None is never capped."""
    value: float
    weight: float = 1


def standing_ratings(run: Run, feedback: Sequence[Feedback]) -> list[Feedback]:
    """Each person's last, unless the run was another user's."""
    heard = (each for each in feedback if None in (each.user, run.user) or each.user == run.user)
    return [*{each.user: each for each in heard if each.rating is not None}.values()]


def rating_votes(ratings: Sequence[Feedback], weight: float = 1) -> list[Vote]:
    """Those who rated one run share its weight."""
    return [Vote(each.user, each.rating or 0, weight / len(ratings)) for each in ratings]


def last_word(feedback: Sequence[Feedback]) -> Feedback | None:
    """On whether the task succeeded. An end user who says the same again does not get the last word back."""
    last, said = None, dict[str | None, bool]()
    for each in feedback:
        if each.succeeded is not None and (each.user is None or said.get(each.user) != each.succeeded):
            last, said[each.user] = each, each.succeeded
    return last


def capped(votes: Sequence[Vote]) -> list[Vote]:
    """The busiest end user weighs no more than the next, or than a quarter of all the rest if that is more."""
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
