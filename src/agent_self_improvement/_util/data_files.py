"""Notices which files in the agent's folder the user's code reads, since a score may depend on them."""

import hashlib
import inspect
import os
import re
import sys
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path

from agent_self_improvement._util.files import write_text

_OUR_CODE = f"{Path(__file__).parents[1]}{os.sep}"
_SEPARATOR = re.compile(re.escape(os.sep))
_WRITING = os.O_WRONLY | os.O_RDWR

_opened: dict[str, dict[str, str | None]] = {}
"""For each watched folder, the digest of each file as it was last read. One that the code also writes has None."""


def watch(folder: Path) -> None:
    _install_hook()
    _opened.setdefault(f"{folder}{os.sep}", {})


class DataFiles:
    """`listing` names them for later processes, which look for a stored score before any code has run."""

    def __init__(self, folder: Path, listing: Path | None) -> None:
        self._folder, self._listing = folder, listing
        self._opened = _opened.setdefault(f"{folder}{os.sep}", {})

    def as_they_are(self) -> dict[str, str]:
        return {name: digest_of(self._folder / name) for name in self._names()}

    def as_they_were_read(self) -> dict[str, str]:
        """A module may have read a file once, when it was imported, and not seen it change since."""
        names = self._names()
        if self._listing and names != self._listed():
            write_text(self._listing, "".join(f"{name}\n" for name in sorted(names)))
        return {name: self._opened.get(name) or digest_of(self._folder / name) for name in names}

    def _names(self) -> set[str]:
        opened = self._opened.copy()
        return {name for name in (*self._listed(), *opened) if opened.get(name, "") is not None}

    def _listed(self) -> set[str]:
        return {*self._listing.read_text("utf-8").splitlines()} if self._listing and self._listing.exists() else set()


@cache
def _install_hook() -> None:
    sys.addaudithook(_on_event)


def _on_event(event: str, arguments: tuple[object, ...]) -> None:
    if event != "open" or not isinstance(given := arguments[0], str | Path) or not isinstance(arguments[2], int):
        return
    with suppress(OSError):  # An error here would fail the `open` itself.
        path = str(Path(given).absolute())
        # By the path's own folders, since this runs at every `open` and a process may have opened many agents.
        for folder in (path[: found.end()] for found in _SEPARATOR.finditer(path)):
            opened = _opened.get(folder)
            if opened is not None and _is_data(name := path.removeprefix(folder)) and _is_called_from(folder):
                is_output = arguments[2] & _WRITING or opened.get(name, "") is None
                opened[name] = None if is_output else digest_of(Path(path))


def _is_data(name: str) -> bool:
    """Not code, nor what a virtual environment, `.env` or the store holds."""
    is_hidden = any(part.startswith(".") or part in ("site-packages", "__pycache__") for part in Path(name).parts)
    return name.isprintable() and not is_hidden and not name.endswith(".py")


def _is_called_from(folder: str) -> bool:
    """The user's code is nearer on the stack than ours, which also reads files there."""
    frame = inspect.currentframe()
    for _ in range(2):  # This function and the hook.
        frame = frame and frame.f_back
    while frame and not (file := frame.f_code.co_filename).startswith(_OUR_CODE):
        if file.startswith(folder):
            return True
        frame = frame.f_back
    return False


def digest_of(path: Path) -> str:
    try:
        status = path.stat()
        return _hashed(path, status.st_ctime_ns, status.st_size) if path.is_file() else "no file"
    except OSError:
        return "no file"


@lru_cache(maxsize=4096)
def _hashed(path: Path, changed_at: int, size: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
