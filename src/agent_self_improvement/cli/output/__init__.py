"""How results look in a terminal."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from agent_self_improvement.cli.output import (
        cases,
        events,
        insights,
        memory,
        operate,
        plans,
        proposals,
        regression,
        runs,
        status,
        terminal,
        versions,
    )

__all__ = [
    "cases",
    "events",
    "insights",
    "memory",
    "operate",
    "plans",
    "proposals",
    "regression",
    "runs",
    "status",
    "terminal",
    "versions",
]


def __getattr__(name: str) -> object:
    # Each module is imported on first use, which keeps `asi --help` quick.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module(f"{__name__}.{name}")
