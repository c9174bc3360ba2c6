"""Starts live runs, and carries stored ones on, in this process."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError

from agent_self_improvement.contracts.artifacts import Blueprint, CodeTool
from agent_self_improvement.contracts.engine import Processes
from agent_self_improvement.contracts.errors import InputError, MachineryError, SetupError, unknown
from agent_self_improvement.contracts.ids import ArtifactId, RunId
from agent_self_improvement.contracts.llm import Delta
from agent_self_improvement.contracts.persistence import Store, UnitOfWork
from agent_self_improvement.contracts.records import explain
from agent_self_improvement.contracts.reflection import REFLECTION_ID
from agent_self_improvement.contracts.runs import Run, RunResumed, Standing, Task
from agent_self_improvement.contracts.text import stored_size
from agent_self_improvement.core import conversation, live_tests, run_control
from agent_self_improvement.core.blueprints import Blueprints
from agent_self_improvement.core.breakers import Breakers
from agent_self_improvement.core.claims import Claim, is_held, standing_of
from agent_self_improvement.core.execution import Execution
from agent_self_improvement.core.journal import Journal
from agent_self_improvement.core.kernel import Kernel
from agent_self_improvement.core.traffic import Traffic

MOST_CRASHES = 5
MAX_INPUT_CHARACTERS = 4_000_000
SECONDS_BETWEEN_LOOKS = 0.1


@dataclass
class Runner:
    store: Store
    blueprints: Blueprints
    breakers: Breakers
    processes: Processes
    kernel: Callable[[], Kernel]
    """Built on demand, so that listing and cancelling work even when the settings name a missing plugin."""
    claims: set[Claim] = field(default_factory=set)
    """Those that this process is working on."""

    def __post_init__(self) -> None:
        self.traffic = Traffic(self.blueprints)

    async def run(self, task: Task, on_text: Callable[[Delta], None], version: int | None = None) -> Run:
        """A run that fails, for whatever reason, is stored and returned with its `error`."""
        run_id = RunId.random()
        with self.store.read() as uow:
            state, (history, backlog) = uow.state.get(), conversation.before(uow, task)
            blueprint, trial_id = self.traffic.serving(uow, state, task, run_id)
            tools = None
            if version is not None:  # A permission that has been taken back is gone from old versions too.
                blueprint, trial_id = self.blueprints.numbered_in(uow, version), None
                tools = frozenset(
                    [
                        *self.blueprints.active_at(uow, state).tools,
                        *(it.name for it in blueprint.named(CodeTool).values()),
                    ]
                )
            failures = self.breakers.reading(self.breakers.failures(uow, blueprint.number))
        self._require_loadable(blueprint)
        run = _new_run(task, blueprint, run_id, trial_id=trial_id, memory_revision=state.memory_revision)
        journal = Journal(run, Claim(self.store, run.id, self.processes.name()))
        if failures.open_until:
            return journal.close("failed", error=str(failures))
        execution = Execution(blueprint, journal, history, on_text=on_text, tools=tools, backlog=backlog)
        run = await self._execute(execution, failures.count > 0)
        return await self.settle(run.id) if run.status == "queued" else run

    def enqueue(self, task: Task, run_id: RunId | None = None) -> Run:
        """It will run on the version that is active when a worker takes it. An id is used only once."""
        with self.store.write() as uow:
            if existing := run_id and uow.runs.get(run_id):
                return existing
            run = _new_run(task, self.blueprints.active_in(uow), run_id or RunId.random())
            uow.runs.add(run, Standing("queued", follows_active=True))
        return run.model_copy(update={"status": "queued"})

    async def advance(self, root: RunId) -> Run | None:
        """Takes a queued or abandoned run as far as it will go. None means that it was not there to be taken."""
        with self.store.write() as uow:
            standing = standing_of(uow, root)
            if standing.status not in ("queued", "running") or is_held(standing, self.processes):
                return None
            execution = self._take_up(uow, run_control.find(uow, root), standing)
            has_failures = self.breakers.failures(uow, execution.blueprint.number).amount > 0
        if _keeps_crashing(execution.journal):
            error = f"Its process died {MOST_CRASHES} times in a row at the same point. Look at its last step."
            return execution.journal.close("failed", error=error)
        return await self._execute(execution, has_failures)

    async def settle(self, root: RunId) -> Run:
        """The run once it has ended, or waits for a person, whichever process gets it there."""
        while True:
            if await self.advance(root) is None:
                await asyncio.sleep(SECONDS_BETWEEN_LOOKS * (self.standing(root).status == "running"))
            if self.standing(root).status not in ("queued", "running"):
                with self.store.read() as uow:
                    return run_control.find(uow, root)

    def standing(self, run_id: RunId) -> Standing:
        with self.store.read() as uow:
            return standing_of(uow, run_id)

    def _take_up(self, uow: UnitOfWork, run: Run, standing: Standing) -> Execution:
        state, blueprint, is_tied = uow.state.get(), self.traffic.pinned(uow, run), False
        active = self.blueprints.active_at(uow, state)
        if standing.follows_active:
            is_tied = run_control.obstacle_to_switch(run, blueprint, active) is not None
            blueprint = blueprint if is_tied else active
        if blueprint is active and standing.follows_active and not run.events:  # Only a fresh run can join a trial.
            blueprint, trial_id = self.traffic.serving(uow, state, run, run.id)
            run = run.model_copy(update={"trial_id": trial_id})
        self._require_loadable(blueprint)
        claim = Claim(self.store, run.id, self.processes.name(), standing.turn + 1)
        journal = Journal.restore(uow, run, claim)
        journal.reopen(uow, blueprint, claim.standing, after_crash=standing.status == "running")
        # A permission that was taken back while the run waited is gone, whatever version it is pinned to.
        tools = frozenset(active.tools)
        if blueprint.number is None:  # What a candidate wrote for itself needs no permission.
            tools |= {tool.name for tool in blueprint.named(CodeTool).values()}
        history, backlog = conversation.before(uow, run, run.id, run.events)
        return Execution(
            blueprint, journal, history, tools=tools, if_interrupted="queued", is_tied=is_tied, backlog=backlog
        )

    def _require_loadable(self, blueprint: Blueprint) -> None:
        """A tool that does not import is the operator's to mend, and should cost no run."""
        self.kernel().loop.toolbox.permitted(blueprint)

    async def _execute(self, execution: Execution, has_failures: bool) -> Run:
        with self._holding(execution.journal.claim):
            try:
                await self.kernel().run(execution)
            except MachineryError:
                pass
            except (SetupError, InputError):
                return execution.run  # The breaker does not count these, so a mended setting works at once.
            finally:
                live_tests.count_ending(self.store, execution.run, self.breakers.settings.failures)
        if execution.run.is_reflection:
            return execution.run  # It says nothing of whether the agent can answer.
        if execution.run.status == "failed":
            self.breakers.count_failure(execution.run.version)
        elif execution.run.status == "completed" and has_failures:
            self.breakers.count_success()
        return execution.run

    @contextmanager
    def _holding(self, claim: Claim | None) -> Iterator[None]:
        assert claim, "a live run is stored"
        self.claims.add(claim)
        try:
            yield
        finally:
            self.claims.discard(claim)


