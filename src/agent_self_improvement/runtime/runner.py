"""Starts live runs, and carries stored ones on, in this process."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from agent_self_improvement.contracts.artifacts import Blueprint, CodeTool
from agent_self_improvement.contracts.components.engine import Processes
from agent_self_improvement.contracts.components.persistence import Store, UnitOfWork
from agent_self_improvement.contracts.errors import (
    Blocked,
    Conflict,
    ContextOverflow,
    InfrastructureError,
    InputError,
    Overloaded,
    SetupError,
    StoreError,
    unknown,
)
from agent_self_improvement.contracts.events import RunResumed
from agent_self_improvement.contracts.ids import ArtifactId, RunId
from agent_self_improvement.contracts.llm import Delta, RequestRejected, ignore_text
from agent_self_improvement.contracts.runs import Run, RunState, Task
from agent_self_improvement.contracts.stored.consolidation import REFLECTION_ID
from agent_self_improvement.runtime.durability import run_control
from agent_self_improvement.runtime.durability.event_log import EventLog
from agent_self_improvement.runtime.durability.leases import RunLease, is_held, state_of
from agent_self_improvement.runtime.execution import Execution
from agent_self_improvement.runtime.functions.wrapped_function import WrappedFunction
from agent_self_improvement.runtime.history import conversation
from agent_self_improvement.runtime.kernel import Kernel
from agent_self_improvement.runtime.limits.breakers import FAILURES, Breakers, Reading
from agent_self_improvement.versions import live_tests
from agent_self_improvement.versions.blueprints import Blueprints
from agent_self_improvement.versions.traffic import TrafficRouter

MOST_CRASHES = 5
FULL_QUEUE_SECONDS = 5
SECONDS_BETWEEN_LOOKS = 0.1


@dataclass
class Runner:
    store: Store
    blueprints: Blueprints
    breakers: Breakers
    processes: Processes
    kernel: Kernel
    most_queued: int
    observers: list[Callable[[Run], None]] = field(default_factory=list)
    """Each is shown a live run whenever this process stops work on it."""
    leases: set[RunLease] = field(default_factory=set)
    """Those that this process is working on."""

    def __post_init__(self) -> None:
        self.traffic = TrafficRouter(self.blueprints)

    async def run(
        self,
        task: Task,
        on_text: Callable[[Delta], None] = ignore_text,
        version: int | None = None,
        entry: WrappedFunction | None = None,
        run_id: RunId | None = None,
        may_exist: bool = False,
    ) -> Run:
        """A run that fails, for whatever reason, is stored and returned with its `error`."""
        is_served, run_id = run_id is not None, run_id or RunId.random()
        lease = RunLease(self.store, run_id, self.processes.name(), may_be_second=may_exist)
        execution, failures = await self.store.read_async(lambda uow: self._begin(uow, task, lease, version))
        self.kernel.require_loadable(execution.blueprint)
        if obstacle := self.kernel.obstacle(task.brief, execution.blueprint):
            raise InputError(obstacle)
        if failures.open_until:
            run = await execution.event_log.end("failed", error=str(failures))
        else:
            execution.on_text, execution.entry = on_text, entry
            if is_served:  # A server that stops has not cancelled it.
                execution.if_interrupted = "queued"
            with self._holding(lease):
                run = await self._execute(execution, failures.count > 0)
        if may_exist:
            _require_the_same(run, task)
        return await self.settle(run.id, on_text) if run.status in ("queued", "running") else run

    def enqueue(self, task: Task, run_id: RunId | None = None, version: int | None = None) -> Run:
        """With no version, it runs on the one that is active when a worker takes it. An id is used only once."""

        def add(uow: UnitOfWork) -> Run:
            if existing := run_id and uow.runs.get(run_id):
                _require_the_same(existing, task)
                return existing
            if uow.runs.has_queued(self.most_queued):
                raise Overloaded(
                    f"The queue is full, at {self.most_queued:,} runs (limits.queued_runs).", FULL_QUEUE_SECONDS
                )
            run = _new_run(task, self.blueprints.numbered_in(uow, version), run_id or RunId.random())
            uow.runs.add(run, RunState("queued", follows_active=version is None))
            return run.model_copy(update={"status": "queued"})

        images = (image.id for image in task.every_image if image.id)
        return self.store.start_write(add, ("queue", run_id or "", *images)).result()

    async def advance(
        self, root: RunId, on_text: Callable[[Delta], None] = ignore_text, *, can_wait: bool = False
    ) -> Run | None:
        """Takes a queued or abandoned run as far as it will go. None means that it was not there to be taken.

        One that `can_wait` stays in the queue while the failures breaker is open.
        """
        lease = RunLease(self.store, root, self.processes.name())

        def take(uow: UnitOfWork) -> tuple[Execution, bool] | None:
            run_state = state_of(uow, root)
            if run_state.status not in ("queued", "running") or is_held(run_state, self.processes):
                return None
            if can_wait and self.breakers.reading(self.breakers.failures(uow, uow.state.get().active)).open_until:
                return None
            execution = self._take_up(uow, run_control.find(uow, root), run_state, lease)
            return execution, self.breakers.failures(uow, execution.blueprint.number).amount > 0

        with self._holding(lease):
            taking = self.store.start_write(take, [root])
            try:
                taken = await asyncio.wrap_future(taking)
            except asyncio.CancelledError:
                if not taking.exception() and (taken := taking.result()):
                    taken[0].event_log.close("queued")
                raise
            if taken is None:
                return None
            execution, has_failures = taken
            if _keeps_crashing(execution.event_log):
                error = f"Its process died {MOST_CRASHES} times in a row at the same point. Look at its last step."
                return await execution.event_log.end("failed", error=error)
            execution.on_text = on_text
            return await self._execute(execution, has_failures)

    async def settle(self, root: RunId, on_text: Callable[[Delta], None] = ignore_text) -> Run:
        """The run once it has ended, or waits for a person, whichever process gets it there."""
        while True:
            was_taken = await self.advance(root, on_text) is not None
            status = (await self.store.read_async(lambda uow: state_of(uow, root))).status
            if status not in ("queued", "running"):
                return await self.store.read_async(lambda uow: run_control.find(uow, root))
            await asyncio.sleep(SECONDS_BETWEEN_LOOKS * (status == "running" and not was_taken))

    def _begin(self, uow: UnitOfWork, task: Task, lease: RunLease, version: int | None) -> tuple[Execution, Reading]:
        """A new run, which is not stored yet, and the failures breaker of its version."""
        state, (history, backlog) = uow.state.get(), conversation.before(uow, task)
        blueprint, trial_id = self.traffic.serving(uow, state, task, lease.root)
        tools = None
        if version is not None:  # A permission that has been taken back is gone from old versions too.
            blueprint, trial_id = self.blueprints.numbered_in(uow, version), None
            tools = frozenset(self.blueprints.active_at(uow, state).tools) | _written_tools(blueprint)
        run = _new_run(task, blueprint, lease.root, trial_id=trial_id, memory_revision=state.memory_revision)
        execution = Execution(blueprint, EventLog(run, lease), history, tools=tools, backlog=backlog)
        return execution, self.breakers.reading(self.breakers.failures(uow, blueprint.number))

    def _take_up(self, uow: UnitOfWork, run: Run, run_state: RunState, lease: RunLease) -> Execution:
        state, blueprint, is_tied = uow.state.get(), self.traffic.pinned(uow, run), False
        active = self.blueprints.active_at(uow, state)
        if run_state.follows_active:
            is_tied = run_control.obstacle_to_switch(run, blueprint, active) is not None
            blueprint = blueprint if is_tied else active
        if blueprint is active and run_state.follows_active and not run.events:  # Only a fresh run can join a trial.
            blueprint, trial_id = self.traffic.serving(uow, state, run, run.id)
            run = run.model_copy(update={"trial_id": trial_id})
        self.kernel.require_loadable(blueprint)
        lease.turn = run_state.turn + 1
        event_log = EventLog.restore(uow, run, lease)
        event_log.reopen(uow, blueprint, lease.state, after_crash=run_state.status == "running")
        # A permission that was taken back while the run waited is gone, whatever version it is pinned to.
        tools = frozenset(active.tools)
        if blueprint.number is None:  # What a candidate wrote for itself needs no permission.
            tools |= _written_tools(blueprint)
        history, backlog = conversation.before(uow, run, run.id, run.events)
        return Execution(
            blueprint, event_log, history, tools=tools, if_interrupted="queued", is_tied=is_tied, backlog=backlog
        )

    @contextmanager
    def _holding(self, lease: RunLease) -> Iterator[None]:
        self.leases.add(lease)
        try:
            yield
        finally:
            self.leases.discard(lease)

    async def _execute(self, execution: Execution, has_failures: bool) -> Run:
        is_counted = False
        try:
            with suppress(InfrastructureError):
                await self.kernel.run(execution)
            is_counted = not execution.run.is_reflection  # Which says nothing of whether the agent can answer.
        except (SetupError, InputError):
            pass  # The breaker does not count these, so a corrected setting works at once.
        finally:
            if execution.event_log.is_stored:
                for observe in self.observers:
                    observe(execution.run)
                with suppress(StoreError):  # The run is stored, and must be acknowledged even if a count is missed.
                    await self._count(execution.run, is_counted, has_failures)
        return execution.run

    async def _count(self, run: Run, is_counted: bool, has_failures: bool) -> None:
        is_failure = is_counted and run.status == "failed" and not _failed_for_its_request(run)
        is_recovery = is_counted and run.status == "completed" and has_failures

        def count(uow: UnitOfWork) -> None:
            live_tests.count_ending(uow, run, self.breakers.settings.failures)
            if is_failure:
                self.breakers.count_failure(uow, run.version)
            elif is_recovery:
                self.breakers.count_success(uow)

        if is_failure or is_recovery or live_tests.is_on_trial(run):
            await asyncio.wrap_future(self.store.start_write(count, [FAILURES]))


def _written_tools(blueprint: Blueprint) -> set[str]:
    return {tool.name for tool in blueprint.named(CodeTool).values()}


def _require_the_same(run: Run, task: Task) -> None:
    # The run's id stands for its token, which runs from the first release do not name.
    if any(getattr(run, name) != value for name, value in task if name != "token"):
        raise Conflict("That idempotency key was used for another request. Give each its own key.")


def _keeps_crashing(event_log: EventLog) -> bool:
    """A parent logs nothing while its children work, so their progress counts as its own."""
    last = event_log.events[-MOST_CRASHES:]
    if len(last) < MOST_CRASHES or not all(isinstance(event, RunResumed) and event.after_crash for event in last):
        return False
    events = (event for each in event_log.with_descendants() for event in each.events)
    return all(isinstance(event, RunResumed) or event.at <= last[0].at for event in events)


def _failed_for_its_request(run: Run) -> bool:
    """What one caller sends must not stop everyone's runs."""
    if run.cut_short and run.brief and run.brief.max_output_tokens:
        return True
    return run.failure in (RequestRejected.__name__, ContextOverflow.__name__, Blocked.__name__)


def _new_run(task: Task, blueprint: Blueprint, run_id: RunId, **pins: Any) -> Run:
    return Run(
        **vars(task),
        id=run_id,
        version=blueprint.number,
        version_id=blueprint.id,
        workflow_id=_workflow_id(task, blueprint),
        **pins,
    )


def _workflow_id(task: Task, blueprint: Blueprint) -> ArtifactId | None:
    if task.is_reflection and task.user is None:
        return REFLECTION_ID
    if task.workflow and task.workflow not in blueprint.saved_workflows:
        raise unknown("saved workflow", task.workflow, blueprint.saved_workflows)
    return blueprint.saved_workflows[task.workflow].id if task.workflow else None
