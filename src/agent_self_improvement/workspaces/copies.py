"""One copy of a snapshot on disk. Between two cases, only what the first one touched is put back."""

import os
import shutil
import stat
import threading
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from difflib import unified_diff
from pathlib import Path, PurePosixPath

from agent_self_improvement._util.files import require_inside
from agent_self_improvement.contracts.components.commands import FileChange
from agent_self_improvement.workspaces.shared_files import SharedFiles, copy_file
from agent_self_improvement.workspaces.snapshot import (
    BYTECODE,
    LARGE_FILE_BYTES,
    LEFT_OUT,
    Entry,
    File,
    Folder,
    Link,
    Script,
    SharedFile,
    Snapshot,
)

MOST_CHANGES, LONGEST_DIFF = 50, 4000
UNREAD_NS = 10 * 10**9
"""A file's access time starts this far before its last change, as most systems record a read only then."""
_CREATE = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)

Stamp = tuple[int, ...]


class Copy:
    def __init__(self, snapshot: Snapshot, shared: SharedFiles, root: Path) -> None:
        self.root, self.snapshot, self._shared = root, snapshot, shared
        self._clean: dict[str, Stamp] = {}
        """What the snapshot's entries looked like when they were written."""
        self._placed: dict[str, tuple[Entry, Stamp]] = {}
        """What was put over the snapshot for this case."""
        self._unshared: frozenset[str] = frozenset()
        self._scanned: dict[str, Stamp] | None = None

    def reset(self, unshared: Collection[str], abandoned: threading.Event) -> None:
        """Makes the copy the same as the snapshot. It gets its own of the `unshared` files and folders."""
        self.root.mkdir(exist_ok=True)
        for path in {*unshared} - self._unshared:
            self._clean.pop(path, None)
        self._unshared, intact = frozenset(unshared), {""}
        for path, stamp in self._present().items():
            if path.rpartition("/")[0] not in intact:
                continue
            if self._clean.get(path) == stamp or self._is_bytecode(path):
                intact.add(path)
            else:
                remove(self.root / path)
        self._placed, self._scanned = {}, None
        for path, entry in self.snapshot.entries.items():
            if abandoned.is_set():
                return
            if path not in intact:
                self._restore(path, entry)

    def _restore(self, path: str, entry: Entry) -> None:
        try:
            self._clean[path] = self._write(path, entry)
        except (FileNotFoundError, PermissionError):
            if not isinstance(entry, SharedFile):
                raise
            self._clean.pop(path, None)  # Ignored folders hold logs that come and go, and other users' files.

    def _is_bytecode(self, path: str) -> bool:
        """Python checks it against the source. Without it, each case would compile every dependency again."""
        return BYTECODE in path and self.snapshot.is_shared(path)

    def will_change(self) -> None:
        self._scanned = None

    def _present(self) -> dict[str, Stamp]:
        if self._scanned is None:
            self._scanned = dict(_scan(str(self.root)))
        return self._scanned

    def to_unshare(self) -> set[str]:
        """The files that other copies have too and that were written to, be it by this case or by one beside it.

        The second time in a folder, it is the whole folder. Or a case might run again for each file in it.
        """
        if not self.snapshot.shared_bytes:
            return set()
        touched = (path for path, _ in self._clean.items() - self._present().items() if not self._is_bytecode(path))
        entries = self.snapshot.entries
        seen_before = {entry.folder for entry in map(entries.get, self._unshared) if isinstance(entry, SharedFile)}
        return {
            entry.folder if entry.folder in seen_before else path
            for path in touched
            if isinstance(entry := entries[path], SharedFile)
            and not self._has_its_own(path, entry)
            and self._shared.was_written(entry)
        }

    def _has_its_own(self, path: str, file: SharedFile) -> bool:
        return path in self._unshared or file.folder in self._unshared

    def place(self, files: Mapping[str, str | None]) -> None:
        """Writes these files over the snapshot's. None removes one."""
        for path, text in files.items():
            require_inside(path)
            # An old time, since a command's write in the same clock tick would otherwise go unnoticed.
            written = time.time_ns() - 10**9
            self._replace(path, None if text is None else File(text.encode(), self._mode_of(path, text), written))

    def _replace(self, path: str, entry: Entry | None) -> None:
        for parent in reversed(PurePosixPath(path).parents[:-1]):
            self._make_own_folder(str(parent))
        remove(self.root / path)
        self._clean.pop(path, None)
        if entry is not None:
            self._put(path, entry)

    def was_read(self, path: str) -> bool:
        with suppress(OSError):
            status = (self.root / path).lstat()
            return status.st_atime_ns >= status.st_mtime_ns
        return False

    def changes(self) -> tuple[FileChange, ...]:
        return tuple(filter(None, (self._change(*each) for each in self._touched()[:MOST_CHANGES])))

    def undo(self, chosen: Callable[[str, bool], bool]) -> list[str]:
        changes = [each for each in self._touched() if chosen(each[0], not each[1]) and self._change(*each)]
        for path, was_there, _ in changes:
            self._replace(path, self._entry(path) if was_there else None)
            self._scanned = None
        return [path for path, _, _ in changes]

    def _touched(self) -> list[tuple[str, bool, bool]]:
        """Each file's path, whether it was there, and whether it is."""
        before = self._clean | {path: stamp for path, (_, stamp) in self._placed.items()}
        after = self._present()
        touched = {path for path, _ in before.items() ^ after.items() if not self.snapshot.is_shared(path)}
        files = (path for path in touched if not stat.S_ISDIR((after.get(path) or before[path])[0]))
        return [(path, path in before, path in after) for path in sorted(files) if LEFT_OUT.isdisjoint(path.split("/"))]

    def _entry(self, path: str) -> Entry | None:
        return self._placed[path][0] if path in self._placed else self.snapshot.entries.get(path)

    def _change(self, path: str, was_there: bool, is_there: bool) -> FileChange | None:
        entry = self._entry(path)
        old = _as_text(entry.content if isinstance(entry, File) else None) if was_there else ""
        new = _as_text(self.root / path) if is_there else ""
        if was_there and is_there and old is not None and old == new:
            return None
        lines: list[str] = []
        if old is not None and new is not None and not PurePosixPath(path).name.startswith(".env"):
            lines = [*unified_diff(old.splitlines(), new.splitlines(), n=1, lineterm="")][2:]
        return FileChange(
            path=os.fsencode(path).decode(errors="replace"),
            kind="changed" if was_there and is_there else "added" if is_there else "deleted",
            diff="\n".join(lines)[:LONGEST_DIFF],
        )

    def _make_own_folder(self, path: str) -> None:
        """A write must not go through a link to the user's own folder. So that link becomes a folder of links."""
        place = self.root / path
        is_shared = place.is_dir() and not place.resolve().is_relative_to(self.root)
        if place.is_dir() and not is_shared:
            return
        inside = [*place.resolve().iterdir()] if is_shared else []
        remove(place)
        self._put(path, Folder())
        for each in inside:
            self._put(f"{path}/{each.name}", Link(str(each)))

    def _put(self, path: str, entry: Entry) -> None:
        self._placed[path] = entry, self._write(path, entry)

    def _write(self, path: str, entry: Entry) -> Stamp:
        place = f"{self.root}/{path}"
        match entry:
            case File(content=bytes() as content):
                return _write_bytes(place, content, entry)
            case File(content=Path() as source):
                shutil.copy(source, place)
                os.utime(place, ns=(entry.modified_ns, entry.modified_ns))
            case Script():
                text = self.snapshot.moved_to(self.root, entry.text)
                return _write_bytes(place, text.encode(errors="surrogateescape"), entry.file)
            case SharedFile() if self._has_its_own(path, entry):
                copy_file(entry, place)
            case SharedFile():
                self._shared.link(entry, place)
            case Link():
                Path(place).symlink_to(entry.target)
            case _:
                Path(place).mkdir()
        return _stamp(os.lstat(place))

    def _mode_of(self, path: str, text: str) -> int:
        own = self.snapshot.entries.get(path)
        return own.mode if isinstance(own, File) else 0o755 if text.startswith("#!") else 0o644


