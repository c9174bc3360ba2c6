"""A proxy that builds its object on first use."""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar, cast

Part = TypeVar("Part")


class _Proxy:
    def __init__(self, build: Callable[[], object]) -> None:
        self._built = cache(build)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._built(), name)


def lazy(build: Callable[[], Part]) -> Part:
    """Forwards attribute reads to what `build` returns. A build that raises is tried again at the next read."""
    return cast(Part, _Proxy(build))
