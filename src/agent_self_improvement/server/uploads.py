"""A file that comes as a request's whole body."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from fastapi import Depends, Query, Request

from agent_self_improvement.contracts.errors import InputError

TAKES_A_FILE = {"requestBody": {"content": {"application/octet-stream": {"schema": {"type": "string"}}}}}


async def _whole_body(request: Request) -> bytes:
    return await request.body()


Upload = Annotated[bytes, Depends(_whole_body)]
Suffix = Annotated[str, Query(pattern=r"^[A-Za-z0-9]{1,10}$", description="Such as csv or jsonl.")]


@contextmanager
def saved(content: bytes, suffix: str) -> Iterator[Path]:
    """Gives it a path for as long as it is read. A refusal does not name that path, which the sender never saw."""
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, f"upload.{suffix}")).write_bytes(content)
        try:
            yield file
        except InputError as error:
            message = str(error).replace(str(file), "The file").replace(file.name, "The file")
            raise InputError(message, code=error.code, **error.facts) from None
