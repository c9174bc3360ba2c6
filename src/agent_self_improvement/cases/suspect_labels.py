"""Finds labels that similar cases contradict. Nothing is stored, so a doubt lifts with its cause."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from agent_self_improvement.contracts.cases import Case, SuspectLabel
from agent_self_improvement.contracts.context import ContextSelector
from agent_self_improvement.contracts.text import counted, shorten

VOTERS, NEIGHBOURS = 20, 100
"""The voters are drawn from more neighbours, since one user may have given many of those."""
ODDS = 6
"""A rival answer must outweigh a case's own this many times, or as many times as there are answers if that is less."""
RARE = 2
"""An answer that no more cases than this have cannot be expected to find support."""
PLAIN_VOTES, NOISY_SHARE, FEWEST_DOUBTS = 3, 0.1, 5
"""Labels look noisy once this share of them, and this many, are each contradicted by that many voters."""
MOSTLY = 2 / 3
DAMNING_VOTES = 7
POLLED_IN_A_SEARCH = 2000
"""Each is compared with every other case, and a search must not grow with the square of those."""


@dataclass(frozen=True)
class _Poll:
    """What the cases nearest to one case say that its answer is."""

    case: Case
    agrees: bool
    rivals: Sequence[Case]
    """The voters for an answer that far outweighs its own, if there is one."""


def among(learn: Sequence[Case], selector: ContextSelector) -> list[SuspectLabel]:
    cases = [case for case in learn if _rests_on_its_input(case)]
    polls = _polls(cases, selector, _can_be_doubted)
    floods = _mostly_contradicted(polls)
    if floods:
        polls = _polls([case for case in cases if _user(case) not in floods], selector, _can_be_doubted)
    doubts = [
        SuspectLabel(case=case, reason=floods[user]) for case in cases if (user := _user(case)) and user in floods
    ]
    if _look_noisy(polls):
        doubts += [SuspectLabel(case=poll.case, reason=_reason(poll.rivals)) for poll in polls if poll.rivals]
    return doubts


def suspects(learn: Sequence[Case], selector: ContextSelector, most: int | None = None) -> list[SuspectLabel]:
    """Imported cases that nearly all similar ones contradict. They are the operator's word, so the bar is high."""
    cases = [case for case in learn if _rests_on_its_input(case)]
    imported = sorted(case.id for case in cases if case.label is None and not case.is_always_checked)
    asked = set(imported[:most])
    polls = _polls(cases, selector, lambda case: case.id in asked)
    if sum(poll.agrees for poll in polls) < len(polls) / 2:
        return []
    return [
        SuspectLabel(case=poll.case, reason=_reason(poll.rivals)) for poll in polls if len(poll.rivals) >= DAMNING_VOTES
    ]


def summary(doubts: Sequence[SuspectLabel]) -> str:
    if doubts[0].case.label is None:
        return (
            f"Similar cases contradict {counted(len(doubts), 'imported case')}, so no rule was drawn from "
            "those. To check them, see `agent.cases.doubted()`."
        )
    return (
        f"Set aside {counted(len(doubts), 'label')} from traffic, as similar cases contradict them or their user. "
        "For the reasons, see `agent.cases.doubted()`."
    )


def _polls(cases: Sequence[Case], selector: ContextSelector, is_asked: Callable[[Case], bool]) -> list[_Poll]:
    answers = [case.wanted.strip().casefold() for case in cases]
    sizes = Counter(answers)
    asked = [at for at, case in enumerate(cases) if is_asked(case) and sizes[answers[at]] > RARE]
    if not asked:
        return []
    voices, polls = [(_user(case), None if _user(case) else case.group) for case in cases], []
    for at, near in zip(asked, selector.neighbours([case.input for case in cases], asked, NEIGHBOURS), strict=True):
        heard, weights, voters = {voices[at]}, defaultdict[str, float](float), defaultdict[str, list[Case]](list)
        for other, nearness in near:
            if voices[other] not in heard and len(heard) <= VOTERS:
                heard.add(voices[other])
                weights[answers[other]] += nearness**2
                voters[answers[other]].append(cases[other])
        own = weights[answers[at]]
        best = max((answer for answer in voters if len(voters[answer]) > 1), key=weights.__getitem__, default="")
        is_outweighed = weights[best] > min(ODDS, len(sizes)) * own
        polls.append(_Poll(cases[at], 0 < own >= weights[best], voters[best] if is_outweighed else ()))
    return polls


def _look_noisy(polls: Sequence[_Poll]) -> bool:
    """Clean labels have their exceptions too. And where neighbours seldom agree, their dissent says nothing."""
    plain = sum(len(poll.rivals) >= PLAIN_VOTES for poll in polls)
    return max(FEWEST_DOUBTS, NOISY_SHARE * len(polls)) <= plain < sum(poll.agrees for poll in polls)


def _mostly_contradicted(polls: Iterable[_Poll]) -> dict[str, str]:
    """The end users who lose their say, each with the reason."""
    checked, contradicted = Counter[str](), Counter[str]()
    for poll in polls:
        if user := _user(poll.case):
            checked[user] += 1
            contradicted[user] += bool(poll.rivals)
    return {
        user: f"Similar cases contradict {count:,} of this user's {checked[user]:,} labels."
        for user, count in contradicted.items()
        if count >= FEWEST_DOUBTS and count >= MOSTLY * checked[user]
    }


def _reason(rivals: Sequence[Case]) -> str:
    return f'{len(rivals)} similar cases say "{shorten(rivals[0].wanted, 40)}", such as {rivals[0].id}.'


def _rests_on_its_input(case: Case) -> bool:
    has_answer = case.expected is not None or case.expected_calls is not None
    return has_answer and not (
        case.history or case.recordings or (case.brief and case.brief.since) or case.is_personal or case.is_open
    )


def _can_be_doubted(case: Case) -> bool:
    return case.label is not None and not case.label.is_confirmed and not case.is_always_checked


def _user(case: Case) -> str | None:
    """The end user on whose word alone the label stands."""
    return case.label.user if case.label and case.label.by_user and _can_be_doubted(case) else None