def _keeps_crashing(journal: Journal) -> bool:
    """A parent logs nothing while its children work, so their progress counts as its own."""
    last = journal.events[-MOST_CRASHES:]
    if len(last) < MOST_CRASHES or not all(isinstance(event, RunResumed) and event.after_crash for event in last):
        return False
    events = (event for each in journal.with_descendants() for event in each.events)
    return all(isinstance(event, RunResumed) or event.at <= last[0].at for event in events)


def task_from(text: str, variables: object, **fields: str | None) -> Task:
    try:
        task = Task.model_validate({"input": text, "variables": variables or {}, **fields})
        stored_size(task.model_dump())
    except ValidationError as error:
        raise InputError(f"{explain(error)}. Give text, and variables that JSON can hold.") from None
    except ValueError:
        raise InputError(
            "The input holds bytes that are not UTF-8 text, or is nested too deeply. Decode or flatten it."
        ) from None
    if task.is_reflection:
        raise InputError(f"{task.workflow} reads every user's runs. Start it with `asi reflect`, or from a schedule.")
    if not task.input.strip():
        raise InputError("The input is empty. Give the agent some text to answer.")
    if task.user is not None and not task.user.strip():
        raise InputError("The user's name is empty. Give one, or leave it out for a run of your own.")
    if len(task.input) > MAX_INPUT_CHARACTERS:
        raise InputError(f"The input is over the limit of {MAX_INPUT_CHARACTERS:,} characters. Shorten it.")
    return task


def _new_run(task: Task, blueprint: Blueprint, run_id: RunId, **pins: Any) -> Run:
    return Run(
        **dict(task),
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
