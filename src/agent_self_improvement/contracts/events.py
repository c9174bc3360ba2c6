"""The events in a run's log."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field, JsonValue

from agent_self_improvement.contracts.budget import Usage
from agent_self_improvement.contracts.components.commands import FileChange
from agent_self_improvement.contracts.components.context import ContextItem
from agent_self_improvement.contracts.ids import QuestionId, RunId
from agent_self_improvement.contracts.llm import FinishReason, Message, ToolCall, ToolSpec
from agent_self_improvement.contracts.records import Record, now
from agent_self_improvement.contracts.stored.confidence import Signals

ToolOutcome = Literal["ran", "recorded", "not_run", "answered", "refused", "denied", "outage", "passed_on"]
ERASED = "(erased)"


class BaseEvent(Record):
    step: str
    """A path such as `each[3]/draft`, which is the same whenever the run is resumed."""
    at: datetime = Field(default_factory=now)


class StepStarted(BaseEvent):
    type: Literal["step_started"] = "step_started"
    attempt: int
    step_type: str = "agent"


class PromptBuilt(BaseEvent):
    type: Literal["prompt_built"] = "prompt_built"
    model: str
    tools: tuple[str, ...]
    included: tuple[ContextItem, ...]
    left_out: tuple[ContextItem, ...]
    unfilled: tuple[str, ...]


class Slice(Record):
    """The items of a list from `start` up to, but not including, `stop`."""

    start: int
    stop: int


class EarlierTurn(Record):
    """Points at a message of an earlier run in the session, so that its text is stored once and expires with it."""

    run: RunId
    position: int
    role: Literal["system", "user", "assistant", "tool"]


class ModelRequested(BaseEvent):
    """A request as it was sent. Only the messages and tools that the run has not sent before are stored with it."""

    type: Literal["model_requested"] = "model_requested"
    model: str
    new_messages: tuple[Message | EarlierTurn, ...]
    new_tools: tuple[ToolSpec, ...]
    messages: tuple[Slice, ...]
    tools: tuple[Slice, ...]
    """Both are slices of all the new ones that the run's requests have stored so far."""
    sources: tuple[str, ...] = ()
    """The ids of the cases, facts and other runs whose text the new messages may quote."""
    captured: bool = False
    """A wrapped function sent it, and it was read from a span."""

    def without_prompt(self) -> "ModelRequested":
        """What is kept once one of the `sources` has been deleted. Every position stays valid."""
        messages = tuple(erased_message(it) if isinstance(it, Message) else it for it in self.new_messages)
        tools = tuple(map(erased_tool, self.new_tools))
        return self.model_copy(update={"new_messages": messages, "new_tools": tools, "sources": ()})


def erased_message(message: Message) -> Message:
    return Message(role=message.role, text=ERASED)


def erased_tool(tool: ToolSpec) -> ToolSpec:
    return ToolSpec(name=tool.name, description=ERASED, parameters={})


class PaidCall(BaseEvent):
    usage: Usage
    model: str = ""


class CallFailed(PaidCall):
    """A request that gave no reply, and may be billed all the same."""

    type: Literal["call_failed"] = "call_failed"
    error: str


class PaidReply(PaidCall):
    message: Message
    finish: FinishReason


class ModelReplied(PaidReply):
    type: Literal["model_replied"] = "model_replied"
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0
    """Those parts of `usage` that the provider reported."""
    dropped: tuple[str, ...] = Field((), exclude_if=lambda names: not names)
    """The settings that the model does not take, and answered without."""


class FunctionReturned(PaidReply):
    """A wrapped function's answer. If none of its model calls was captured, this counts as one, with no price."""

    type: Literal["function_returned"] = "function_returned"
    prompts_read: tuple[str, ...] = ()
    """The names that a function gave to `pinned_prompt`, or the version's files that a command was seen to read."""


