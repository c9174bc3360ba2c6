"""Builds an agent: a profile chooses the factories, and they make the parts. Only this package wires them."""

from agent_self_improvement.composition_root.runtime import Runtime
from agent_self_improvement.plugins.family import create_runtime_family

__all__ = ["Runtime", "create_runtime_family"]
