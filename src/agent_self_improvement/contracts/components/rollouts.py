"""What a rollout is made of: an environment that answers tool calls, a user who speaks, and the finished run."""

from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from pydantic import Field, JsonValue, SkipValidation

from agent_self_improvement.contracts.cases import Case
from agent_self_improvement.contracts.llm import ToolCall, ToolSpec
from agent_self_improvement.contracts.runs import Run
from agent_self_improvement.contracts.trajectory import Exchange, Trajectory


class ToolBackend(Protocol):
    async def answer(self, call: ToolCall, spec: ToolSpec) -> str | None:
        """The result of a permitted, valid call. Raise ToolRefusal to give the model an error.

        None leaves the call to the real tool, which in an evaluation runs only if it is read-only.
        """


@runtime_checkable
class StatefulBackend(ToolBackend, Protocol):
    async def state(self) -> JsonValue:
        """A copy of the state as it is now."""

    async def is_done(self) -> bool:
        """Whether a tool has ended the conversation, as a transfer to a person does."""


Environment = Callable[[Case], AbstractAsyncContextManager[ToolBackend]]
"""Opens a tool backend for one rollout of a case. It is closed afterwards, so it may keep state."""


@dataclass(frozen=True)
class UserTurn:
    text: str = ""
    leaves: bool = False
    """The conversation is over, and the agent does not answer this text."""


class User(Protocol):
    async def speak(self, so_far: Sequence[Exchange]) -> UserTurn:
        """Raises AgentFailure when the agent has used up its turns."""


class RolloutRun(Run):
    """All the turns of a rollout as one run, which is what a scorer gets. Its `output` is the last answer."""

    exchanges: tuple[Exchange, ...] = ()
    """Empty unless the case is a conversation."""
    start_state: SkipValidation[JsonValue] = Field(None, repr=False)
    state: SkipValidation[JsonValue] = Field(None, repr=False)
    """The environment's state before the first turn, and after the last. Neither is stored."""

    @property
    def trajectory(self) -> Trajectory:
        return Trajectory.of(self).model_copy(update={"exchanges": self.exchanges})


def answers_of(run: Run) -> list[str]:
    """What the agent said to the user, in every turn."""
    return [it.output for it in run.exchanges] if isinstance(run, RolloutRun) and run.exchanges else [run.output]
