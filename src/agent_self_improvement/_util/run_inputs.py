"""Checks what a run is asked to do, before anything is stored."""

from collections.abc import Iterable
from pathlib import Path

from pydantic import ValidationError

from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.contracts.images import MAX_IMAGE_BYTES, Image, is_web_address
from agent_self_improvement.contracts.records import explain
from agent_self_improvement.contracts.runs import Task
from agent_self_improvement.text.formatting import shorten, stored_size

ImageSource = str | Path | bytes | Image

MAX_INPUT_CHARACTERS = 4_000_000
MAX_NAME_BYTES = 1000
"""Names are indexed, and PostgreSQL's indexes take neither a long value nor a NUL."""


def task_from(text: str, variables: object, **fields: object) -> Task:
    try:
        task = Task.model_validate({"input": text, "variables": variables or {}, **fields})
        stored_size(task.model_dump())
    except ValidationError as error:
        raise InputError(f"{explain(error)}. Give text, and variables that JSON can hold.") from None
    except ValueError:
        raise InputError(
            "The input holds bytes that are not UTF-8 text, or is nested too deeply. Decode or flatten it."
        ) from None
    if task.is_reflection:
        raise InputError(f"{task.workflow} reads every user's runs. Start it with `asi reflect`, or from a schedule.")
    if not (task.input.strip() or task.images):
        raise InputError("The input is empty. Give the agent some text to answer.")
    if task.user is not None:
        checked_name("user", task.user)
    if task.session:
        checked_name("session", task.session)
    if len(task.input) > MAX_INPUT_CHARACTERS:
        raise InputError(f"The input is over the limit of {MAX_INPUT_CHARACTERS:,} characters. Shorten it.")
    return task


def images_from(sources: Iterable[ImageSource]) -> tuple[Image, ...]:
    """A text may name a file of this machine, so this is only for what the operator gives."""
    return tuple(map(image_from, [sources] if isinstance(sources, str | Path | bytes) else sources))


def image_from(source: ImageSource) -> Image:
    match source:
        case Image():
            return source
        case bytes():
            return Image.from_bytes(source)
        case str() if source[:5].lower() == "data:" or is_web_address(source):
            return Image.from_url(source)
        case str() | Path():
            return _image_in(Path(source))
    raise InputError(
        f"An image is a file's path, its bytes or a URL, and not a {type(source).__name__}.", code="invalid_image"
    )


def _image_in(file: Path) -> Image:
    try:
        with file.open("rb") as opened:
            return Image.from_bytes(opened.read(MAX_IMAGE_BYTES + 1))
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(
            f"Cannot read the image {shorten(str(file), 200)}: {cause}. Check its path.", code="invalid_image"
        ) from None
    except InputError as error:
        raise error.at(str(file)) from None


def checked_name(kind: str, name: str) -> str:
    if not name.strip():
        raise InputError(f"The {kind}'s name is empty. Give one, or leave it out.")
    if "\0" in name or len(name.encode(errors="replace")) > MAX_NAME_BYTES:
        raise InputError(f"A {kind}'s name has at most {MAX_NAME_BYTES:,} bytes, and no NUL. Give another.")
    return name
