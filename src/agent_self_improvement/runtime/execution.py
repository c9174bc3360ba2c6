"""What one run, and one attempt at one of its steps, carry through the kernel."""

from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from agent_self_improvement.contracts.artifacts import Blueprint, Workflow
from agent_self_improvement.contracts.budget import Budget
from agent_self_improvement.contracts.cases import Case
from agent_self_improvement.contracts.components.commands import Workspace
from agent_self_improvement.contracts.components.rollouts import ToolBackend
from agent_self_improvement.contracts.events import ModelReplied, ToolCalled
from agent_self_improvement.contracts.llm import CacheScope, Delta, LlmRequest, Message, ToolCall, ignore_text
from agent_self_improvement.contracts.overrides import RequestOverrides
from agent_self_improvement.contracts.runs import Run, RunStatus
from agent_self_improvement.memory.recall import MemoryScope, origin_of
from agent_self_improvement.runtime.durability.event_log import EventLog
from agent_self_improvement.runtime.durability.replay import CallHistory, StepHistory
from agent_self_improvement.runtime.history.conversation import Backlog
from agent_self_improvement.runtime.reflection_workflow import REFLECTION_WORKFLOW
from agent_self_improvement.runtime.tool_backends import LiveTools

if TYPE_CHECKING:
    from agent_self_improvement.runtime.functions.wrapped_function import WrappedFunction


@dataclass(frozen=True)
class Rollout:
    """The evaluation that a run belongs to. Its model calls are cached, and the toolbox lets no side effect run."""

    case: Case
    cache_scope: str
    workspace: Workspace | None = None
    """The case's copy of the folder, if the agent or the scorer is a command."""

    def for_child(self, place: str) -> "Rollout":
        return replace(self, cache_scope=f"{self.cache_scope}/{place}")


@dataclass
class Execution:
    """A run in progress."""

    blueprint: Blueprint
    event_log: EventLog
    history: tuple[Message, ...] = ()
    budget: Budget = field(default_factory=Budget)
    """The job's budget, if this run is part of one."""
    rollout: Rollout | None = None
    tool_backend: ToolBackend = field(default_factory=LiveTools)
    on_text: Callable[[Delta], None] = ignore_text
    tools: frozenset[str] | None = None
    """If given, only these of the version's tools are permitted."""
    if_interrupted: RunStatus = "cancelled"
    is_tied: bool = False
    """The run tried to move to the active version, and could not."""
    parent: "Execution | None" = None
    backlog: Backlog = field(default_factory=Backlog)
    entry: "WrappedFunction | None" = None
    """The wrapped function, if the user's program started this run by calling it."""
    allowance: Budget = field(init=False)
    """The run's own limit, which cached calls count against too. A child's draws on its parent's."""

    @property
    def run(self) -> Run:
        return self.event_log.run

    @property
    def is_live(self) -> bool:
        return self.rollout is None

    @property
    def case(self) -> Case | None:
        """The case under evaluation."""
        return self.rollout.case if self.rollout else None

    @property
    def overrides(self) -> RequestOverrides | None:
        return self.run.brief

    def cache_scope(self, place: str) -> CacheScope | None:
        """Where the model calls made at this place are cached. Those of a live run never are."""
        return CacheScope(f"{self.rollout.cache_scope}/{place}", self.rollout.case.id) if self.rollout else None

    @property
    def workflow(self) -> Workflow:
        if self.run.assignment:
            return self.run.assignment.workflow
        if self.run.is_reflection:
            return REFLECTION_WORKFLOW
        return self.blueprint.saved_workflows[self.run.workflow] if self.run.workflow else self.blueprint.workflow

    @property
    def memory_scope(self) -> MemoryScope:
        run, origin = self.run, origin_of(self.case) if self.case else None
        return MemoryScope(run.user, run.session, run.memory_revision, origin)

    @property
    def lineage(self) -> list["Execution"]:
        """From the root down to this one."""
        return [*self.parent.lineage, self] if self.parent else [self]


@dataclass
class Attempt:
    """One try at one step. What the log already holds is read back in order, and not done again."""

    execution: Execution
    path: str
    logged: StepHistory
    streams: bool
    run_child: Callable[[Execution], Awaitable[Run]]
    is_last: bool = True
    concluded: tuple[LlmRequest, str] | None = None
    """The request that ended its model/tool loop, and the reply."""
    is_text: bool = True
    """False when a wrapped function returned an object. Its caller gets that object, so no repair could reach them."""
    sources: set[str] = field(default_factory=set)
    """The ids of the cases, facts and other runs whose text the step's prompts quote."""

    def __post_init__(self) -> None:
        self.event_log = self.execution.event_log
        self._replies: Iterator[ModelReplied] = iter(self.logged.replies.copy())
        self._returned = iter(self.logged.returned.copy())
        self._calls = iter(self.logged.calls.copy())

    @property
    def run(self) -> Run:
        return self.event_log.run

    @property
    def blueprint(self) -> Blueprint:
        return self.execution.blueprint

    @property
    def on_text(self) -> Callable[[Delta], None]:
        hear = self.execution.on_text
        if not self.streams or hear is ignore_text:
            return ignore_text
        return hear if self.is_last else lambda delta: hear(replace(delta, is_aside=True))

    @property
    def address(self) -> str:
        return self.path if self.logged.attempt == 1 else f"{self.path}#{self.logged.attempt}"

    def log_request(self, request: LlmRequest, **fields: object) -> None:
        self.event_log.record_request(self.path, request, self.execution.backlog.earlier_turns, self.sources, **fields)

    def logged_reply(self) -> ModelReplied | None:
        return next(self._replies, None)

    def logged_return(self) -> str | None:
        return next(self._returned, None)

    def begin_call(self, call: ToolCall) -> CallHistory:
        """Logs the call, unless the log has its next one. A logged call that started wins, even after an edit."""
        for logged in self._calls:
            if logged.starts or logged.result or (logged.call == call and logged is self.logged.calls[-1]):
                return logged
        self.event_log.record(ToolCalled(step=self.path, call=call))
        return self.logged.calls[-1]
