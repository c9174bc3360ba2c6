"""Gives each new input its side, before anyone knows how the agent does on it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from agent_self_improvement.contracts.cases import Case, CaseContent, Placement, Split
from agent_self_improvement.contracts.improvement import OPERATOR
from agent_self_improvement.contracts.persistence import CaseRepository, UnitOfWork
from agent_self_improvement.contracts.records import digest
from agent_self_improvement.contracts.settings import EvidenceSettings
from agent_self_improvement.core import audit


def keys_of(case: CaseContent) -> list[str]:
    """Cases that share any key fall on the same side."""
    keys = [digest("opening", case.opening)[:24]]
    if case.conversation is not None:
        keys.append(digest("conversation", case.conversation)[:24])
    return keys


def heldout_cases_like(text: str, repository: CaseRepository) -> list[Case]:
    """The held-out cases that open with this input, however it is spelled."""
    placements = repository.placements(keys_of(CaseContent(input=text))).values()
    return repository.in_groups([placement.group for placement in placements if placement.split == "heldout"])


def move_to_learn(case: CaseContent, uow: UnitOfWork) -> None:
    """For an input that the agent has been taught from. It can never again be proof."""
    keys = keys_of(case)
    known = uow.cases.placements(keys)
    learn = Placement(group=min((placement.group for placement in known.values()), default=keys[0]), split="learn")
    uow.cases.place({key: learn for key in keys if key not in known})
    if moved := {placement.group for placement in known.values() if placement != learn}:
        uow.cases.merge_groups(moved, learn)
        uow.state.update(case_revision=uow.state.get().case_revision + 1)
        audit.record(uow, OPERATOR, "case.moved", learn.group)


def place(cases: Sequence[CaseContent], repository: CaseRepository, settings: EvidenceSettings) -> list[Placement]:
    keys = [keys_of(case) for case in cases]
    known = repository.placements({key for case_keys in keys for key in case_keys})
    placed: dict[str, Placement] = {}
    fresh = []
    for group in _linked(keys + _already_grouped(known)):
        if earlier := {known[key] for key in group if key in known}:
            placed |= dict.fromkeys(group, _join(earlier, repository))
        else:
            fresh.append(group)

    counts = repository.group_counts()
    target = min(round(settings.heldout_share * (sum(counts.values()) + len(fresh))), settings.heldout_max)
    # Keys are hashes, so this order owes nothing to the file's, which may be sorted by label.
    for position, group in enumerate(sorted(fresh, key=min)):
        split: Split = "heldout" if position < target - counts["heldout"] else "learn"
        placed |= dict.fromkeys(group, Placement(group=min(group), split=split))
    repository.place({key: placement for key, placement in placed.items() if key not in known})
    return [placed[case_keys[0]] for case_keys in keys]


def _already_grouped(known: Mapping[str, Placement]) -> list[list[str]]:
    groups = defaultdict(list)
    for key, placement in known.items():
        groups[placement.group].append(key)
    return list(groups.values())


def _join(placements: set[Placement], repository: CaseRepository) -> Placement:
    """A new case can link groups from both sides. They become `learn`: what was seen cannot be unseen."""
    joined = min(placements, key=lambda placement: (placement.split != "learn", placement.group))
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
