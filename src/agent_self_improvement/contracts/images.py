"""An image in a message. Records name it by the hash of its bytes, and the store holds those bytes once."""

import base64
import hashlib
from collections.abc import Callable, Sequence
from io import BytesIO
from typing import Annotated, Literal, Protocol, Self
from urllib.parse import urlsplit

from pydantic import Field

from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.contracts.records import Record, digest

Detail = Literal["auto", "low", "high", "original"]

MAX_IMAGE_BYTES = 10_000_000
MAX_URL_CHARACTERS = 8000
TOKENS_AN_IMAGE = 1000
"""An estimate for budgets. Providers charge from about 100 to a few thousand."""
FORMATS = ("PNG", "JPEG", "WEBP", "GIF")


class Image(Record):
    id: str | None = None
    """The SHA-256 of its bytes. None for an image that was given by its address."""
    media_type: str | None = None
    url: str | None = None
    """An address for the provider to fetch. `asi` never fetches one."""
    detail: Detail = "auto"
    line: int | None = None
    """How many lines of its message's text come before it. None puts it after them all."""
    data: bytes | None = Field(None, exclude=True, repr=False)
    """A model client is always given the bytes. A record that was read from the store lacks them."""

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        if len(data) > MAX_IMAGE_BYTES:
            raise InputError(
                f"An image may have {MAX_IMAGE_BYTES // 10**6} MB at most. Scale it down, or save it as JPEG.",
                code="image_too_large",
            )
        return cls(id=hashlib.sha256(data).hexdigest(), media_type=_media_type(data), data=data)

    @classmethod
    def from_url(cls, url: str) -> Self:
        """Takes a `data:` URL, which holds the image itself, or a web address."""
        if url[:5].lower() == "data:":
            return cls.from_bytes(_decoded(url))
        if not is_web_address(url) or len(url) > MAX_URL_CHARACTERS:
            raise _invalid(
                f"An image's URL must be a data: URL, or an http(s) address of up to {MAX_URL_CHARACTERS:,} characters."
            )
        return cls(url=url)

    @property
    def key(self) -> str:
        """The same for the same image, wherever it stands in a message."""
        return self.id or self.url or ""

    @property
    def file_name(self) -> str:
        return f"{self.id}.{(self.media_type or '').removeprefix('image/')}"

    @property
    def needs_loading(self) -> bool:
        return self.id is not None and self.data is None

    def loaded(self, read: Callable[[str], bytes]) -> Self:
        """With its bytes, which `read` gives for an id."""
        return self.model_copy(update={"data": read(self.key)}) if self.needs_loading else self

    def as_url(self) -> str:
        """The inverse of `from_url`. It needs the bytes."""
        if self.url:
            return self.url
        assert self.data is not None, "the bytes have been loaded"
        return f"data:{self.media_type};base64,{base64.b64encode(self.data).decode()}"

    def __eq__(self, other: object) -> bool:
        """Whether or not the bytes are loaded."""
        return isinstance(other, Image) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    @property
    def _identity(self) -> tuple[object, ...]:
        return self.key, self.detail, self.line

    def __str__(self) -> str:
        return f"[image {(self.id or digest(self.url))[:16]}]"


Images = Annotated[tuple[Image, ...], Field(exclude_if=lambda images: not images)]
"""Left out of a record's JSON when empty, so that a record without images keeps its hash."""


class Asked(Protocol):
    """A run or a case."""

    @property
    def input(self) -> str: ...

    @property
    def images(self) -> tuple[Image, ...]: ...


def described(text: str, images: Sequence[Image]) -> str:
    """The text with a name for each image. It tells apart inputs that have the same words, such as "Read this"."""
    return " ".join([text, *map(str, images)]).strip() if images else text


def described_input(asked: Asked) -> str:
    return described(asked.input, asked.images)


def interleaved(text: str, images: tuple[Image, ...]) -> list[str | Image]:
    """A message's texts and images, in the order in which they were given."""
    lines, parts, start = text.split("\n"), list[str | Image](), 0
    for image in images:
        stop = len(lines) if image.line is None else max(start, image.line)
        parts += ["\n".join(lines[start:stop]), image]
        start = stop
    return [part for part in (*parts, "\n".join(lines[start:])) if isinstance(part, Image) or part.strip()]


def joined(parts: list[str | Image]) -> tuple[str, tuple[Image, ...]]:
    """The inverse of `interleaved`."""
    texts, images, lines = list[str](), list[Image](), 0
    for part in parts:
        if isinstance(part, str):
            texts.append(part)
            lines += part.count("\n") + 1
        else:
            images.append(part.model_copy(update={"line": lines}))
    placed = (image.model_copy(update={"line": None}) if image.line == lines else image for image in images)
    return "\n".join(texts), tuple(placed)


def is_web_address(text: str) -> bool:
    try:
        address = urlsplit(text)
    except ValueError:
        return False
    return address.scheme in ("http", "https") and bool(address.netloc)


def placed_in(message: str, text: str, images: tuple[Image, ...]) -> tuple[Image, ...]:
    """The images that came with a text, for a message that a template made of it."""
    before, found, _ = message.partition(text) if text else ("", "", "")
    lines = (before.count("\n") + it.line if found and it.line is not None else None for it in images)
    return tuple(image.model_copy(update={"line": line}) for image, line in zip(images, lines, strict=True))


def _decoded(url: str) -> bytes:
    heading, _, encoded = url.partition(",")
    try:
        if heading.lower().endswith(";base64"):
            return base64.b64decode("".join(encoded.split()), validate=True)
    except ValueError:
        pass
    raise _invalid("An image's data: URL is not base64. It must look like data:image/png;base64,iVBOR...")


def _media_type(data: bytes) -> str:
    """Read from the bytes, as applications often call every image a JPEG, and some providers refuse that."""
    import PIL.Image

    try:
        with PIL.Image.open(BytesIO(data), formats=FORMATS) as opened:  # Reads the header, and no pixels.
            return "image/jpeg" if opened.format == "MPO" else f"image/{opened.format}".lower()
    except PIL.Image.DecompressionBombError:
        raise InputError("An image has too many pixels. Scale it down.", code="image_too_large") from None
    except (OSError, ValueError):
        raise _invalid("An image is damaged, or is not a PNG, JPEG, WebP or GIF. Save it as one of those.") from None


def _invalid(message: str) -> InputError:
    return InputError(message, code="invalid_image")
