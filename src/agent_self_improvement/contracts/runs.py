"""A run is one task on one pinned version, told as an ordered log of events."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field, JsonValue

from agent_self_improvement.contracts.artifacts import Workflow
from agent_self_improvement.contracts.budget import Usage
from agent_self_improvement.contracts.context import ContextItem
from agent_self_improvement.contracts.ids import (
    ArtifactId,
    FeedbackId,
    LiveTestId,
    QuestionId,
    RunId,
    TaskId,
    VersionId,
)
from agent_self_improvement.contracts.llm import FinishReason, Message, ToolCall
from agent_self_improvement.contracts.overrides import RequestOverrides
from agent_self_improvement.contracts.records import Record, digest, now
from agent_self_improvement.contracts.stored.confidence import Signals

RunStatus = Literal["queued", "running", "waiting", "paused", "completed", "failed", "cancelled"]
LateOutcome = Literal["good", "bad"]
ToolOutcome = Literal["ran", "recorded", "not_run", "answered", "refused", "denied", "outage", "passed_on"]

ENDED = ("completed", "failed", "cancelled")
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
    | ModelReplied
    | CallFailed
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


class Task(Record):
    input: str
    variables: dict[str, JsonValue] = {}
    user: str | None = None
    session: str | None = None
    workflow: str | None = None
    """The name of a saved workflow, to run in place of the main one."""
    brief: RequestOverrides | None = None
    history: tuple[Message, ...] = ()
    """The earlier turns, when an application keeps them itself. Otherwise they are the session's."""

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


class Run(Task):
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
    """It is a past conversation from a file, which no version of this agent answered."""
    status: RunStatus = "running"
    output: str = ""
    cut_short: bool = False
    """A step's last reply stopped at the limit on tokens, so the output may be incomplete."""
    error: str | None = None
    confidence: float | None = None
    """The chance that the model's own answer is right, if it was scored."""
    usage: Usage = Usage()
    """With that of its children."""
    started_at: datetime = Field(default_factory=now)
    ended_at: datetime | None = None
    events: tuple[Event, ...] = ()

    @property
    def calls(self) -> tuple[ToolCall, ...]:
        """Every tool call that the model asked for, whether or not it ran."""
        return tuple(event.call for event in self.events if isinstance(event, ToolCalled))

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

    @property
    def tool_turns(self) -> list[Message]:
        """The model's calls just as it made them, and the results that it got. Calls that were passed on have none."""
        turns: list[Message] = []
        for event in self.events:
            if isinstance(event, ModelReplied) and event.message.calls:
                turns.append(event.message)
            elif isinstance(event, ToolCalled):
                call = event.call
            elif isinstance(event, ToolReturned) and event.outcome != "passed_on":
                turns.append(Message(role="tool", text=event.result, answers=call))
        return turns

    @property
    def passed_on(self) -> list[ToolCall]:
        """The calls that are the application's to make."""
        theirs = {tool.name for tool in self.brief.tools} if self.brief else set()
        return [call for call in self.calls if call.name in theirs]

    @property
    def turns(self) -> list[Message]:
        """The run as part of a conversation. Its tool calls stay native: told in prose, a model learns to fake them."""
        turns = [Message(role="user", text=self.input)]
        asked: dict[str, ToolCall] = {}
        for event in self.events:
            if isinstance(event, ToolCalled):
                asked[event.step] = event.call
            elif isinstance(event, ToolReturned):
                # Ids need only be unique within a run, and here several runs share a prompt.
                call = asked[event.step].model_copy(update={"id": digest(self.id, len(turns))[:9]})
                turns += [
                    Message(role="assistant", calls=(call,)),
                    Message(role="tool", text=event.result, answers=call),
                ]
        return [*turns, Message(role="assistant", text=self.output)]


@dataclass(frozen=True)
class Standing:
    """Who may carry a run on. A child's owner is its root's."""

    status: RunStatus
    turn: int = 0
    """Goes up whenever the run changes hands, which shuts out whoever had it before."""
    owner: str | None = None
    lease: float = 0.0
    """The Unix time at which a silent owner counts as dead."""
    follows_active: bool = False
    """It is to carry on with the version that is active then."""


class Feedback(Record):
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
        """All that it says, as one rating: the worse of the two, if it also says whether the task succeeded."""
        return min((float(each) for each in (self.rating, self.succeeded) if each is not None), default=None)
