"""The agent's folder as it was when a job began, so that every case and both versions see the same code."""

import hashlib
import os
import stat
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

from agent_self_improvement._util.git import Git
from agent_self_improvement.contracts.errors import InputError

COPY_PREFIX = "asi-copy-"
LEFT_OUT = {".git", ".asi", "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".DS_Store"}
DEPENDENCIES = {"node_modules", ".venv"}
MOST_FILES = 200_000
MOST_IGNORED_FILES, MOST_IGNORED_BYTES = 1000, 10_000_000
"""An ignored folder is copied up to this size, so that a command can write its output there. More is linked."""
BYTES_IN_MEMORY, LARGE_FILE_BYTES = 250_000_000, 1_000_000


@dataclass(frozen=True, slots=True)
class File:
    content: bytes | Path
    """A large file is read from its place when it is copied."""
    mode: int
    modified_ns: int


@dataclass(frozen=True, slots=True)
class Link:
    target: str


class Folder:
    pass


Entry = File | Link | Folder


class Snapshot:
    def __init__(self, folder: Path, left_out: Collection[str] = (), unhashed: Collection[str] = ()) -> None:
        """The `unhashed` files are copied, but an edit to one does not change the fingerprint."""
        self._folder, self._left_out, self._unhashed = folder, left_out, unhashed
        self._ignored, self._room, self._hash = Git(folder).ignored(), BYTES_IN_MEMORY, hashlib.sha256()
        self.entries: dict[str, Entry] = {}
        """By path. A folder comes before what is in it."""
        self._add_folder(str(folder), "")
        self.fingerprint = self._hash.hexdigest()

    def _add_folder(self, place: str, prefix: str) -> None:
        for found in sorted(os.scandir(place), key=lambda found: found.name):
            path = prefix + found.name
            if found.name in LEFT_OUT or path in self._left_out or found.name.startswith(COPY_PREFIX):
                continue
            try:
                self._add(found, path)
            except FileNotFoundError:
                self.entries.pop(path, None)  # It was deleted just now.
            except PermissionError:
                self.entries[path] = Link(found.path)  # It is just as unreadable from the copy.
            if len(self.entries) > MOST_FILES:
                raise InputError(
                    f"{self._folder} has over {MOST_FILES:,} files, and a command runs in a copy of it. "
                    "List the large folders in .gitignore, or give the agent a folder of its own.",
                    code="folder_too_large",
                )

    def _add(self, found: os.DirEntry[str], path: str) -> None:
        if found.is_symlink():
            self.entries[path] = link = Link(self._target(Path(found.path)))
            self._note(path, os.fsencode(link.target))
        elif _holds_dependencies(found) or (path in self._ignored and found.is_dir() and _is_large(found)):
            self._link(found, path)
        elif found.is_dir():
            self.entries[path] = Folder()
            self._add_folder(found.path, f"{path}/")
        elif found.is_file():
            self._add_file(found, path)

    def _link(self, found: os.DirEntry[str], path: str) -> None:
        """A folder that holds something to leave out becomes a folder of links to the rest."""
        if found.is_dir() and any(it.startswith(f"{path}/") for it in self._left_out):
            self.entries[path] = Folder()
            for inner in [*os.scandir(found.path)]:
                self._link(inner, f"{path}/{inner.name}")
        elif path not in self._left_out:
            self.entries[path] = Link(found.path)

    def _add_file(self, found: os.DirEntry[str], path: str) -> None:
        status = found.stat()
        content: bytes | Path
        with open(found.path, "rb", buffering=0) as file:  # noqa: PTH123 (pathlib would double the time)
            if status.st_size <= min(LARGE_FILE_BYTES, self._room):
                mark = hashlib.sha256(content := file.readall()).digest()
                self._room -= status.st_size
            else:
                mark, content = hashlib.file_digest(file, "sha256").digest(), Path(found.path)
        self.entries[path] = File(content, stat.S_IMODE(status.st_mode), status.st_mtime_ns)
        self._note(path, mark + (b"x" if status.st_mode & stat.S_IXUSR else b""))

    def _note(self, path: str, mark: bytes) -> None:
        if path not in self._unhashed:
            self._hash.update(b"%s\0%s\0" % (os.fsencode(path), mark))

    def _target(self, link: Path) -> str:
        """A link within the folder must lead into the copy. Any other must still lead where it did."""
        target = Path(os.path.realpath(link))
        return os.path.relpath(target, link.parent) if target.is_relative_to(self._folder) else str(target)


def _holds_dependencies(found: os.DirEntry[str]) -> bool:
    return found.is_dir() and (found.name in DEPENDENCIES or Path(found.path, "pyvenv.cfg").is_file())


def _is_large(found: os.DirEntry[str]) -> bool:
    totals = enumerate(accumulate(_sizes(found)), 1)
    return any(files > MOST_IGNORED_FILES or size > MOST_IGNORED_BYTES for files, size in totals)


def _sizes(found: os.DirEntry[str]) -> Iterator[int]:
    if found.is_dir(follow_symlinks=False):
        for inner in [*os.scandir(found.path)]:
            yield from _sizes(inner)
    else:
        yield found.stat(follow_symlinks=False).st_size
