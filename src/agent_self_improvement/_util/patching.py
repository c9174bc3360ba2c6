"""Wraps a function of another library in place."""

import functools
from collections.abc import Callable
from typing import Any

Call = Callable[..., Any]


def wrap(owner: object, name: str, wrapper: Call) -> None:
    original = getattr(owner, name)
    setattr(owner, name, functools.wraps(original)(lambda *args, **kwargs: wrapper(original, *args, **kwargs)))
