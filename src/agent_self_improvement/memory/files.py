"""Attached files. Each is cut into passages, which are recalled like any other memory."""

import textwrap
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from agent_self_improvement._util.files import read_text
from agent_self_improvement.contracts.components.persistence import Store, UnitOfWork
from agent_self_improvement.contracts.errors import InputError, unknown
from agent_self_improvement.contracts.proposals import OPERATOR
from agent_self_improvement.contracts.stored.memory import Entry, Fact
from agent_self_improvement.memory.facts import Revised
from agent_self_improvement.memory.policy import MemoryPolicy
from agent_self_improvement.memory.revisions import revising

PASSAGE_CHARACTERS = 800


@dataclass(frozen=True)
class Files:
    _store: Store
    _policy: MemoryPolicy

    def add(self, path: str | Path, *, encoding: str | None = None) -> Revised:
        """Attaches a text file for the agent to retrieve from, replacing any with the same name.

        Args:
            path: The file to attach.
            encoding: The file's encoding, if it is not UTF-8.
        """
        file = Path(path)
        text = read_text(file, encoding=encoding, advice="Attach plain text, or give `encoding=`.")
        size = min(PASSAGE_CHARACTERS, self._policy.settings.max_characters)
        vetted = []
        for number, passage in enumerate(passages(text, size), 1):
            fields = {"key": f"{file.name}#{number}", "value": passage, "reason": "Attached by the operator."}
            try:
                vetted.append(self._policy.vet(Entry.checked(kind="file", source="operator", **fields)))
            except InputError as error:
                raise error.at(f"{file}, in passage {number}") from None
        if not vetted:
            raise InputError(f"{file} is empty. Attach a file with some text.")
        with self._store.write() as uow, revising(uow, OPERATOR, "attached") as revision:
            for old in _parts(uow, file.name):
                revision.retire(old, "superseded")
            for each in vetted:
                self._policy.write_in(revision, each)
        return Revised.of(revision)

    def list(self) -> Mapping[str, int]:
        """Returns the name of each attached file, with its number of passages."""
        with self._store.read() as uow:
            return Counter(map(_file_of, uow.memory.of_kind("file")))

    def remove(self, name: str) -> Revised:
        """Removes the attached file with this name."""
        with self._store.write() as uow, revising(uow, OPERATOR, "forgotten") as revision:
            for part in _parts(uow, Path(name).name):
                revision.retire(part, "forgotten")
        if not revision.retired:
            raise unknown("file", name, self.list())
        return Revised.of(revision)


def passages(text: str, size: int) -> Iterator[str]:
    """Splits text into passages, between lines where it can.

    A heading starts a new passage, and so does a blank line once the current one is half full.
    """
    passage = ""
    for line in text.splitlines():
        for piece in [line] if len(line) <= size else textwrap.wrap(line, size):
            is_break = (
                len(passage) > size / 2 if not piece.strip() else piece.startswith("#") and len(passage) > size / 8
            )
            if passage.strip() and (is_break or len(passage) + len(piece) > size):
                yield passage.strip()
                passage = ""
            passage = f"{passage}{piece}\n" if passage.strip() else f"{piece}\n"
    if passage.strip():
        yield passage.strip()


def _file_of(part: Fact) -> str:
    return part.key.rpartition("#")[0]


def _parts(uow: UnitOfWork, name: str) -> list[Fact]:
    return [part for part in uow.memory.of_kind("file") if _file_of(part).casefold() == name.casefold()]
