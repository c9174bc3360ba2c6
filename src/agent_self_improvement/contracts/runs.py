"""A run is one task on one pinned version, told as an ordered log of events."""

from datetime import datetime
from itertools import pairwise
from typing import Annotated, Literal

from pydantic import Field, JsonValue

from agent_self_improvement.contracts.budget import Usage
from agent_self_improvement.contracts.context import ContextItem
from agent_self_improvement.contracts.ids import FeedbackId, RunId, VersionId
from agent_self_improvement.contracts.llm import FinishReason, Message, ToolCall
from agent_self_improvement.contracts.records import Record, digest, now

RunStatus = Literal["running", "completed", "failed", "cancelled"]
ToolOutcome = Literal["ran", "recorded", "not_run", "refused", "denied", "outage"]


class BaseEvent(Record):
    step: str
    at: datetime = Field(default_factory=now)


class StepStarted(BaseEvent):
    type: Literal["step_started"] = "step_started"
    attempt: int


class PromptBuilt(BaseEvent):
    type: Literal["prompt_built"] = "prompt_built"
    model: str
    tools: tuple[str, ...]
    included: tuple[ContextItem, ...]
    left_out: tuple[ContextItem, ...]
    unfilled: tuple[str, ...]


class ModelReplied(BaseEvent):
    type: Literal["model_replied"] = "model_replied"
    message: Message
    finish: FinishReason
    usage: Usage


class ToolCalled(BaseEvent):
    type: Literal["tool_called"] = "tool_called"
    call: ToolCall


class ToolReturned(BaseEvent):
    type: Literal["tool_returned"] = "tool_returned"
    call_id: str
    name: str
    outcome: ToolOutcome
    result: str


class StepFinished(BaseEvent):
    type: Literal["step_finished"] = "step_finished"
    output: str


class StepFailed(BaseEvent):
    type: Literal["step_failed"] = "step_failed"
    error: str


Event = Annotated[
    StepStarted | PromptBuilt | ModelReplied | ToolCalled | ToolReturned | StepFinished | StepFailed,
    Field(discriminator="type"),
]


class Task(Record):
    input: str
    variables: dict[str, JsonValue] = {}
    user: str | None = None
    session: str | None = None


class Run(Task):
    id: RunId
    version: int | None
    """None for a candidate."""
    version_id: VersionId
    status: RunStatus = "running"
    output: str = ""
    error: str | None = None
    usage: Usage = Usage()
    started_at: datetime = Field(default_factory=now)
    ended_at: datetime | None = None
    events: tuple[Event, ...] = ()

    @property
    def calls(self) -> tuple[ToolCall, ...]:
        """Every tool call that the model asked for, whether or not it ran."""
        return tuple(event.call for event in self.events if isinstance(event, ToolCalled))

    @property
    def cut_short(self) -> bool:
        return any(isinstance(event, ModelReplied) and event.finish == "length" for event in self.events)

    @property
    def turns(self) -> list[Message]:
        """The run as part of a conversation. Its tool calls stay native: told in prose, a model learns to fake them."""
        turns = [Message(role="user", text=self.input)]
        for asked, answered in pairwise(self.events):
            if isinstance(asked, ToolCalled) and isinstance(answered, ToolReturned):
                # Ids need only be unique within a run, and here several runs share a prompt.
                call = asked.call.model_copy(update={"id": digest(self.id, len(turns))[:9]})
                turns += [
                    Message(role="assistant", calls=(call,)),
                    Message(role="tool", text=answered.result, answers=call),
                ]
        return [*turns, Message(role="assistant", text=self.output)]


class Feedback(Record):
    id: FeedbackId
    run_id: RunId
    rating: float | None = Field(None, ge=0, le=1)
    correction: str | None = None
    expected: str | None = None
    user: str | None = None
    """The end user who gave it. None is the operator."""
    created_at: datetime = Field(default_factory=now)
