"""The files that hold an agent's prompts: those that `files` in asi.toml tracks where they lie, and backstory.md.

Activation writes a tracked file only if the store holds the text that is in it, so no edit is ever lost.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from weakref import WeakSet

from agent_self_improvement._util.files import SMALL_FILE_BYTES, make_folder, read_text, require_inside, write_text
from agent_self_improvement.contracts.artifacts import (
    FILE_PREFIX,
    Blueprint,
    Changes,
    ChangeSet,
    SystemMessage,
)
from agent_self_improvement.contracts.components.persistence import Store, UnitOfWork
from agent_self_improvement.contracts.errors import Conflict, InputError
from agent_self_improvement.contracts.records import digest
from agent_self_improvement.versions.backstory import BackstoryFile, changes_for

_changing_the_prompt: WeakSet[UnitOfWork] = WeakSet()


@dataclass(frozen=True)
class PromptFiles:
    folder: Path
    paths: Sequence[str]
    """The tracked ones."""
    backstory: BackstoryFile
    store: Store

    def texts(self, blueprint: Blueprint) -> dict[str, str | None]:
        """What each file holds under this version. None is a tracked file that the version does not have."""
        own = {self.backstory.path.name: blueprint.backstory_with_rules} if self.backstory.shows(blueprint) else {}
        return {**dict.fromkeys(self.paths), **own, **blueprint.files}

    def edits(self, base: Blueprint) -> ChangeSet:
        """What turns this version into the files as they stand."""
        file = self.backstory.path
        backstory = read_text(file) if self.backstory.shows(base) and file.exists() else None
        return change_to(base, {path: self.read(path) for path in self.paths}, backstory)

    def differing(self, blueprint: Blueprint) -> list[str]:
        """The tracked files that do not hold this version's text."""
        return [path for path in self.paths if not self._holds(path, blueprint.files.get(path))]

    def unproposed(self) -> list[str]:
        """The tracked files whose text no version or proposal has."""
        with self.store.read() as uow:
            return self._unproposed(uow)

    def edited(self) -> list[str]:
        """The same, with backstory.md."""
        return [*self.unproposed(), *([self.backstory.path.name] if self.backstory.has_unproposed_edits else [])]

    def names_in(self, edits: ChangeSet) -> tuple[str, ...]:
        """The files that these edits were read from."""
        names = (
            it.removeprefix(FILE_PREFIX) if it.startswith(FILE_PREFIX) else self.backstory.path.name
            for it in edits.changes
        )
        return tuple(dict.fromkeys(names))

    def read(self, path: str) -> str:
        file = self.locate(path)
        if not file.is_file():
            raise InputError(
                f"There is no file {path} in {self.folder}. Restore it, or correct `files` in asi.toml.",
                code="missing_file",
                path=path,
            )
        try:
            with file.open("rb") as opened:
                return as_prompt(opened.read(SMALL_FILE_BYTES + 1), path)
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}. Check its permissions.") from None

    def locate(self, path: str) -> Path:
        require_inside(path)
        if (file := self.folder / path).resolve() != file:
            raise InputError(
                f"{path} is a link, or is in a linked folder. Track the file itself, which must be in {self.folder}.",
                code="path_outside_folder",
                path=path,
            )
        return file

    def sync(self) -> None:
        """Writes the active version out, once for each activation. It also runs on opening, in case of a crash.

        A file that had to be left alone is not written later, when git may have put another branch there.
        """
        self.backstory.sync()
        with self.store.read() as uow:
            if not self.paths or uow.state.get().files_written == digest(self._active(uow).files):
                return
        with self.store.write() as uow:
            if uow.state.get().files_written != (mark := digest((active := self._active(uow)).files)):
                for path in {*self.differing(active)} - {*self._unproposed(uow)}:
                    with suppress(InputError):  # A read-only checkout must not stop a rollback. The status shows it.
                        self._write(active, {path})
                uow.state.update(files_written=mark)

    def restore(self) -> list[str]:
        """Writes the active version's text to every tracked file that differs, or is missing."""
        with self.store.write() as uow:
            active = self._active(uow)
            edited = [path for path in self._unproposed(uow) if (self.folder / path).exists()]
            if blocked := [path for path in edited if path in active.files]:
                raise Conflict(
                    f"{', '.join(blocked)}: the text there was never proposed, so it would be lost. "
                    "Test it with `agent.propose()`, or discard it with git.",
                    paths=blocked,
                )
            return self._write(active, {*self.differing(active)})

    def _write(self, active: Blueprint, paths: set[str]) -> list[str]:
        written = [path for path in active.files if path in paths]
        for path in written:
            make_folder((file := self.locate(path)).parent)
            write_text(file, active.files[path], private=False)
        return written

    def _active(self, uow: UnitOfWork) -> Blueprint:
        return self.backstory.blueprints.active_in(uow)

    def _unproposed(self, uow: UnitOfWork) -> list[str]:
        if not (differing := self.differing(self._active(uow))):
            return []
        stored = [Blueprint(uow.versions.artifacts(version.id)).files for version in uow.versions.all()]
        stored += [Blueprint(proposal.change.applied_to({})).files for proposal in uow.proposals.all()]
        return [path for path in differing if self._text(path) not in {it[path] for it in stored if path in it}]

    def _holds(self, path: str, text: str | None) -> bool:
        return text is not None and self._text(path) == text

    def _text(self, path: str) -> str | None:
        try:
            return self.read(path)
        except InputError:
            return None  # To delete or garble a file is an edit too.


