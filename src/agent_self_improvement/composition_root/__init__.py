"""Profile, then factories, then the running parts. Only this package knows how they fit together."""

from agent_self_improvement.composition_root.family import create_runtime_family
from agent_self_improvement.composition_root.runtime import Runtime

__all__ = ["Runtime", "create_runtime_family"]
