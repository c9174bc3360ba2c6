"""A message's images, as pydantic-ai's parts."""

from collections.abc import Sequence

from pydantic_ai import messages as ai
from pydantic_ai.models import Model

from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.contracts.images import Image, interleaved
from agent_self_improvement.contracts.llm import Message

FETCHING_SDKS = ("pydantic_ai.models.openai", "pydantic_ai.models.anthropic")
"""These pass an image's address to the provider. For any other model, pydantic-ai would fetch it from this machine."""


def content_of(message: Message) -> str | list[ai.UserContent]:
    if not message.images:
        return message.text
    return [part if isinstance(part, str) else _part(part) for part in interleaved(message.text, message.images)]


def require_fetchable(messages: Sequence[Message], model: Model, name: str) -> None:
    if any(image.url for message in messages for image in message.images) and not any(
        kind.__module__.startswith(FETCHING_SDKS) for kind in type(model).__mro__
    ):
        raise InputError(
            f"{name} does not fetch an image from its address, and asi never does. "
            "Send the image itself, as a file or a data: URL.",
            code="image_url_not_supported",
        )


def _part(image: Image) -> ai.UserContent:
    detail = None if image.detail == "auto" else {"detail": image.detail}
    if image.url:
        # Without a type, pydantic-ai refuses an address that has no suffix. The type itself is not sent.
        return ai.ImageUrl(image.url, media_type="image/jpeg", vendor_metadata=detail)
    assert image.data is not None and image.media_type, "the bytes have been loaded"
    return ai.BinaryContent(image.data, media_type=image.media_type, vendor_metadata=detail)
