"""Reading and writing people's files."""

import secrets
from pathlib import Path

from agent_self_improvement.contracts.errors import InputError

SMALL_FILE_BYTES = 1_000_000


def read_text(
    path: Path, limit: int = SMALL_FILE_BYTES, encoding: str | None = None, advice: str = "Save it as UTF-8."
) -> str:
    """The text, with every kind of line end as a newline."""
    try:
        if path.stat().st_size > limit:
            raise InputError(f"{path} is over the limit of {limit // 1_000_000} MB. Shorten it or split it.")
        text = path.read_text(encoding=encoding or "utf-8-sig")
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
    """A reader sees the old text or the new, whenever this process is killed."""
    target = path.resolve()
    partial = target.with_name(f".{target.name}.{secrets.token_hex(4)}")
    try:
        partial.write_text(text, encoding="utf-8")
        partial.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Check the path and its permissions.") from None
    finally:
        partial.unlink(missing_ok=True)
