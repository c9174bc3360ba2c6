"""Gives each new input its side, before anyone knows how the agent does on it."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import get_args

from agent_self_improvement.cases.fairness import biased_among
from agent_self_improvement.contracts.cases import Case, CaseContent, Placement, Split
from agent_self_improvement.contracts.improvement import OPERATOR
from agent_self_improvement.contracts.persistence import CaseRepository, UnitOfWork
from agent_self_improvement.contracts.records import digest
from agent_self_improvement.contracts.settings import EvidenceSettings
from agent_self_improvement.storage import audit

WAITING_SHARE = 0.2


def keys_of(case: CaseContent) -> list[str]:
    """Cases that share any key fall on the same side."""
    keys = [digest("opening", case.opening)[:24]]
    if case.conversation is not None:
        keys.append(digest("conversation", case.conversation)[:24])
    return keys


def heldout_cases_like(text: str, repository: CaseRepository) -> list[Case]:
    """The held-out cases that open with this input, however it is spelled."""
    placements = repository.placements(keys_of(CaseContent(input=text))).values()
    return repository.in_groups([placement.group for placement in placements if placement.split != "learn"])


def move_to_learn(case: CaseContent, uow: UnitOfWork) -> None:
    """For an input that the agent has been taught from. It can never again be proof."""
    keys = keys_of(case)
    known = uow.cases.placements(keys)
    learn = Placement(group=min((placement.group for placement in known.values()), default=keys[0]), split="learn")
    uow.cases.place({key: learn for key in keys if key not in known})
    if moved := {placement.group for placement in known.values() if placement != learn}:
        uow.cases.merge_groups(moved, learn)
        note_change(uow, "case.moved", learn.group)


def make_room(uow: UnitOfWork, settings: EvidenceSettings, *, imported: int = 0) -> None:
    """Once a generation is full, cases that cannot be proof move to `learn`, or they would keep out those that can.

    The newest stretch of runs may yet be labelled, and stays. Open cases give way only to a file's, one for one.
    """
    lacking = uow.cases.group_counts()["heldout"] + math.ceil(imported * settings.heldout_share) - settings.heldout_max
    if lacking < 0:
        return
    hidden = uow.cases.on_side("heldout") + uow.cases.on_side("waiting")
    newest = max((case.label.stretch for case in hidden if case.label), default=0)
    idle = {case.id for case in biased_among(hidden, uow) if case.label and (imported or case.label.stretch < newest)}
    idle |= {case.id for case in hidden if imported and case.is_open}
    needed = {case.group for case in hidden if case.id not in idle}
    groups = [group for group in dict.fromkeys(case.group for case in hidden) if group not in needed]
    groups = groups[:lacking] if imported else groups
    for group in groups:
        uow.cases.merge_groups([group], Placement(group=group, split="learn"))
    if groups:
        note_change(uow, "cases.released", str(len(groups)), "pipeline")


def renew_if_due(uow: UnitOfWork, settings: EvidenceSettings) -> bool:
    """Once the next generation is full, the old one is free to learn from, and the error budget starts again."""
    if is_due := uow.cases.group_counts()["waiting"] >= settings.heldout_max:
        uow.cases.move_side("heldout", "learn")
        uow.cases.move_side("waiting", "heldout")
        uow.state.update(generation=(generation := uow.state.get().generation + 1))
        note_change(uow, "heldout.renewed", str(generation), "pipeline")
    return is_due


def retire_generation(uow: UnitOfWork) -> None:
    """Frees every hidden case to learn from. New inputs are held out until they are the usual share again."""
    uow.cases.move_side("heldout", "learn")
    uow.cases.move_side("waiting", "learn")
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
    can_prove: bool = True,
    originals: Sequence[CaseContent] = (),
) -> list[Placement]:
    """A new input that could never be proof goes to `learn`, or it would crowd out those that can.

    `originals` are the cases as they were before personal details were removed. Their runs are known by those words.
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
    sides = _sides(fresh, repository.group_counts(), settings)
    for group, side in zip(fresh, sides, strict=True):
        split: Split = side if can_prove else "learn"
        placed |= dict.fromkeys(group, Placement(group=min(group), split=split))
    repository.place({key: placement for key, placement in placed.items() if key not in known})
    return [placed[case_keys[0]] for case_keys in keys]


def _sides(groups: Sequence[list[str]], counts: Mapping[Split, int], settings: EvidenceSettings) -> list[Split]:
    """A quota, so the shares are exact to within one. Past a full generation, a fifth wait for the next.

    It is rounded at random. Otherwise inputs that come singly would get their sides in a fixed beat, which traffic
    with a beat of its own could match.
    """
    fresh, before, most = len(groups), sum(counts.values()), settings.heldout_max
    rounding = int(digest(min(map(min, groups), default=""))[:8], 16) / 16**8 if before else 0.5
    target = min(int(settings.heldout_share * (before + fresh) + rounding), most)
    heldout = max(0, min(fresh, target - counts["heldout"]))
    overflow = min(fresh, before + fresh - math.ceil(most / settings.heldout_share))
    waiting = max(0, min(int(overflow * WAITING_SHARE + rounding), fresh - heldout, most - counts["waiting"]))
    quotas: dict[Split, int] = {"heldout": heldout, "waiting": waiting, "learn": fresh - heldout - waiting}
    return [side for side, count in quotas.items() for _ in range(count)]


def _already_grouped(known: Mapping[str, Placement]) -> list[list[str]]:
    groups = defaultdict(list)
    for key, placement in known.items():
        groups[placement.group].append(key)
    return list(groups.values())


def _join(placements: set[Placement], repository: CaseRepository) -> Placement:
    """A new case can link groups from both sides. They become `learn`: what was seen cannot be unseen."""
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
