"""The JSON that users see. The command line and the HTTP API both print these models.

A stored record may change freely. A view may only gain keys, since users' programs read it.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from agent_self_improvement.views import cases, evals, memory, proposals, runs, tokens, versions

__all__ = ["cases", "evals", "memory", "proposals", "runs", "tokens", "versions"]


def __getattr__(name: str) -> object:
    # Each module is imported on first use, which keeps `asi --help` quick.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module(f"{__name__}.{name}")
