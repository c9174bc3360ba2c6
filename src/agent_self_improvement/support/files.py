"""Reading and writing people's files."""

import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from agent_self_improvement.contracts.errors import InputError

SMALL_FILE_BYTES = 1_000_000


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
    except LookupError:
        raise InputError(f"There is no encoding called {encoding!r}. {advice}") from None
    except UnicodeError:
        text = "\0"
    if "\0" in text:
        raise InputError(f"{path} is not {encoding or 'UTF-8'} text. {advice}")
    return text.removeprefix("\ufeff")


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8", newline="")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a file to write in its place. A reader sees the old or the new, whenever this process is killed."""
    target = path.resolve()
    partial = target.with_name(f".{target.name}.{secrets.token_hex(4)}")
    try:
        yield partial
        if target.exists():
            shutil.copymode(target, partial)
        partial.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Check the path and its permissions.") from None
    finally:
        with suppress(OSError):
            partial.unlink()


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {folder}: {error.strerror}. Choose another place.") from None
