"""Images' bytes, each stored once, and kept for as long as a run or a case holds it."""

import re
from collections.abc import Collection, Iterable

from sqlalchemy import select

from agent_self_improvement.contracts.errors import NotFound
from agent_self_improvement.contracts.images import Image
from agent_self_improvement.storage.repositories.base import Repository, batches
from agent_self_improvement.storage.tables import image_holders, images
from agent_self_improvement.text.formatting import shorten

_ID = re.compile(r"[0-9a-f]{16,64}")


class SqlImages(Repository):
    def get(self, image_id: str) -> bytes:
        is_named = images.c.id.between(image_id, image_id.ljust(64, "f"))
        found = (
            self.connection.scalars(select(images.c.data).where(is_named).limit(2)).all()
            if _ID.fullmatch(image_id)
            else ()
        )
        if len(found) != 1:
            raise _missing(image_id)
        return bytes(found[0])

    def hold(self, holder: str, held: Iterable[Image]) -> None:
        """`holder` is the id of a run or a case. An image that lacks its bytes must be stored already."""
        given = {image.id: image.data for image in sorted(held, key=lambda it: it.data is not None) if image.id}
        for image_id, data in given.items():
            if self.connection.scalar(select(images.c.id).where(images.c.id == image_id)) is None:
                if data is None:
                    raise _missing(image_id)
                self._insert(images, [{"id": image_id, "data": data}])
        self._insert(image_holders, [{"holder": holder, "image_id": image_id} for image_id in given])

    def release(self, holders: Collection[str]) -> None:
        """Deletes the images that nothing else holds."""
        for batch in batches(holders):
            theirs = image_holders.c.holder.in_(batch)
            released = set(self.connection.scalars(select(image_holders.c.image_id).where(theirs)))
            self._delete_from(image_holders, theirs)
            is_held = select(image_holders).where(image_holders.c.image_id == images.c.id).exists()
            for image_ids in batches(released):
                self._delete_from(images, images.c.id.in_(image_ids), ~is_held)


def _missing(image_id: str) -> NotFound:
    return NotFound(
        f"The store has no image {shorten(image_id, 64)!r}. It may have expired or been erased. Check the id."
    )
