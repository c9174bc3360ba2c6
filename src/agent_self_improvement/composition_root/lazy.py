"""A proxy that builds its object on first use."""

import threading
from collections.abc import Callable
from functools import cache, partial
from typing import Any, TypeVar, cast

Part = TypeVar("Part")


class _Proxy:
    def __init__(self, build: Callable[[], object]) -> None:
        self._built, self._building = cache(build), threading.RLock()

    def __getattr__(self, name: str) -> Any:
        with self._building:  # `cache` would let two threads build one each.
            part = self._built()
        return getattr(part, name)


def lazy(build: Callable[[], Part]) -> Part:
    """Forwards attribute reads to what `build` returns. A build that raises is tried again at the next read."""
    return cast(Part, _Proxy(build))


class _LazyAttributes:
    def __init__(self, owner: object) -> None:
        self._owner = owner

    def __getattr__(self, name: str) -> Any:
        return _Proxy(partial(getattr, self._owner, name))


def lazy_attributes(owner: Part) -> Part:
    """A view of `owner` in which `view.part` is `lazy(lambda: owner.part)`."""
    return cast(Part, _LazyAttributes(owner))