def remove(path: Path) -> None:
    """Never follows a link. A folder that a command made read-only goes too."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    try:
        shutil.rmtree(path)
    except PermissionError:
        path.chmod(0o700)
        for inner in path.iterdir():
            remove(inner)
        path.rmdir()


def _scan(place: str, prefix: str = "") -> Iterator[tuple[str, Stamp]]:
    """A folder comes before what is in it."""
    with suppress(FileNotFoundError, PermissionError):
        for found in [*os.scandir(place)]:
            status = found.stat(follow_symlinks=False)
            yield prefix + found.name, _stamp(status)
            if stat.S_ISDIR(status.st_mode):
                yield from _scan(found.path, f"{prefix}{found.name}/")


def _stamp(status: os.stat_result) -> Stamp:
    if stat.S_ISDIR(status.st_mode):
        return (status.st_mode,)
    # Each new hard link to a file moves its ctime.
    return status.st_mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns if status.st_nlink == 1 else 0


def _write_bytes(place: str, content: bytes, file: File | SharedFile) -> Stamp:
    """This is most of a copy's cost, so it looks the path up once, and uses neither pathlib nor a buffer."""
    descriptor = os.open(place, _CREATE, file.mode)
    try:
        while content:
            content = content[os.write(descriptor, content) :]
        times = file.modified_ns - UNREAD_NS, file.modified_ns
        os.utime(descriptor if os.utime in os.supports_fd else place, ns=times)
        return _stamp(os.fstat(descriptor))
    finally:
        os.close(descriptor)


def _as_text(content: bytes | Path | None) -> str | None:
    with suppress(OSError, UnicodeError):
        if isinstance(content, Path):
            status = content.lstat()
            is_small_file = stat.S_ISREG(status.st_mode) and status.st_size <= LARGE_FILE_BYTES
            content = content.read_bytes() if is_small_file else None
        if content is not None and b"\0" not in content:
            return content.decode()
    return None
