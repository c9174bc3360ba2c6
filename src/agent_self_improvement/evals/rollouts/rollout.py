"""A rollout runs a version on a case, in an environment. Each turn goes through the same kernel as a live run."""

from dataclasses import dataclass, field
from typing import cast

from pydantic import JsonValue

from agent_self_improvement.contracts.artifacts import Blueprint
from agent_self_improvement.contracts.budget import Usage
from agent_self_improvement.contracts.cases import Case
from agent_self_improvement.contracts.components.commands import Workspace
from agent_self_improvement.contracts.components.rollouts import (
    Environment,
    RolloutRun,
    StatefulBackend,
    ToolBackend,
    User,
)
from agent_self_improvement.contracts.errors import AgentFailure
from agent_self_improvement.contracts.events import Slice
from agent_self_improvement.contracts.ids import RunId
from agent_self_improvement.contracts.jobs import Job
from agent_self_improvement.contracts.llm import Message
from agent_self_improvement.contracts.overrides import RequestOverrides
from agent_self_improvement.contracts.records import digest
from agent_self_improvement.contracts.runs import Run
from agent_self_improvement.contracts.trajectory import Exchange
from agent_self_improvement.runtime.answering.overrides import without_tools
from agent_self_improvement.runtime.durability.event_log import EventLog
from agent_self_improvement.runtime.execution import Execution, Rollout
from agent_self_improvement.runtime.functions.wrapped_function import capture_notice
from agent_self_improvement.runtime.history.conversation import Backlog
from agent_self_improvement.runtime.kernel import Kernel


async def roll_out(
    kernel: Kernel,
    blueprint: Blueprint,
    case: Case,
    environment: Environment,
    job: Job,
    user: User | None = None,
    workspace: Workspace | None = None,
) -> RolloutRun:
    """The finished run, which is not stored among the live runs. With no `user`, the case's input is the only turn."""
    async with environment(case) as backend:
        start_state = await _state_of(backend)  # Read first, so that a state that cannot be read costs nothing.
        turns = _Turns(kernel, blueprint, case, backend, job, [*case.history], workspace)
        await (turns.converse(user) if user else turns.take(case.input))
        run = turns.as_one_run(start_state, await _state_of(backend))
    if notice := capture_notice(run):
        job.announce(notice)
    return run


def cache_scope(case: Case, job: Job) -> str:
    return digest(job.cache_scope, case.id, case.stamp)


async def _state_of(backend: ToolBackend) -> JsonValue:
    is_stateful = issubclass(type(backend), StatefulBackend)  # `isinstance` would inspect the Protocol at every call.
    return await cast(StatefulBackend, backend).state() if is_stateful else None


@dataclass
class _Turns:
    """The agent's side of one rollout. Each turn is a run that has the earlier ones as its history, as in a session."""

    kernel: Kernel
    blueprint: Blueprint
    case: Case
    backend: ToolBackend
    job: Job
    history: list[Message]
    workspace: Workspace | None
    logs: list[EventLog] = field(default_factory=list)
    exchanges: list[Exchange] = field(default_factory=list)
    backlog: Backlog = field(default_factory=Backlog)
    error: str | None = None

    def __post_init__(self) -> None:
        self._rollout = Rollout(self.case, cache_scope(self.case, self.job), self.workspace)
        # A function that keeps its own history needs a session to keep it under.
        self._session = RunId.random() if self.case.is_conversation else None

    async def converse(self, user: User) -> None:
        stateful = self.backend if isinstance(self.backend, StatefulBackend) else None
        while not (self.error or (self.logs and stateful and await stateful.is_done())):
            try:
                said = await user.speak(self.exchanges)
            except AgentFailure as out_of_turns:
                self.error = str(out_of_turns)
                return
            if said.leaves:
                if said.text:
                    self._add_exchange(said.text, "", 0)
                return
            self._remember(await self.take(said.text))

    async def take(self, text: str) -> Run:
        case, blueprint, earlier = self.case, self.blueprint, len(self.logs)
        start = Run(
            id=RunId.random(),
            version=blueprint.number,
            version_id=blueprint.id,
            memory_revision=self.job.memory_revision or 0,
            input=text,
            images=() if earlier else case.images,
            variables=case.variables,
            session=self._session,
            brief=self._brief(),
        )
        self.logs.append(log := self.logs[-1].following(start) if earlier else EventLog(start))
        rollout = self._rollout.for_child(f"turn {earlier + 1}") if earlier else self._rollout
        run = await self.kernel.run(
            Execution(blueprint, log, tuple(self.history), self.job.budget, rollout, self.backend, backlog=self.backlog)
        )
        self.error = run.error
        return run

    def as_one_run(self, start_state: JsonValue, state: JsonValue) -> RolloutRun:
        runs = [log.run for log in self.logs]
        whole = {
            "input": runs[0].input,
            "images": runs[0].images,
            "status": "failed" if self.error else runs[-1].status,
            "error": self.error,
            "cut_short": any(run.cut_short for run in runs),
            "usage": sum((run.usage for run in runs), Usage()),
            "started_at": runs[0].started_at,
            "events": tuple(event for run in runs for event in run.events),
        }
        return RolloutRun(**vars(runs[-1]) | whole, exchanges=self.exchanges, start_state=start_state, state=state)

    def _brief(self) -> RequestOverrides | None:
        """A logged run lists the tools of its day. An agent that brings its own, as a function does, takes none."""
        brief = self.case.brief and without_tools(self.case.brief, self.blueprint.tools)
        if brief and self.case.label and self.kernel.obstacle(brief, self.blueprint):
            return without_tools(brief, [tool.name for tool in brief.tools])
        return brief

    def _remember(self, run: Run) -> None:
        # Tool calls' ids come from the run's. A random one would change every later request, and miss the cache.
        trajectory = run.trajectory.model_copy(update={"run_id": RunId.of(len(self.logs))})
        self.history += trajectory.turns
        self._add_exchange(run.input, run.output, len(trajectory.entries))

    def _add_exchange(self, text: str, answer: str, entries: int) -> None:
        start = self.exchanges[-1].entries.stop if self.exchanges else 0
        self.exchanges.append(Exchange(input=text, output=answer, entries=Slice(start=start, stop=start + entries)))
