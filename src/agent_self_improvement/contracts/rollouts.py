"""Where a run's tool calls get their results: from the real tools, or from an evaluation's environment."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import Protocol

from agent_self_improvement.contracts.cases import Case
from agent_self_improvement.contracts.llm import ToolCall, ToolSpec


class ToolBackend(Protocol):
    async def answer(self, call: ToolCall, spec: ToolSpec) -> str | None:
        """The result of a permitted, valid call. Raise ToolRefusal to give the model an error.

        None leaves the call to the real tool, which in an evaluation runs only if it is read-only.
        """


Environment = Callable[[Case], AbstractAsyncContextManager[ToolBackend]]
"""Opens a tool backend for one rollout of a case. It is closed afterwards, so it may keep state."""
