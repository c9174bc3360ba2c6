"""Adding, listing, editing and removing cases."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from agent_self_improvement.cases import split, suspect_labels
from agent_self_improvement.cases.sources import CaseSources
from agent_self_improvement.contracts.cases import Case, CaseContent, Placement, Split, SuspectLabel
from agent_self_improvement.contracts.commands import COMMAND_SCORER
from agent_self_improvement.contracts.context import ContextSelector
from agent_self_improvement.contracts.errors import InputError, NotFound
from agent_self_improvement.contracts.evaluation import CaseSource, ReadOptions
from agent_self_improvement.contracts.ids import CaseId
from agent_self_improvement.contracts.persistence import Store, UnitOfWork
from agent_self_improvement.contracts.personal import without_keys
from agent_self_improvement.contracts.prompts import PromptValidator
from agent_self_improvement.contracts.records import Record, reworded
from agent_self_improvement.contracts.settings import Settings
from agent_self_improvement.contracts.text import shorten
from agent_self_improvement.versions import prompt_files
from agent_self_improvement.versions.blueprints import Blueprints

CASES_AT_ONCE = 2000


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
    columns: dict[str, str] = {}
    sample: tuple[dict[str, str], ...] = ()
    """The first inputs and answers, as they were read."""
    notes: tuple[str, ...] = ()
    suggested_scorer: str | None = None


class Withdrawal(Record):
    """What the active version lost when a case was edited or removed."""

    case: Case
    was_example: bool
    rules: tuple[str, ...]


@dataclass(frozen=True)
class Cases:
    _store: Store
    _settings: Settings
    _sources: CaseSources
    _blueprints: Blueprints
    _selector: ContextSelector
    _validator: PromptValidator
    _on_export: Callable[[Path], None]
    """Called with each file that is written, so that erasure can find it later."""
    _forget_answers_of: Callable[[Case, UnitOfWork], object]

    def add(
        self,
        source: CaseSource,
        *,
        input: str | None = None,
        expected: str | None = None,
        encoding: str | None = None,
        sheet: str | None = None,
    ) -> Imported:
        """Stores cases, and assigns each to the learn or the held-out split. If any is bad, none is stored.

        Args:
            source: A file's path, or rows such as those of a JSON Lines file.
            input: The column of inputs, if the headers do not make it clear.
            expected: The column of expected answers, if the headers do not make it clear.
            encoding: The file's encoding, if it is not UTF-8.
            sheet: The sheet to read, in a workbook with several.

        Returns:
            How many cases were added to each split, with any duplicates and conflicts.

        Example:
            ```python
            agent.cases.add([{"input": "My card never arrived", "expected": "card_arrival"}])
            ```
        """
        scorer = self._settings.scorer
        options = ReadOptions(input=input, expected=expected, encoding=encoding, sheet=sheet, scorer=scorer)
        read = self._sources.read(source, options)
        self._sources.remember(source)  # The agent may become a command later.
        with self._store.write() as uow:
            fresh = _absorb_duplicates(read.cases, uow)
            if fresh:
                split.make_room(uow, self._settings.evidence, imported=len(fresh))
            places = split.place(list(fresh.values()), uow.cases, self._settings.evidence)
            conflicts = _store_all(fresh, places, uow)
            if fresh:
                split.note_change(uow, "cases.added", str(len(fresh)))
            learn = sum(place.split == "learn" for place in places)
            if split.renew_if_due(uow, self._settings.evidence):
                learn += sum(place.split == "heldout" for place in places)
        return Imported(
            added=len(fresh),
            duplicates=len(read.cases) - len(fresh),
            learn=learn,
            heldout=len(fresh) - learn,
            groups=len({place.group for place in places}),
            unanswered=0
            if self._settings.scorer.startswith(COMMAND_SCORER)
            else sum(not it.wanted for it in fresh.values()),
            conflicts=conflicts,
            columns=read.columns,
            sample=tuple(
                {"input": shorten(case.asked, 70), "expected": shorten(case.wanted, 50)} for case in read.cases[:3]
            ),
            notes=read.notes,
            suggested_scorer=self._sources.reader.suggest_scorer(read.cases, self._settings.scorer),
        )

    def list(self, split: Split | None = None) -> Sequence[Case]:
        """Lists the cases. Those kept back for a later test set count as held out.

        Args:
            split: Only this split: "learn" or "heldout".
        """
        with self._store.read() as uow:
            learn = [] if split == "heldout" else uow.cases.in_split("learn")
            hidden = [] if split == "learn" else uow.cases.in_split("heldout") + uow.cases.in_split("waiting")
        return [*learn, *(case.model_copy(update={"split": "heldout"}) for case in hidden)]

    def export(self, file: str | Path, split: Split | None = None, *, with_users: bool = False) -> int:
        """Writes the cases to a file that `add` can read.

        Args:
            file: The file to write. Its suffix chooses the format.
            split: Only this split: "learn" or "heldout".
            with_users: Include what came from end users.

        Returns:
            The number of cases written.
        """
        # An open case's liked answer would pass for the right one.
        answered = [case for case in self.list(split) if not case.is_open]
        cases = [case for case in answered if with_users or not case.is_an_end_users]
        if not cases:
            fix = "Give `with_users=True` for end users' cases" if answered else "Add some with `asi cases add FILE`"
            raise InputError(f"There are no cases to export. {fix}.", code="no_cases")
        for case in cases:
            if kinds := self._validator.secrets_in(case.model_dump_json()):
                raise InputError(
                    f"{case.id} holds a secret ({', '.join(kinds)}). Use `asi cases remove` on it first.", code="secret"
                )
        with self._store.read() as uow:
            cleaned = (reworded(case, without_keys, CaseContent.model_fields) for case in cases)
            whole = [case.with_each_image(lambda image: image.loaded(uow.images.get)) for case in cleaned]
        self._sources.reader.write(whole, Path(file))
        self._sources.remember(file)
        if with_users:
            self._on_export(Path(file))
        return len(cases)

    def doubted(self) -> Sequence[SuspectLabel]:
        """Lists the learn cases whose labels look wrong. Editing one that came from a run confirms it."""
        learn = self.list("learn")
        return [*suspect_labels.among(learn, self._selector), *suspect_labels.suspects(learn, self._selector)]

    def find(self, case_ids: Sequence[str]) -> Mapping[CaseId, Case]:
        """Returns the cases with these ids that are still stored."""
        with self._store.read() as uow:
            return uow.cases.by_ids(case_ids)

    def edit(self, case_id: str, *, expected: str) -> Withdrawal:
        """Corrects a case, which keeps its id and split. What was learned from it is withdrawn in every version.

        Args:
            case_id: The case's id.
            expected: The right answer.
        """
        if not expected.strip():
            raise InputError("The expected answer is empty. Give one, or use `asi cases remove`.")
        return self._change(case_id, expected)

    def remove(self, case_id: str) -> Withdrawal:
        """Removes a case, and withdraws what was learned from it. If added again, it returns to the same split."""
        return self._change(case_id, None)

    def _change(self, case_id: str, expected: str | None) -> Withdrawal:
        with self._store.write() as uow:
            before = self._blueprints.active_in(uow)
            case = next(iter(uow.cases.by_ids([case_id]).values()), None)
            if case is None:
                raise NotFound(f"There is no case {case_id!r}. `asi cases list` shows their ids.")
            original = case
            if expected is None:
                uow.cases.remove(case.id)
            else:
                if case.label and not case.label.is_confirmed:
                    label = case.label.model_copy(update={"is_confirmed": True, "reception": None})  # Open no more.
                    case = case.model_copy(update={"label": label})
                    uow.cases.replace(case)
                    split.note_change(uow, "case.confirmed", case.id)
                revised = case.model_copy(update=dict(self._sources.reader.revise(case, expected)))
                if revised == case:
                    return Withdrawal(case=case, was_example=False, rules=())
                uow.cases.replace(case := revised)
            uow.results.forget(case.id)
            if not original.is_open:
                self._forget_answers_of(original, uow)
            split.note_change(uow, "case.removed" if expected is None else "case.edited", case.id)
            prompt_files.sync_after(uow)
        rules = tuple(name for name in self._blueprints.active().withdrawn if name not in before.withdrawn)
        return Withdrawal(case=case, was_example=any(shown.id == case.id for shown in before.examples), rules=rules)


def _absorb_duplicates(contents: Sequence[CaseContent], uow: UnitOfWork) -> dict[CaseId, CaseContent]:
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


def _store_all(
    fresh: Mapping[CaseId, CaseContent], places: Sequence[Placement], uow: UnitOfWork
) -> tuple[tuple[CaseId, ...], ...]:
    """Stores the cases in batches to limit memory use, and returns the ids of those that conflict."""
    sizes = Counter(place.group for place in places)
    shared = {case.group for case in uow.cases.in_groups(sizes)} | {group for group, size in sizes.items() if size > 1}
    cases = (
        Case(**vars(content), id=case_id, group=place.group, split=place.split)
        for (case_id, content), place in zip(fresh.items(), places, strict=True)
    )
    while batch := list(islice(cases, CASES_AT_ONCE)):
        uow.cases.add(batch)
    return _conflicts(uow.cases.in_groups(shared))


def _marks(first: CaseContent, second: CaseContent) -> dict[str, object]:
    return {"tags": tuple(sorted({*first.tags, *second.tags})), "golden": first.golden or second.golden}


def _conflicts(cases: Iterable[Case]) -> tuple[tuple[CaseId, ...], ...]:
    askers = defaultdict(list)
    for case in cases:
        askers[case.question].append(case)
    disputed = (same for same in askers.values() if len({case.wanted.strip().casefold() for case in same}) > 1)
    return tuple(tuple(case.id for case in same) for same in disputed)
