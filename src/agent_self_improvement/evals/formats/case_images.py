"""A case file's images. A row names each by a URL or by a file beside it, and an export writes such files."""

import glob
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from agent_self_improvement._util.files import delete, make_folder, replacing
from agent_self_improvement._util.run_inputs import image_from
from agent_self_improvement.contracts.cases import CaseContent
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.contracts.images import Image, is_web_address
from agent_self_improvement.evals.formats.promptfoo_tests import ConfigFiles
from agent_self_improvement.text.formatting import shorten

SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".gif")
_EXPORTED = re.compile(r"[0-9a-f]{64}\.\w+")


def looks_like_one(cell: Any) -> bool:
    return isinstance(cell, str) and (cell.startswith("data:image/") or cell.strip().lower().endswith(SUFFIXES))


def as_json(value: Any) -> Any:
    """An `attached_images` value that a program gave, whose paths and bytes JSON cannot hold."""
    if isinstance(value, list | tuple):
        return [*map(as_json, value)]
    return image_from(value).as_url() if isinstance(value, Path | bytes) else value


def read(named: Image, files: ConfigFiles) -> Image:
    """`named` has the row's words for it as its `url`."""
    name = (named.url or "").strip()
    is_url = name[:5].lower() == "data:" or is_web_address(name)
    found = Image.from_url(name) if is_url else image_from(_file(name, files))
    return found.model_copy(update={"detail": named.detail, "line": named.line})


def _file(name: str, files: ConfigFiles) -> Path:
    with suppress(InputError, ValueError, OSError):
        return files.find(glob.escape(name), SUFFIXES)[0]
    fix = (
        f"Name a file that ends in {', '.join(SUFFIXES)}, by its path from the case file's folder, and not above it."
        if files.folder
        else "Give a data: URL, or in Python a Path or bytes."
    )
    raise InputError(f"the image {shorten(name, 80)!r} was not found. {fix}", code="invalid_image")


def folder_of(case_file: Path) -> Path:
    return case_file.with_name(f"{case_file.name}.images")


def named_by_file(image: Image, case_file: Path) -> Image:
    url = image.url or f"{folder_of(case_file).name}/{image.file_name}"
    return Image(url=url, detail=image.detail, line=image.line)


def write(cases: Sequence[CaseContent], case_file: Path) -> None:
    """Writes the cases' images beside their file, and deletes those that an earlier export left there."""
    folder = folder_of(case_file)
    images = {image.file_name: image.data for case in cases for image in case.every_image if image.data}
    for name, data in images.items():
        make_folder(folder, private=True)
        with replacing(folder / name) as partial:
            partial.write_bytes(data)
    for file in folder.glob("*"):
        if _EXPORTED.fullmatch(file.name) and file.name not in images:
            delete(file)
    with suppress(OSError):  # It is not there, or still holds something.
        folder.rmdir()
