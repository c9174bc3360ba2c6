"""Finds labels that similar cases contradict. Nothing is stored, so a label is cleared once the conflict is gone."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from agent_self_improvement.contracts.cases import Case, SuspectLabel
from agent_self_improvement.contracts.components.context import ContextSelector
from agent_self_improvement.text.formatting import counted, shorten

VOTERS, NEIGHBOURS = 20, 100
"""More neighbours are fetched than vote, since each user has one vote and may own many of them."""
ODDS = 6
"""Another answer must outweigh a case's own by this factor, or by the number of distinct answers if that is less."""
RARE = 2
"""Answers with at most this many cases are not checked, as they have too few neighbours to support them."""
CLEAR_VOTES, NOISY_SHARE, MIN_SUSPECTS = 3, 0.1, 5
"""Labels count as noisy once at least MIN_SUSPECTS, and NOISY_SHARE of all, each have CLEAR_VOTES against them."""
UNRELIABLE_SHARE = 2 / 3
VOTES_AGAINST_IMPORTED = 7
POLLED_IN_A_SEARCH = 2000
"""Limits the cases that a search checks. Each is compared with all others, so the cost would be quadratic."""


@dataclass(frozen=True)
class _Poll:
    """The nearest-neighbour vote on one case's answer."""

    case: Case
    agrees: bool
    rivals: Sequence[Case]
    """The voters for an answer that far outweighs its own, if there is one."""


def among(learn: Sequence[Case], selector: ContextSelector) -> list[SuspectLabel]:
    cases = [case for case in learn if _depends_only_on_input(case)]
    polls = _polls(cases, selector, _is_unconfirmed)
    unreliable = _mostly_contradicted(polls)
    if unreliable:
        polls = _polls([case for case in cases if _user(case) not in unreliable], selector, _is_unconfirmed)
    found = [
        SuspectLabel(case=case, reason=unreliable[user])
        for case in cases
        if (user := _user(case)) and user in unreliable
    ]
    if _look_noisy(polls):
        found += [SuspectLabel(case=poll.case, reason=_reason(poll.rivals)) for poll in polls if poll.rivals]
    return found


def suspects(learn: Sequence[Case], selector: ContextSelector, most: int | None = None) -> list[SuspectLabel]:
    """Returns the imported cases that nearly all similar ones contradict.

    The bar is high, as the operator gave them.
    """
    cases = [case for case in learn if _depends_only_on_input(case)]
    imported = sorted(case.id for case in cases if case.label is None and not case.is_always_checked)
    asked = set(imported[:most])
    polls = _polls(cases, selector, lambda case: case.id in asked)
    if sum(poll.agrees for poll in polls) < len(polls) / 2:
        return []
    return [
        SuspectLabel(case=poll.case, reason=_reason(poll.rivals))
        for poll in polls
        if len(poll.rivals) >= VOTES_AGAINST_IMPORTED
    ]


def summary(found: Sequence[SuspectLabel]) -> str:
    if found[0].case.label is None:
        return (
            f"Similar cases contradict {counted(len(found), 'imported case')}, so no rule was drawn from "
            "those. To check them, see `agent.cases.doubted()`."
        )
    return (
        f"Set aside {counted(len(found), 'label')} from traffic, as similar cases contradict them or their user. "
        "For the reasons, see `agent.cases.doubted()`."
    )


def _polls(cases: Sequence[Case], selector: ContextSelector, is_asked: Callable[[Case], bool]) -> list[_Poll]:
    answers = [case.wanted.strip().casefold() for case in cases]
    sizes = Counter(answers)
    asked = [at for at, case in enumerate(cases) if is_asked(case) and sizes[answers[at]] > RARE]
    if not asked:
        return []
    sources, polls = [(_user(case), None if _user(case) else case.group) for case in cases], []
    for at, near in zip(asked, selector.neighbours([case.input for case in cases], asked, NEIGHBOURS), strict=True):
        voted, weights, voters = {sources[at]}, defaultdict[str, float](float), defaultdict[str, list[Case]](list)
        for other, similarity in near:
            if sources[other] not in voted and len(voted) <= VOTERS:
                voted.add(sources[other])
                weights[answers[other]] += similarity**2
                voters[answers[other]].append(cases[other])
        own = weights[answers[at]]
        best = max((answer for answer in voters if len(voters[answer]) > 1), key=weights.__getitem__, default="")
        is_outweighed = weights[best] > min(ODDS, len(sizes)) * own
        polls.append(_Poll(cases[at], 0 < own >= weights[best], voters[best] if is_outweighed else ()))
    return polls


def _look_noisy(polls: Sequence[_Poll]) -> bool:
    """Whether there are more conflicts than clean labels would have, on data where neighbours mostly agree."""
    plain = sum(len(poll.rivals) >= CLEAR_VOTES for poll in polls)
    return max(MIN_SUSPECTS, NOISY_SHARE * len(polls)) <= plain < sum(poll.agrees for poll in polls)


def _mostly_contradicted(polls: Iterable[_Poll]) -> dict[str, str]:
    """Returns the end users whose labels are mostly contradicted, each with the reason to show."""
    checked, contradicted = Counter[str](), Counter[str]()
    for poll in polls:
        if user := _user(poll.case):
            checked[user] += 1
            contradicted[user] += bool(poll.rivals)
    return {
        user: f"Similar cases contradict {count:,} of this user's {checked[user]:,} labels."
        for user, count in contradicted.items()
        if count >= MIN_SUSPECTS and count >= UNRELIABLE_SHARE * checked[user]
    }


def _reason(rivals: Sequence[Case]) -> str:
    return f'{len(rivals)} similar cases say "{shorten(rivals[0].wanted, 40)}", such as {rivals[0].id}.'


def _depends_only_on_input(case: Case) -> bool:
    has_answer = (case.expected is not None or case.expected_calls is not None) and not case.is_conversation
    return has_answer and not (
        case.images
        or case.history
        or case.recordings
        or (case.brief and case.brief.since)
        or case.is_personal
        or case.is_open
    )


def _is_unconfirmed(case: Case) -> bool:
    return case.label is not None and not case.label.is_confirmed and not case.is_always_checked


def _user(case: Case) -> str | None:
    """Returns the end user who gave the label, unless the operator has confirmed it or it is always checked."""
    return case.label.user if case.label and case.label.by_user and _is_unconfirmed(case) else None
