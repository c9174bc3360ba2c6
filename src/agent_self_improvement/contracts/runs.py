"""A run is one task on one pinned version, told as an ordered log of events."""

from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field, JsonValue

from agent_self_improvement.contracts.artifacts import Workflow
from agent_self_improvement.contracts.budget import Usage
from agent_self_improvement.contracts.components.commands import FileChange
from agent_self_improvement.contracts.components.context import ContextItem
from agent_self_improvement.contracts.ids import (
    ArtifactId,
    FeedbackId,
    LiveTestId,
    QuestionId,
    RunId,
    TaskId,
    VersionId,
)
from agent_self_improvement.contracts.images import Image, Images
from agent_self_improvement.contracts.llm import FinishReason, Message, ToolCall, ToolSpec
from agent_self_improvement.contracts.overrides import RequestOverrides
from agent_self_improvement.contracts.records import Record, now
from agent_self_improvement.contracts.stored.confidence import Signals
from agent_self_improvement.text.display import Displayable

if TYPE_CHECKING:
    from agent_self_improvement.contracts.trajectory import Trajectory

RunStatus = Literal["queued", "running", "waiting", "paused", "completed", "failed", "cancelled"]
LateOutcome = Literal["good", "bad"]
ToolOutcome = Literal["ran", "recorded", "not_run", "answered", "refused", "denied", "outage", "passed_on"]

ENDED = ("completed", "failed", "cancelled")
ERASED = "(erased)"
REFLECTION = "asi:reflection"
"""The built-in workflow. No saved one or draft can have a colon in its name, so none can pose as it."""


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


class GatewayOrigin(Record):
    """What a later request to the gateway may take from a run."""

    can_be_continued: bool = False
    """A later request may name it in `previous_response_id`."""
    system_messages: tuple[str, ...] = ()
    """Those that such a request inherits."""


class Task(Record):
    input: str
    images: Images = ()
    """Those that came with the input."""
    variables: dict[str, JsonValue] = {}
    user: str | None = None
    session: str | None = None
    workflow: str | None = None
    """The name of a saved workflow, to run in place of the main one."""
    brief: RequestOverrides | None = None
    """What an application sent along with the input, such as its own system message and tools."""
    history: tuple[Message, ...] = ()
    """The earlier turns, when an application keeps them itself. Otherwise they are the session's."""
    token: str | None = Field(None, exclude_if=lambda name: name is None)
    """The name of the API token that sent it."""
    gateway: GatewayOrigin | None = Field(None, exclude_if=lambda origin: origin is None)

    @property
    def every_image(self) -> list[Image]:
        turns = (*self.history, *(self.brief.since if self.brief else ()))
        return [*self.images, *(image for turn in turns for image in turn.images)]

    @property
    def is_reflection(self) -> bool:
        return self.workflow == REFLECTION


class Assignment(Record):
    """What a parent hands to a child."""

    input: str
    workflow: Workflow
    workflow_name: str | None = None
    tools: frozenset[str]
    max_calls: int | None = None
    max_usd: float | None = None
    task_id: TaskId | None = None


class Run(Displayable, Task):
    id: RunId
    parent: RunId | None = None
    root: RunId | None = None
    """The run at the top of a child's family."""
    assignment: Assignment | None = None
    workflow_id: ArtifactId | None = None
    version: int | None
    """None for a candidate, and for an imported run."""
    version_id: VersionId
    memory_revision: int = 0
    trial_id: LiveTestId | None = None
    """The trial that gave this run to its candidate."""
    imported: bool = False
    """The run is a past conversation from a file. No version of this agent answered it."""
    status: RunStatus = "running"
    output: str = ""
    cut_short: bool = False
    """A step's last reply stopped at the limit on tokens, so the output may be incomplete."""
    error: str | None = None
    confidence: float | None = None
    """The chance that the model's own answer is right, if it was scored."""
    usage: Usage = Usage()
    """Includes that of its children."""
    started_at: datetime = Field(default_factory=now)
    ended_at: datetime | None = None
    events: tuple[Event, ...] = ()

    @property
    def trajectory(self) -> "Trajectory":
        """What happened in the run. `agent.runs.trajectory(id)` also fills in the turns of a session's earlier runs."""
        from agent_self_improvement.contracts.trajectory import Trajectory

        return Trajectory.of(self)

    @property
    def calls(self) -> tuple[ToolCall, ...]:
        """Every tool call that the model asked for, whether or not it ran."""
        return tuple(event.call for event in self.events if isinstance(event, ToolCalled))

    @property
    def dropped_settings(self) -> tuple[str, ...]:
        """The settings, such as a temperature or a seed, that a model of this run does not take."""
        return tuple(sorted({name for it in self.events if isinstance(it, ModelReplied) for name in it.dropped}))

    @property
    def scored(self) -> ConfidenceScored | None:
        return next((event for event in reversed(self.events) if isinstance(event, ConfidenceScored)), None)

    @property
    def failure(self) -> str | None:
        """The kind of error that stopped its last step."""
        kinds = (event.kind for event in reversed(self.events) if isinstance(event, StepFailed))
        return next(kinds, None) if self.status == "failed" else None

    @property
    def took_shortcut(self) -> bool:
        return any(isinstance(event, ShortcutTaken) for event in self.events)

    def _main_fields(self) -> dict[str, object]:
        return {name: getattr(self, name) for name in ("id", "status", "version", "input", "output", "error", "usage")}


@dataclass(frozen=True)
class RunState:
    """A run's status and lease: which process may carry it on. A child has its root's owner."""

    status: RunStatus
    turn: int = 0
    """A fencing token. It goes up whenever the run changes owner, so the last owner can write no more."""
    owner: str | None = None
    lease: float = 0.0
    """The Unix time at which a silent owner counts as dead."""
    follows_active: bool = False
    """When it is resumed, the run moves to whichever version is active."""


class Feedback(Displayable, Record):
    id: FeedbackId
    run_id: RunId
    rating: float | None = Field(None, ge=0, le=1)
    correction: str | None = None
    expected: str | None = None
    comment: str | None = None
    """Why the rating was given, or what came of the run. Unlike a correction, it is not remembered."""
    completed: bool | None = None
    """Whether the user's task got done."""
    outcome: LateOutcome | None = None
    """How it turned out later."""
    user: str | None = None
    """The end user who gave it. None is the operator."""
    by: str | None = Field(None, exclude_if=lambda name: name is None)
    """The name of the operator's token, if an operator gave it through the server."""
    share: bool = False
    """The operator chose to give their correction or right answer to everyone."""
    key: str | None = None
    """The sender's idempotency key."""
    created_at: datetime = Field(default_factory=now)

    @property
    def succeeded(self) -> bool | None:
        return self.completed if self.outcome is None else self.outcome == "good"

    @property
    def mark(self) -> float | None:
        """The rating and the task's success as one number from 0 to 1: the lower, if both are given."""
        return min((float(each) for each in (self.rating, self.succeeded) if each is not None), default=None)

    def _main_fields(self) -> dict[str, object]:
        return self.model_dump(exclude={"id", "key", "created_at"}, exclude_defaults=True)
