"""What one run, and one attempt at one of its steps, carry through the kernel."""

from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from agent_self_improvement.contracts.artifacts import Blueprint, Workflow
from agent_self_improvement.contracts.budget import Budget
from agent_self_improvement.contracts.cases import Case
from agent_self_improvement.contracts.llm import CacheScope, Delta, LlmRequest, Message, ToolCall, ignore_text
from agent_self_improvement.contracts.runs import ModelReplied, Run, RunStatus, ToolCalled
from agent_self_improvement.contracts.stored.consolidation import REFLECTION_WORKFLOW
from agent_self_improvement.memory.recall import MemoryScope, origin_of
from agent_self_improvement.runtime.durability.event_log import EventLog
from agent_self_improvement.runtime.durability.replay import CallHistory, StepHistory
from agent_self_improvement.runtime.history.conversation import Backlog

if TYPE_CHECKING:
    from agent_self_improvement.runtime.answering.wrapped_function import WrappedFunction


@dataclass(frozen=True)
class Rehearsal:
    """Marks a run as an evaluation: its model calls are cached, and nothing with side effects runs."""

    case: Case
    cache_scope: str


@dataclass
class Execution:
    blueprint: Blueprint
    event_log: EventLog
    history: tuple[Message, ...] = ()
    budget: Budget = field(default_factory=Budget)
    """That of the job, if this run is part of one."""
    rehearsal: Rehearsal | None = None
    on_text: Callable[[Delta], None] = ignore_text
    tools: frozenset[str] | None = None
    """Narrows the version's."""
    if_interrupted: RunStatus = "cancelled"
    is_tied: bool = False
    """It tried to move to the active version, and could not."""
    parent: "Execution | None" = None
    backlog: Backlog = field(default_factory=Backlog)
    entry: "WrappedFunction | None" = None
    """The call that is waiting in the user's own program, if it was that which started the run."""
    allowance: Budget = field(init=False)
    """The run's own limit, which cached calls count against too. A child's draws on its parent's."""

    @property
    def run(self) -> Run:
        return self.event_log.run

    @property
    def workflow(self) -> Workflow:
        if self.run.assignment:
            return self.run.assignment.workflow
        if self.run.is_reflection:
            return REFLECTION_WORKFLOW
        return self.blueprint.saved_workflows[self.run.workflow] if self.run.workflow else self.blueprint.workflow

    @property
    def memory_scope(self) -> MemoryScope:
        run, origin = self.run, origin_of(self.rehearsal.case) if self.rehearsal else None
        return MemoryScope(run.user, run.session, run.memory_revision, origin)

    @property
    def lineage(self) -> list["Execution"]:
        """From the root down to this one."""
        return [*self.parent.lineage, self] if self.parent else [self]


@dataclass
class Attempt:
    """One try at one step. What the trail already holds is read back in order, and not done again."""

    execution: Execution
    path: str
    trail: StepHistory
    streams: bool
    run_child: Callable[[Execution], Awaitable[Run]]
    is_last: bool = True
    concluded: tuple[LlmRequest, str] | None = None
    """The request that ended its model/tool loop, and the reply."""
    is_text: bool = True
    """False when a wrapped function returned an object. Its caller gets that object, so no repair could reach them."""

    def __post_init__(self) -> None:
        self.event_log = self.execution.event_log
        self._replies: Iterator[ModelReplied] = iter(self.trail.replies.copy())
        self._calls = iter(self.trail.calls.copy())

    @property
    def on_text(self) -> Callable[[Delta], None]:
        hear = self.execution.on_text
        if not self.streams or hear is ignore_text:
            return ignore_text
        return hear if self.is_last else lambda delta: hear(replace(delta, is_aside=True))

    @property
    def address(self) -> str:
        return self.path if self.trail.attempt == 1 else f"{self.path}#{self.trail.attempt}"

    @property
    def cache_scope(self) -> CacheScope | None:
        rehearsal = self.execution.rehearsal
        return CacheScope(f"{rehearsal.cache_scope}/{self.address}", rehearsal.case.id) if rehearsal else None

    def logged_reply(self) -> ModelReplied | None:
        return next(self._replies, None)

    def begin_call(self, call: ToolCall) -> CallHistory:
        """A call that began stands, even if an edit has since changed the step. One that never began gives way."""
        for logged in self._calls:
            if logged.starts or logged.result or (logged.call == call and logged is self.trail.calls[-1]):
                return logged
        self.event_log.record(ToolCalled(step=self.path, call=call))
        return self.trail.calls[-1]
