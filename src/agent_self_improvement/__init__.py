"""An LLM agent that gets better with use, proves each gain on unseen cases, and can undo any change."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from agent_self_improvement.agent import Agent
    from agent_self_improvement.contracts.errors import AsiError
    from agent_self_improvement.contracts.side_effects import current_environment, in_experiment
    from agent_self_improvement.contracts.tools import RunContext, tool
    from agent_self_improvement.user_code.entry import pinned_description, pinned_prompt, pinned_tools
    from agent_self_improvement.wrapping.decorator import improvable

__all__ = [
    "Agent",
    "AsiError",
    "RunContext",
    "current_environment",
    "improvable",
    "in_experiment",
    "pinned_description",
    "pinned_prompt",
    "pinned_tools",
    "tool",
]

_HOMES = {
    "Agent": "agent",
    "AsiError": "contracts.errors",
    "RunContext": "contracts.tools",
    "current_environment": "contracts.side_effects",
    "improvable": "wrapping.decorator",
    "in_experiment": "contracts.side_effects",
    "pinned_description": "user_code.entry",
    "pinned_prompt": "user_code.entry",
    "pinned_tools": "user_code.entry",
    "tool": "contracts.tools",
}


def __getattr__(name: str) -> object:
    # Imported on first use, which keeps `asi --help` quick.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
