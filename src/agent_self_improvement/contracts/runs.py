"""A run is one task on one pinned version, told as an ordered log of events."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Literal, Protocol

from pydantic import Field, JsonValue

from agent_self_improvement.contracts.artifacts import Workflow
from agent_self_improvement.contracts.budget import Usage
from agent_self_improvement.contracts.events import (
    ConfidenceScored,
    Event,
    ModelReplied,
    ShortcutTaken,
    StepFailed,
    ToolCalled,
)
from agent_self_improvement.contracts.ids import (
    ArtifactId,
    FeedbackId,
    LiveTestId,
    RunId,
    TaskId,
    VersionId,
)
from agent_self_improvement.contracts.images import Image, Images
from agent_self_improvement.contracts.llm import Message, ToolCall
from agent_self_improvement.contracts.overrides import RequestOverrides
from agent_self_improvement.contracts.records import Record, now
from agent_self_improvement.text.display import Displayable
from agent_self_improvement.text.words import bare

if TYPE_CHECKING:
    from agent_self_improvement.contracts.trajectory import Trajectory

RunStatus = Literal["queued", "running", "waiting", "paused", "completed", "failed", "cancelled"]
LateOutcome = Literal["good", "bad"]

ENDED = ("completed", "failed", "cancelled")
REFLECTION = "asi:reflection"
"""The built-in workflow. No saved one or draft can have a colon in its name, so none can pose as it."""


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

    def corrects(self, run: Run) -> bool:
        return bool(self.correction or (self.expected and bare(self.expected) != bare(run.output)))

    @property
    def mark(self) -> float | None:
        """The rating and the task's success as one number from 0 to 1: the lower, if both are given."""
        return min((float(each) for each in (self.rating, self.succeeded) if each is not None), default=None)

    def _main_fields(self) -> dict[str, object]:
        return self.model_dump(exclude={"id", "key", "created_at"}, exclude_defaults=True)


SESSION_OWNER = "session:"


def heard_on(run: Run, feedback: Iterable[Feedback]) -> list[Feedback]:
    """Leaves out what one end user said of another's run."""
    return [each for each in feedback if None in (each.user, run.user) or each.user == run.user]


class Owned(Protocol):
    """A run, a tool's view of one, or a case's label."""

    @property
    def user(self) -> str | None: ...

    @property
    def session(self) -> str | None: ...


def owner_of(owned: Owned) -> str | None:
    """A session with no user may be anyone's, so it counts as a user of its own. None is the operator."""
    return SESSION_OWNER + owned.session if owned.user is None and owned.session else owned.user


def session_of(owner: str) -> str | None:
    """The session that this owner stands for, if it is no named user."""
    return owner.removeprefix(SESSION_OWNER) if owner.startswith(SESSION_OWNER) else None


def is_the_operators(run: Run) -> bool:
    return owner_of(run) is None and not run.imported
