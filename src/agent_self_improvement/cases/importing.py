"""Stores a file's cases, and says what that changes."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice

from agent_self_improvement.cases import split
from agent_self_improvement.contracts.cases import Case, CaseContent, Placement
from agent_self_improvement.contracts.components.persistence import UnitOfWork
from agent_self_improvement.contracts.ids import CaseId
from agent_self_improvement.contracts.records import Record
from agent_self_improvement.text.formatting import shorten

CASES_AT_ONCE, MOST_NAMED = 2000, 20


class CaseSummary(Record):
    id: CaseId
    input: str
    expected: str

    @classmethod
    def of(cls, case_id: CaseId, case: CaseContent) -> "CaseSummary":
        return cls(id=case_id, input=shorten(case.asked, 200), expected=shorten(case.wanted, 200))


class Imported(Record):
    added: int
    duplicates: int
    learn: int
    heldout: int
    """How many of the added cases went to each split."""
    groups: int
    """How many distinct inputs they are, which is what counts as evidence."""
    unanswered: int
    conflicts: tuple[tuple[CaseId, ...], ...]
    """Cases that ask the same and expect different answers."""
    conflict_sample: tuple[tuple[CaseSummary, ...], ...] = ()
    removed: int = 0
    """How many of the file's cases had been removed earlier."""
    removed_sample: tuple[CaseSummary, ...] = ()
    columns: dict[str, str] = {}
    sample: tuple[dict[str, str], ...] = ()
    """The first inputs and answers, as they were read."""
    notes: tuple[str, ...] = ()
    suggested_scorer: str | None = None


def removed_earlier(fresh: Mapping[CaseId, CaseContent], uow: UnitOfWork) -> list[CaseId]:
    removed = {entry.subject for entry in uow.audit.after(0, ["case.removed"])}
    return [case_id for case_id in fresh if case_id in removed]


def absorb_duplicates(contents: Sequence[CaseContent], uow: UnitOfWork) -> dict[CaseId, CaseContent]:
    """Returns the new cases. A duplicate only adds its tags and its golden flag to the stored case."""
    unique: dict[str, CaseContent] = {}
    for content in contents:
        first = unique.setdefault(stamp := content.stamp, content)
        unique[stamp] = first if first is content else first.model_copy(update=_marks(first, content))
    # A case's id comes from what it first said, so importing a file again does not undo an edit.
    ids = {stamp: CaseId.of(stamp) for stamp in unique}
    by_stamp, by_id = uow.cases.by_stamps(unique), uow.cases.by_ids(ids.values())
    fresh = {}
    for stamp, content in unique.items():
        stored = by_stamp.get(stamp) or by_id.get(ids[stamp])
        if stored is None:
            fresh[ids[stamp]] = content
        elif (marked := stored.model_copy(update=_marks(stored, content))) != stored:
            uow.cases.replace(marked)
            split.note_change(uow, "case.tagged", stored.id)
    return fresh


def store_all(fresh: Mapping[CaseId, CaseContent], places: Sequence[Placement], uow: UnitOfWork) -> list[list[Case]]:
    """Stores the cases in batches to limit memory use, and returns those that conflict."""
    sizes = Counter(place.group for place in places)
    shared = {case.group for case in uow.cases.in_groups(sizes)} | {group for group, size in sizes.items() if size > 1}
    cases = (
        Case(**vars(content), id=case_id, group=place.group, split=place.split)
        for (case_id, content), place in zip(fresh.items(), places, strict=True)
    )
    while batch := list(islice(cases, CASES_AT_ONCE)):
        uow.cases.add(batch)
    return conflicts_among(uow.cases.in_groups(shared))


def _marks(first: CaseContent, second: CaseContent) -> dict[str, object]:
    return {"tags": tuple(sorted({*first.tags, *second.tags})), "golden": first.golden or second.golden}


def conflicts_among(cases: Iterable[Case]) -> list[list[Case]]:
    askers = defaultdict(list)
    for case in cases:
        askers[case.question].append(case)
    return [same for same in askers.values() if len({case.wanted.strip().casefold() for case in same}) > 1]
