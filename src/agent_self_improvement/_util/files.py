"""Reading and writing people's files."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PureWindowsPath

from agent_self_improvement.contracts.errors import InputError

SMALL_FILE_BYTES = 1_000_000
PRIVATE_FILE, PRIVATE_FOLDER = 0o600, 0o700


def read_text(
    path: Path,
    limit: int = SMALL_FILE_BYTES,
    encoding: str | None = None,
    advice: str = "Save it as UTF-8.",
    newline: str | None = None,
) -> str:
    """The text, with every kind of line end as a newline unless `newline` is empty."""
    try:
        if path.stat().st_size > limit:
            raise InputError(f"{path} is over the limit of {limit // 1_000_000} MB. Shorten it or split it.")
        with path.open(encoding=encoding or "utf-8-sig", newline=newline) as file:
            text = file.read()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except UnicodeError:
        text = "\0"
    except (LookupError, ValueError):
        raise InputError(f"There is no encoding called {encoding!r}. {advice}") from None
    if "\0" in text:
        raise InputError(f"{path} is not {encoding or 'UTF-8'} text. {advice}")
    return text.removeprefix("\ufeff")


def write_text(path: Path, text: str, *, private: bool = True) -> None:
    with replacing(path, private=private) as partial:
        partial.write_text(text, encoding="utf-8", newline="")


@contextmanager
def replacing(path: Path, *, private: bool = True) -> Iterator[Path]:
    """Gives a file to write in its place. A reader sees the old or the new, even after a power cut.

    It is for its owner alone. One that is not `private` keeps its mode, or gets the usual one.
    """
    target = path.resolve()
    partial = target.with_name(f".{target.name}.{secrets.token_hex(4)}")
    try:
        partial.touch(PRIVATE_FILE if private else 0o666, exist_ok=False)
        yield partial
        _sync(partial, os.O_RDWR)
        if target.exists() and not private:
            shutil.copymode(target, partial)
        partial.replace(target)
        _sync_folder(target.parent)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Check the path and its permissions.") from None
    finally:
        with suppress(OSError):
            partial.unlink()


def append_line(path: Path, line: str) -> None:
    """Several processes may do so at once."""
    try:
        path.touch(PRIVATE_FILE)
        with path.open("a", encoding="utf-8") as file:
            file.write(f"\n{line}")
        _sync(path, os.O_RDWR)
        _sync_folder(path.parent)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Check the path and its permissions.") from None


def delete(path: Path) -> None:
    try:
        path.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot delete {path}: {error.strerror}. Check its permissions.") from None
    _sync_folder(path.parent)


def make_folder(folder: Path, *, private: bool = False) -> None:
    try:
        missing = [each for each in (folder, *folder.parents) if not each.is_dir()]
        folder.mkdir(PRIVATE_FOLDER if private else 0o777, parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {folder}: {error.strerror}. Choose another place.") from None
    for each in missing:
        _sync_folder(each.parent)


def restrict(path: Path) -> None:
    """Leaves it to its owner alone. One that is missing, or somebody else's, stays as it is."""
    with suppress(OSError):
        if (mode := path.stat().st_mode) & 0o077:
            path.chmod(mode & 0o700)


def keep_database_private(file: str) -> None:
    """Creates a SQLite file for its owner alone, which its logs inherit. A bad path is left for SQLite to report."""
    with suppress(OSError):  # Only a new file is opened: closing one would drop this process's locks on it.
        os.close(os.open(file, os.O_CREAT | os.O_EXCL, PRIVATE_FILE))
    for ending in ("", "-wal", "-shm"):
        restrict(Path(file + ending))


def _sync(path: Path, flags: int) -> None:
    descriptor = os.open(path, flags)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _sync_folder(folder: Path) -> None:
    with suppress(OSError):  # Windows and some network file systems cannot.
        _sync(folder, os.O_RDONLY)


def require_inside(path: str) -> None:
    """Raises unless this is a plain path to a file below a folder, whichever system reads it."""
    parts = path.replace("\\", "/").split("/")
    if PureWindowsPath(path).drive or "\0" in path or {"", ".", "..", ".git", ".asi"} & {*map(str.lower, parts)}:
        raise InputError(
            f"{path!r} is not a file inside the folder. Give a relative path such as prompts/system.md, "
            "with no '..' in it, and outside .git and .asi.",
            code="path_outside_folder",
            path=path,
        )
