"""Assigns each new input to a split, before anyone knows how the agent does on it."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import get_args

from agent_self_improvement.cases.fairness import biased_among
from agent_self_improvement.contracts.cases import Case, CaseContent, Placement, Split
from agent_self_improvement.contracts.components.persistence import UnitOfWork
from agent_self_improvement.contracts.components.repositories import CaseRepository
from agent_self_improvement.contracts.proposals import OPERATOR
from agent_self_improvement.contracts.records import digest
from agent_self_improvement.contracts.settings import EvidenceSettings
from agent_self_improvement.storage import audit

WAITING_SHARE = 0.2


def keys_of(case: CaseContent) -> list[str]:
    """Returns the case's grouping keys. Cases that share a key are in the same split."""
    keys = [digest("opening", case.opening)[:24]]
    if case.conversation is not None:
        keys.append(digest("conversation", case.conversation)[:24])
    return keys


def heldout_cases_like(text: str, repository: CaseRepository) -> list[Case]:
    """The held-out cases that open with this input, however it is spelled."""
    placements = repository.placements(keys_of(CaseContent(input=text))).values()
    return repository.in_groups([placement.group for placement in placements if placement.split != "learn"])


def move_to_learn(case: CaseContent, uow: UnitOfWork) -> None:
    """Moves an input that the agent has learned from to the learn split. It can never be held out again."""
    keys = keys_of(case)
    known = uow.cases.placements(keys)
    learn = Placement(group=min((placement.group for placement in known.values()), default=keys[0]), split="learn")
    uow.cases.place({key: learn for key in keys if key not in known})
    if moved := {placement.group for placement in known.values() if placement != learn}:
        uow.cases.merge_groups(moved, learn)
        note_change(uow, "case.moved", learn.group)


def make_room(uow: UnitOfWork, settings: EvidenceSettings, *, imported: int = 0) -> None:
    """When the held-out split is full, moves its biased cases to `learn` to make room for unbiased ones.

    Cases from the newest block of runs stay, as the rest of that block may still be labelled. Open cases are
    displaced only by imported ones, one for one.
    """
    lacking = uow.cases.group_counts()["heldout"] + math.ceil(imported * settings.heldout_share) - settings.heldout_max
    if lacking < 0:
        return
    hidden = hidden_cases(uow)
    newest = max((case.label.stretch for case in hidden if case.label), default=0)
    movable = {
        case.id for case in biased_among(hidden, uow) if case.label and (imported or case.label.stretch < newest)
    }
    movable |= {case.id for case in hidden if imported and case.is_open}
    needed = {case.group for case in hidden if case.id not in movable}
    groups = [group for group in dict.fromkeys(case.group for case in hidden) if group not in needed]
    groups = groups[:lacking] if imported else groups
    for group in groups:
        uow.cases.merge_groups([group], Placement(group=group, split="learn"))
    if groups:
        note_change(uow, "cases.released", str(len(groups)), "pipeline")


def renew_if_due(uow: UnitOfWork, settings: EvidenceSettings) -> bool:
    """Once the waiting split is full, makes it the held-out split, and returns whether it did.

    The old held-out cases move to `learn`, and the alpha budget starts again.
    """
    if is_due := uow.cases.group_counts()["waiting"] >= settings.heldout_max:
        uow.cases.move_split("heldout", "learn")
        uow.cases.move_split("waiting", "heldout")
        uow.state.update(generation=(generation := uow.state.get().generation + 1))
        note_change(uow, "heldout.renewed", str(generation), "pipeline")
    return is_due


def retire_generation(uow: UnitOfWork) -> None:
    """Moves all held-out and waiting cases to `learn`. New inputs are then held out until the usual share is met."""
    uow.cases.move_split("heldout", "learn")
    uow.cases.move_split("waiting", "learn")
    uow.state.update(generation=(generation := uow.state.get().generation + 1))
    note_change(uow, "heldout.retired", str(generation))


def note_change(uow: UnitOfWork, action: str, subject: str, actor: str = OPERATOR) -> None:
    uow.state.update(case_revision=uow.state.get().case_revision + 1)
    audit.record(uow, actor, action, subject)