def change_to(base: Blueprint, files: Mapping[str, str], backstory: str | None) -> ChangeSet:
    """The change that leaves a version just these tracked files, in this order, and this backstory if one is given."""
    changes: Changes = {FILE_PREFIX + path: None for path in base.files}
    changes |= {FILE_PREFIX + path: SystemMessage(text=files[path], position=at) for at, path in enumerate(files)}
    changes |= {} if backstory is None else changes_for(backstory, base)
    return ChangeSet.between(base.artifacts, ChangeSet(changes=changes).applied_to(base.artifacts))


def as_prompt(content: bytes, name: str) -> str:
    """Keeps every byte, line ends and byte order mark included."""
    if len(content) > SMALL_FILE_BYTES:
        raise InputError(f"{name} is over the limit of 1 MB for a prompt. Split it.", code="file_too_large", path=name)
    try:
        if "\0" not in (text := content.decode()):
            return text
    except UnicodeError:
        pass
    raise InputError(
        f"{name} is binary, or is not UTF-8 text, so it cannot be a prompt. Save it as UTF-8, or do not track it.",
        code="binary_file",
        path=name,
    )


def tracked_path(given: str | Path, folder: Path) -> str:
    """A path as `files` holds it: from the agent's folder, with links followed. It may also be given from here."""
    file = next((it for it in (folder / given, Path(given).expanduser()) if it.exists()), folder / given).resolve()
    if not file.is_relative_to(folder):
        raise InputError(
            f"{given} leads outside the agent's folder, {folder}. Make the agent in a folder that holds the file.",
            code="path_outside_folder",
            path=str(given),
        )
    if not file.is_file():
        fault = "is a folder. Name the files in it" if file.is_dir() else "is not there. Check the path"
        raise InputError(f"The file to track, {given}, {fault}.", code="missing_file", path=str(given))
    return file.relative_to(folder).as_posix()


def sync_after(uow: UnitOfWork) -> None:
    """For a transaction that may change the active prompts. Once it commits, `SyncingStore` updates the files."""
    _changing_the_prompt.add(uow)


@dataclass(frozen=True)
class SyncingStore:
    _store: Store
    _files: PromptFiles

    @contextmanager
    def write(self) -> Iterator[UnitOfWork]:
        with self._store.write() as uow:
            yield uow
        if uow in _changing_the_prompt:
            self._files.sync()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._store, name)
