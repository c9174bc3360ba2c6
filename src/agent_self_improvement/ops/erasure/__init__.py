"""Erases one end user's text, and what was derived from it, from the store, its copies and exported files."""

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from agent_self_improvement.contracts.components.persistence import Store, UnitOfWork
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.contracts.evaluation import CaseReader
from agent_self_improvement.contracts.runs import SESSION_OWNER
from agent_self_improvement.ops.erasure.files import FileEraser, edit
from agent_self_improvement.ops.erasure.footprint import Footprint, footprint_of
from agent_self_improvement.ops.erasure.records import Erased, erase_records
from agent_self_improvement.ops.exports import archive
from agent_self_improvement.ops.exports.outputs import Output, Outputs
from agent_self_improvement.proposals.job_leases import Leases
from agent_self_improvement.text.formatting import well_formed
from agent_self_improvement.versions.prompt_files import PromptFiles, sync_after

__all__ = ["Erased", "Erasure"]


@dataclass(frozen=True)
class Erasure:
    _store: Store
    _leases: Leases
    _files: PromptFiles
    _rubric: Path
    _outputs: Outputs
    _reader: CaseReader
    _open_file: Callable[[Path], Store]
    """Opens a SQLite store."""

    def erase(self, user: str) -> Erased:
        """Permanently deletes an end user's data. If it is interrupted, call it again to finish.

        Args:
            user: The end user's name or id.

        Returns:
            How much of each kind of data was erased.
        """
        if not user.strip() or user != well_formed(user):
            raise InputError("The user's name is empty, or is not UTF-8 text. Give a name as `user=`.")
        with self._leases.with_jobs_stopped("an end user was erased") as uow:
            outputs = self._outputs.all()
            rubric = self._rubric.read_bytes().decode(errors="replace") if self._rubric.is_file() else ""
            found, agent_id = footprint_of(uow, user, rubric), uow.state.get().id
            # Files go first. Once the records are gone, nothing could tell what in a file was this user's.
            files = list(self._erase_files(uow, found, outputs))
            erased = erase_records(uow, found)
            sync_after(uow)
        self._store.compact()
        for output in outputs:
            erase = {"store": self._erase_export, "database": self._erase_copy}.get(output.kind)
            files += [output.path] if erase and erase(output.path, user, agent_id) else []
        return erased.model_copy(update={"files": tuple(dict.fromkeys(map(str, files)))})

    def erase_session(self, session: str) -> Erased:
        """Permanently deletes an anonymous session's data. To erase a named user's session, erase the user."""
        if not session.strip():
            raise InputError("The session's name is empty. Give the name that its runs show.")
        return self.erase(SESSION_OWNER + session)

    def _erase_files(self, uow: UnitOfWork, found: Footprint, outputs: list[Output]) -> Iterator[Path]:
        eraser = FileEraser(found)
        with self._files.backstory.automatic_edit(uow):
            yield from edit(self._files.backstory.path, eraser.prompt)
        for path in self._files.paths:
            yield from edit(self._files.folder / path, eraser.prompt, private=False)
        yield from edit(self._rubric, eraser.rubric)
        for output in outputs:
            try:
                yield from eraser.output(output, self._reader)
            except (InputError, ValueError, OSError) as error:
                raise InputError(f"Cannot erase from {output.path}: {error} Delete it, and erase again.") from None

    def _erase_copy(self, path: Path, user: str, agent_id: str) -> bool:
        with closing(self._open_file(path)) as store:
            found = _erase_in(store, user, agent_id, "")
            store.compact()
        return found is not None

    def _erase_export(self, path: Path, user: str, agent_id: str) -> bool:
        """Rewrites a store export without the user, and returns whether it changed."""
        with (
            TemporaryDirectory(prefix=".asi-", dir=path.parent) as scratch,
            closing(self._open_file(Path(scratch, "store.db"))) as store,
        ):
            try:
                with archive.read(path) as (files, rows):
                    store.restore(rows)
            except InputError as error:
                raise InputError(f"Cannot erase from {error} Or delete it, and erase again.") from None
            rubric, backstory = self._rubric.name, self._files.backstory.path.name
            if (found := _erase_in(store, user, agent_id, files.get(rubric, ""))) is None:
                return False
            changes = {rubric: FileEraser(found).rubric, backstory: FileEraser(found).prompt}
            files = {name: kept for name, text in files.items() if (kept := changes.get(name, str)(text))}
            archive.write(path, store.dump(), files)
        return True


def _erase_in(store: Store, user: str, agent_id: str, rubric: str) -> Footprint | None:
    """Erases the user from a store. Returns None if it is another agent's store, or held nothing of theirs."""
    with store.write() as uow:
        if (state := uow.state.find()) is None or state.id != agent_id:
            return None
        erased = erase_records(uow, found := footprint_of(uow, user, rubric))
    return found if any(erased.model_dump().values()) or found.drafted_rubric else None