class CommandRan(BaseEvent):
    """What the agent's command did, besides giving its answer."""

    type: Literal["command_ran"] = "command_ran"
    began: datetime
    status: int | None
    """None if it was stopped."""
    stderr: str
    changes: tuple[FileChange, ...]


class HistorySummarised(PaidReply):
    type: Literal["history_summarised"] = "history_summarised"
    first: str
    last: str
    """The runs that it covers. For a case, they are its exchanges' numbers."""
    is_usable: bool


class Sampled(PaidReply):
    """The step's last reply, asked for again to see whether it holds."""

    type: Literal["sampled"] = "sampled"

    @property
    def is_an_answer(self) -> bool:
        return self.finish == "stop" and bool(self.message.text.strip()) and not self.message.calls


class ConfidenceScored(BaseEvent):
    type: Literal["confidence_scored"] = "confidence_scored"
    confidence: float | None = None
    """None when no sample could be had."""
    signals: Signals | None = None
    is_calibrated: bool = False
    then: Literal["answer", "ask", "recall"] = "answer"
    """`recall` takes what a person answered before."""

    def __str__(self) -> str:
        if self.confidence is None:
            return "no confidence score, as no sample could be had"
        return f"confidence {self.confidence:.2f}{'' if self.is_calibrated else ' (not calibrated yet)'}"


class ShortcutTaken(BaseEvent):
    """A classifier answered, and the model was not asked."""

    type: Literal["shortcut_taken"] = "shortcut_taken"
    confidence: float


class ToolCalled(BaseEvent):
    type: Literal["tool_called"] = "tool_called"
    call: ToolCall
    captured: bool = False


class ToolStarted(BaseEvent):
    """Written before the tool runs. With no result after it, nobody knows whether the call took effect."""

    type: Literal["tool_started"] = "tool_started"
    repeatable: bool
    read_only: bool = False


class ToolReturned(BaseEvent):
    type: Literal["tool_returned"] = "tool_returned"
    call_id: str
    name: str
    outcome: ToolOutcome
    result: str


class Guarded(BaseEvent):
    """A guardrail or a breaker stopped something. The audit log has an entry for each."""

    type: Literal["guarded"] = "guarded"
    action: Literal["tool.denied", "breaker.tripped", "sandbox.denied"]
    guard: str


class QuestionAsked(BaseEvent):
    type: Literal["question_asked"] = "question_asked"
    question_id: QuestionId
    question: str
    options: tuple[str, ...]


class QuestionAnswered(BaseEvent):
    type: Literal["question_answered"] = "question_answered"
    question_id: QuestionId
    answer: str


class ChildrenSpawned(BaseEvent):
    type: Literal["children_spawned"] = "children_spawned"
    runs: tuple[RunId, ...]
    repeatable: bool
    """None of them has a tool that must not be called twice."""


class ValuePinned(BaseEvent):
    type: Literal["value_pinned"] = "value_pinned"
    value: JsonValue


class StepFinished(BaseEvent):
    type: Literal["step_finished"] = "step_finished"
    output: JsonValue
    jump: str | None = None


class StepFailed(BaseEvent):
    type: Literal["step_failed"] = "step_failed"
    error: str
    kind: str = ""
    """The name of the error's class."""
    then: Literal["retry", "branch", "stop"] = "stop"


class RunResumed(BaseEvent):
    type: Literal["run_resumed"] = "run_resumed"
    step: str = ""
    version: int | None
    switched_from: int | None = None
    after_crash: bool = False


Event = Annotated[
    StepStarted
    | PromptBuilt
    | ModelRequested
    | ModelReplied
    | CallFailed
    | FunctionReturned
    | CommandRan
    | HistorySummarised
    | Sampled
    | ConfidenceScored
    | ShortcutTaken
    | ToolCalled
    | ToolStarted
    | ToolReturned
    | Guarded
    | QuestionAsked
    | QuestionAnswered
    | ChildrenSpawned
    | ValuePinned
    | StepFinished
    | StepFailed
    | RunResumed,
    Field(discriminator="type"),
]
