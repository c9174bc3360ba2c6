"""The agent's folder as it was when a job began, so that every case and both versions see the same code."""

import os
import re
import stat
import time
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path, PurePath

from agent_self_improvement._util.git import Git
from agent_self_improvement.contracts.errors import InputError

COPY_PREFIX = "asi-copy-"
LEFT_OUT = {".git", ".asi", "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".DS_Store"}
DEPENDENCIES = {"node_modules", ".venv"}
MOST_FILES = 200_000
MOST_IGNORED_FILES, MOST_IGNORED_BYTES = 1000, 10_000_000
"""An ignored folder is copied up to this size, so that a command can write its output there. More is shared."""
SCRIPT_FOLDERS = {"bin", "Scripts", ".bin", "site-packages"}
"""Where installers write absolute paths: in scripts' first lines, and in the hooks of editable packages."""
BYTECODE = "__pycache__"
BYTES_IN_MEMORY, LARGE_FILE_BYTES = 250_000_000, 1_000_000


@dataclass(frozen=True, slots=True)
class File:
    content: bytes | Path
    """A large file is read from its place when it is copied."""
    mode: int
    modified_ns: int


@dataclass(frozen=True, slots=True)
class SharedFile:
    """One of a folder of dependencies, or of a large ignored folder."""

    source: str
    folder: str
    mode: int
    size: int
    modified_ns: int


@dataclass(frozen=True, slots=True)
class Script:
    """An installed file that names the user's folder. In a copy, it must name the copy."""

    file: SharedFile
    text: str


@dataclass(frozen=True, slots=True)
class Link:
    target: str


class Folder:
    pass


Entry = File | SharedFile | Script | Link | Folder


class Snapshot:
    def __init__(self, folder: Path, left_out: Collection[str], linked: Collection[str]):
        self.folder, self._left_out = folder, left_out
        self._linked = {PurePath(path).as_posix() for path in linked}
        self._ignored, self._room = Git(folder).ignored(), BYTES_IN_MEMORY
        # In a container the folder may be /app, which is also in ~/app, ${HOME}/app and http://app.
        self._own_path = re.compile(rf"(?<![\w.~*}})-])(?<!:/){re.escape(str(folder))}(?![\w.-]|/\.\.(?![\w.-]))")
        self.entries: dict[str, Entry] = {}
        """By path. A folder comes before what is in it."""
        self.shared_bytes: Counter[str] = Counter()
        """By shared folder."""
        self._unshared_entries = 0
        began = time.thread_time()
        self._add_folder(str(folder), "")
        self.seconds_to_read = time.thread_time() - began

    def moved_to(self, root: Path, text: str) -> str:
        """The text, with each path into the user's folder leading into a copy instead."""
        return self._own_path.sub(lambda _: str(root), text)

    def is_shared(self, path: str) -> bool:
        return any(path.startswith(f"{folder}/") for folder in self.shared_bytes)

    def _add_folder(self, place: str, prefix: str, shared: str = "") -> None:
        left_out = LEFT_OUT - {BYTECODE} if shared else LEFT_OUT
        for found in sorted(os.scandir(place), key=lambda found: found.name):
            path = prefix + found.name
            if found.name in left_out or path in self._left_out or found.name.startswith(COPY_PREFIX):
                continue
            try:
                self._add(found, path, shared)
            except FileNotFoundError:
                self.entries.pop(path, None)  # It was deleted just now.
            except PermissionError:
                self.entries[path] = Link(found.path)  # It is just as unreadable from the copy.
            self._unshared_entries += not shared
            if self._unshared_entries > MOST_FILES:
                raise InputError(
                    f"{self.folder} has over {MOST_FILES:,} files, and a command runs in a copy of it. "
                    "List the large folders in .gitignore, or give the agent a folder of its own.",
                    code="folder_too_large",
                )

    def _add(self, found: os.DirEntry[str], path: str, shared: str) -> None:
        if found.is_symlink():
            self.entries[path] = Link(self._target(Path(found.path)))
        elif path in self._linked:
            self._link(found, path)
        elif found.is_dir():
            if not shared and (_holds_dependencies(found) or (path in self._ignored and _is_large(found))):
                self.shared_bytes[shared := path] = 0
            self.entries[path] = Folder()
            self._add_folder(found.path, f"{path}/", shared)
        elif found.is_file() and shared:
            self._share(found, path, shared)
        elif found.is_file():
            self._add_file(found, path)

    def _share(self, found: os.DirEntry[str], path: str, folder: str) -> None:
        status = found.stat()
        self.entries[path] = file = SharedFile(
            found.path, folder, stat.S_IMODE(status.st_mode), status.st_size, status.st_mtime_ns
        )
        self.shared_bytes[folder] += file.size
        if path.split("/")[-2] in SCRIPT_FOLDERS and file.size <= LARGE_FILE_BYTES:
            text = Path(found.path).read_bytes().decode(errors="surrogateescape")
            if "\0" not in text and self._own_path.search(text):
                self.entries[path] = Script(file, text)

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
        with open(found.path, "rb", buffering=0) as file:  # noqa: PTH123 (pathlib would double the time)
            fits = status.st_size <= min(LARGE_FILE_BYTES, self._room)
            content = file.readall() if fits else Path(found.path)
        self._room -= status.st_size * fits
        self.entries[path] = File(content, stat.S_IMODE(status.st_mode), status.st_mtime_ns)

    def _target(self, link: Path) -> str:
        """A link within the folder must lead into the copy. Any other must still lead where it did."""
        target = Path(os.path.realpath(link))
        return os.path.relpath(target, link.parent) if target.is_relative_to(self.folder) else str(target)


def _holds_dependencies(found: os.DirEntry[str]) -> bool:
    return found.name in DEPENDENCIES or Path(found.path, "pyvenv.cfg").is_file()


def _is_large(found: os.DirEntry[str]) -> bool:
    totals = enumerate(accumulate(_sizes(found)), 1)
    return any(files > MOST_IGNORED_FILES or size > MOST_IGNORED_BYTES for files, size in totals)


def _sizes(found: os.DirEntry[str]) -> Iterator[int]:
    if found.is_dir(follow_symlinks=False):
        for inner in [*os.scandir(found.path)]:
            yield from _sizes(inner)
    else:
        yield found.stat(follow_symlinks=False).st_size
