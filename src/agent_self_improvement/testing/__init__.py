"""For users' and plugin authors' tests: a scripted model, and in `suites` a contract suite for each port."""

from agent_self_improvement.testing.scripted import ScriptedModel, call

__all__ = ["ScriptedModel", "call"]
