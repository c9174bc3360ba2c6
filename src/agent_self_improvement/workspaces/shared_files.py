"""Dependencies are too large to copy for each case. They are copied once, and each case gets hard links to that."""

import os
import shutil
import threading
from pathlib import Path

from agent_self_improvement.workspaces.snapshot import SharedFile


class SharedFiles:
    def __init__(self, home: Path) -> None:
        self._home, self._lock = home, threading.Lock()
        self._kept: dict[str, tuple[SharedFile, str, tuple[int, ...]]] = {}
        """By the user's path: what was copied, where to, and how that looked."""
        self._made = 0
        self._written: set[str] = set()

    def link(self, file: SharedFile, place: str) -> None:
        """Copies the file first if it is new, or if the user or a command has changed it."""
        with self._lock:
            known, kept, looks = self._kept.get(file.source, (None, "", ()))
            if known != file or _looks(kept) != looks:
                if kept:
                    self._written.add(file.source)
                    Path(kept).unlink(missing_ok=True)
                self._made += 1
                copy_file(file, kept := f"{self._home}/{self._made}")
                self._kept[file.source] = file, kept, _looks(kept)
            os.link(kept, place)

    def was_written(self, file: SharedFile) -> bool:
        """Through any of its links. To delete or replace a link, as installers do, changes no other copy."""
        with self._lock:
            _, kept, looks = self._kept[file.source]
            return file.source in self._written or _looks(kept) != looks


def copy_file(file: SharedFile, place: str) -> None:
    shutil.copy(file.source, place)
    os.utime(place, ns=(file.modified_ns, file.modified_ns))


def _looks(place: str) -> tuple[int, ...]:
    status = os.lstat(place)
    return status.st_mode, status.st_size, status.st_mtime_ns
