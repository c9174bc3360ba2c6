"""Adding, listing, editing and removing cases."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from agent_self_improvement.cases import importing, split, suspect_labels
from agent_self_improvement.cases.importing import MOST_NAMED, CaseSummary, Imported
from agent_self_improvement.cases.sources import CaseSources
from agent_self_improvement.cases.split import hidden_cases
from agent_self_improvement.contracts.artifacts import Rule
from agent_self_improvement.contracts.cases import Case, CaseContent, Split, SuspectLabel
from agent_self_improvement.contracts.components.commands import COMMAND_SCORER
from agent_self_improvement.contracts.components.context import ContextSelector
from agent_self_improvement.contracts.components.persistence import Store, UnitOfWork
from agent_self_improvement.contracts.components.prompts import PromptValidator
from agent_self_improvement.contracts.errors import InputError, NotFound
from agent_self_improvement.contracts.evaluation import CaseSource, ReadOptions
from agent_self_improvement.contracts.ids import CaseId
from agent_self_improvement.contracts.records import Record, reworded
from agent_self_improvement.contracts.settings import Settings
from agent_self_improvement.text.formatting import shorten
from agent_self_improvement.text.personal import without_keys
from agent_self_improvement.versions import prompt_files
from agent_self_improvement.versions.blueprints import Blueprints


class _DryRun(Exception):
    """Rolls the transaction back."""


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
        restore: bool = True,
        dry_run: bool = False,
    ) -> Imported:
        """Stores cases, and assigns each to the learn or the held-out split. If any is bad, none is stored.

        Args:
            source: A file's path, or rows such as those of a JSON Lines file.
            input: The column of inputs, if the headers do not make it clear.
            expected: The column of expected answers, if the headers do not make it clear.
            encoding: The file's encoding, if it is not UTF-8.
            sheet: The sheet to read, in a workbook with several.
            restore: Whether a case that you removed earlier is added again.
            dry_run: Store nothing, and say what would be added.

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
        with suppress(_DryRun), self._store.write() as uow:
            fresh = importing.absorb_duplicates(read.cases, uow)
            duplicates, removed = len(read.cases) - len(fresh), importing.removed_earlier(fresh, uow)
            removed_sample = tuple(CaseSummary.of(each, fresh[each]) for each in removed[:MOST_NAMED])
            for case_id in () if restore else removed:
                del fresh[case_id]
            if fresh:
                split.make_room(uow, self._settings.evidence, imported=len(fresh))
            places = split.place(list(fresh.values()), uow.cases, self._settings.evidence)
            conflicts = importing.store_all(fresh, places, uow)
            if fresh:
                split.note_change(uow, "cases.added", str(len(fresh)))
            learn = sum(place.split == "learn" for place in places)
            if split.renew_if_due(uow, self._settings.evidence):
                learn += sum(place.split == "heldout" for place in places)
            if dry_run:
                raise _DryRun
        return Imported(
            added=len(fresh),
            duplicates=duplicates,
            learn=learn,
            heldout=len(fresh) - learn,
            groups=len({place.group for place in places}),
            unanswered=0
            if self._settings.scorer.startswith(COMMAND_SCORER)
            else sum(not it.wanted for it in fresh.values()),
            conflicts=tuple(tuple(case.id for case in same) for same in conflicts),
            conflict_sample=tuple(
                tuple(CaseSummary.of(case.id, case) for case in same[:MOST_NAMED]) for same in conflicts[:MOST_NAMED]
            ),
            removed=len(removed),
            removed_sample=removed_sample,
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
            hidden = [] if split == "learn" else hidden_cases(uow)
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

    def conflicts(self) -> Sequence[Sequence[Case]]:
        """Lists the sets of cases that ask the same and expect different answers."""
        return importing.conflicts_among(case for case in self.list() if not (case.is_open or case.insight))

    def at_stake(self, case_id: str) -> Withdrawal:
        """Says what the active version would lose if a case were edited or removed."""
        with self._store.read() as uow:
            case, active = _find(uow, case_id), self._blueprints.active_in(uow)
            sources = {name: uow.versions.sources(rule.id) for name, rule in active.named(Rule).items()}
        rules = tuple(name for name, refs in sources.items() if case.ref in refs)
        return Withdrawal(case=case, was_example=any(shown.id == case.id for shown in active.examples), rules=rules)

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
            original = case = _find(uow, case_id)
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


def _find(uow: UnitOfWork, case_id: str) -> Case:
    for case in uow.cases.by_ids([case_id]).values():
        return case
    raise NotFound(f"There is no case {case_id!r}. `asi cases list` shows their ids.")