def place(
    cases: Sequence[CaseContent],
    repository: CaseRepository,
    settings: EvidenceSettings,
    *,
    can_hold_out: bool = True,
    originals: Sequence[CaseContent] = (),
) -> list[Placement]:
    """Returns each case's group and split, and stores the placements of new inputs.

    Without `can_hold_out`, new inputs go to `learn`, so that they do not crowd out unbiased cases.

    `originals` are the cases before personal details were removed, which is the wording that their runs have.
    """
    keys = [keys_of(case) for case in cases]
    for own, said in zip(keys, originals, strict=False):
        own += [key for key in keys_of(said) if key not in own]
    known = repository.placements({key for case_keys in keys for key in case_keys})
    placed: dict[str, Placement] = {}
    fresh = []
    for group in _linked(keys + _already_grouped(known)):
        if earlier := {known[key] for key in group if key in known}:
            placed |= dict.fromkeys(group, _join(earlier, repository))
        else:
            fresh.append(group)

    fresh.sort(key=min)  # Keys are hashes, so this order owes nothing to the file's, which may be sorted by label.
    splits = _assign_splits(fresh, repository.group_counts(), settings)
    for group, split in zip(fresh, splits, strict=True):
        chosen: Split = split if can_hold_out else "learn"
        placed |= dict.fromkeys(group, Placement(group=min(group), split=chosen))
    repository.place({key: placement for key, placement in placed.items() if key not in known})
    return [placed[case_keys[0]] for case_keys in keys]


def _assign_splits(groups: Sequence[list[str]], counts: Mapping[Split, int], settings: EvidenceSettings) -> list[Split]:
    """Assigns splits by quota, so that the shares are exact to within one.

    Once the held-out split is full, a fifth of new inputs wait for the next generation. The quota is rounded at random.
    Otherwise inputs that arrive one by one would be split in a fixed pattern, which periodic traffic could line up
    with.
    """
    fresh, before, most = len(groups), sum(counts.values()), settings.heldout_max
    rounding = int(digest(min(map(min, groups), default=""))[:8], 16) / 16**8 if before else 0.5
    target = min(int(settings.heldout_share * (before + fresh) + rounding), most)
    heldout = max(0, min(fresh, target - counts["heldout"]))
    overflow = min(fresh, before + fresh - math.ceil(most / settings.heldout_share))
    waiting = max(0, min(int(overflow * WAITING_SHARE + rounding), fresh - heldout, most - counts["waiting"]))
    quotas: dict[Split, int] = {"heldout": heldout, "waiting": waiting, "learn": fresh - heldout - waiting}
    return [split for split, count in quotas.items() for _ in range(count)]


def _already_grouped(known: Mapping[str, Placement]) -> list[list[str]]:
    groups = defaultdict(list)
    for key, placement in known.items():
        groups[placement.group].append(key)
    return list(groups.values())


def _join(placements: set[Placement], repository: CaseRepository) -> Placement:
    """Merges groups that a new case links. If any is in `learn` they all move there, as the agent has seen it."""
    joined = min(placements, key=lambda placement: (get_args(Split).index(placement.split), placement.group))
    if len(placements) > 1:
        repository.merge_groups([placement.group for placement in placements], joined)
    return joined


def _linked(links: list[list[str]]) -> list[list[str]]:
    """The connected components of keys, where keys in one list are connected."""
    parent: dict[str, str] = {}

    def root(key: str) -> str:
        while (above := parent.setdefault(key, key)) != key:
            parent[key], key = parent[above], above
        return key

    for first, *others in links:
        top = root(first)
        for other in others:
            parent[root(other)] = top
    groups = defaultdict(list)
    for key in list(parent):
        groups[root(key)].append(key)
    return list(groups.values())


def hidden_cases(uow: UnitOfWork) -> list[Case]:
    """The held-out cases, and those that wait to be."""
    return uow.cases.in_split("heldout") + uow.cases.in_split("waiting")


def every_case(uow: UnitOfWork) -> list[Case]:
    return [case for name in get_args(Split) for case in uow.cases.in_split(name)]
