"""The whole store as one JSON Lines file: a header, a line for each row, and a last line that counts them."""

import gzip
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, Any, cast

from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_json

from agent_self_improvement._util.files import replacing
from agent_self_improvement.contracts.components.persistence import StoredRow
from agent_self_improvement.contracts.errors import InputError

HEADER, FOOTER = "asi-store", "end"
MAX_LINE_BYTES = 400_000_000
MOST_TIMES_LARGER, ALWAYS_ALLOWED_BYTES = 200, 100_000_000
"""A store compresses to about a tenth of its size. A far higher ratio means a decompression bomb."""
_ROW: TypeAdapter[StoredRow] = TypeAdapter(StoredRow)


def write(path: Path, rows: Iterable[StoredRow], files: Mapping[str, str]) -> int:
    """Writes the archive and returns the number of rows. `files` are those beside the store, such as asi.toml."""
    count = 0
    with replacing(path) as partial_file, _open(partial_file, "wb", packed=path.suffix == ".gz") as out:
        out.write(to_json([HEADER, files]) + b"\n")
        for count, row in enumerate(rows, 1):  # noqa: B007
            out.write(to_json(row) + b"\n")
        out.write(to_json([FOOTER, {"rows": count}]) + b"\n")
    return count


@contextmanager
def read(path: Path) -> Iterator[tuple[dict[str, Any], Iterator[StoredRow]]]:
    """Yields the files that were beside the store, and its rows.

    The row iterator raises if the archive is cut short.
    """
    try:
        with _open(path, "rb", packed=path.suffix == ".gz") as source:
            lines = _parsed(source, max(ALWAYS_ALLOWED_BYTES, MOST_TIMES_LARGER * path.stat().st_size))
            name, files = next(lines, ("", {}))
            if name != HEADER:
                raise InputError("it is not an export of a whole store. For a file of cases, use `asi cases add`.")
            yield files, _until_the_footer(lines)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}. Check the file.") from None
    except InputError as error:
        raise type(error)(f"{path}: {error}") from None


def is_one(path: Path) -> bool:
    with suppress(InputError), read(path):
        return True
    return False


def _open(path: Path, mode: str, *, packed: bool) -> IO[bytes]:
    return cast(IO[bytes], gzip.GzipFile(path, mode, compresslevel=3) if packed else path.open(mode))


def _parsed(source: IO[bytes], room: int) -> Iterator[StoredRow]:
    for number, line in enumerate(iter(partial(source.readline, min(room, MAX_LINE_BYTES)), b""), 1):
        if (room := room - len(line)) <= 0:
            raise InputError(
                f"it unpacks to over {MOST_TIMES_LARGER} times its size. If you trust it, unpack it first."
            )
        try:
            yield _ROW.validate_json(line)
        except ValidationError:
            if number == 1:
                return
            raise InputError(f"line {number} is damaged. Nothing was imported. Export it again.") from None


def _until_the_footer(lines: Iterator[StoredRow]) -> Iterator[StoredRow]:
    for count, row in enumerate(lines):
        if row == (FOOTER, {"rows": count}):
            return
        if row[0] == FOOTER:
            break
        yield row
    raise InputError("some of its lines are missing. Nothing was imported. Export it again.")
