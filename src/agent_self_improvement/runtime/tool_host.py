"""What a tool can ask of the kernel: to wait for a person, or to run children."""

import asyncio
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from agent_self_improvement.contracts.artifacts import Blueprint, Workflow
from agent_self_improvement.contracts.components.persistence import UnitOfWork
from agent_self_improvement.contracts.errors import InfrastructureError, InputError, SetupError
from agent_self_improvement.contracts.events import ChildrenSpawned, PromptBuilt, ToolReturned
from agent_self_improvement.contracts.ids import RunId
from agent_self_improvement.contracts.images import described, described_input
from agent_self_improvement.contracts.runs import ENDED, Assignment, Run, RunState, owner_of
from agent_self_improvement.contracts.settings import BreakerSettings
from agent_self_improvement.contracts.stored.questions import HumanInputRequest
from agent_self_improvement.contracts.tools import Tool, ToolDenied
from agent_self_improvement.runtime.durability import waits
from agent_self_improvement.runtime.durability.event_log import EventLog
from agent_self_improvement.runtime.durability.interrupts import RunInterrupt, side_by_side
from agent_self_improvement.runtime.durability.replay import CallHistory
from agent_self_improvement.runtime.execution import Attempt, Execution
from agent_self_improvement.workflows.graph import GraphChecker

QUOTING_EARLIER_RUNS = ("platform_api", "tasks", "epics", "workflow_discover")
"""What an outside tool said in one run can come back through these in another."""


@dataclass(frozen=True)
class HostRules:
    limits: BreakerSettings
    graphs: GraphChecker
    own_tools: Collection[str]
    """Those that are part of this product."""


@dataclass
class ToolHost:
    rules: HostRules
    attempt: Attempt
    call: CallHistory
    permitted: dict[str, Tool]
    deadline: asyncio.Timeout
    _asked: int = 0

    @property
    def blueprint(self) -> Blueprint:
        return self.attempt.execution.blueprint

    @property
    def workflow(self) -> Workflow:
        return self.attempt.execution.workflow

    @property
    def inputs(self) -> list[str]:
        root = self.attempt.execution.lineage[0]
        earlier = (described(turn.text, turn.images) for turn in root.history if turn.role == "user")
        return [*earlier, described_input(root.run)]

    @property
    def has_heard_outsiders(self) -> bool:
        root = self.attempt.execution.lineage[0]
        events = (event for event_log in root.event_log.with_descendants() for event in event_log.events)
        heard = {event.name for event in events if isinstance(event, ToolReturned) and event.outcome != "denied"}
        heard |= {turn.answers.name for turn in root.history if turn.answers}
        is_steered = owner_of(root.run) is not None or bool(root.run.brief and root.run.brief.context)
        return is_steered or not heard <= {*self.rules.own_tools} - {*QUOTING_EARLIER_RUNS}

    @property
    def recalled(self) -> set[str]:
        built = (event for event in self.attempt.event_log.events if isinstance(event, PromptBuilt))
        return {item.ref for event in built for item in event.included}

    @property
    def memory_pin(self) -> tuple[int | None, str | None]:
        memory_scope = self.attempt.execution.memory_scope
        return memory_scope.revision, memory_scope.blind_to

    @property
    def has_spawned(self) -> bool:
        return bool(self.call.children)

    async def ask(self, prompt: HumanInputRequest) -> str:
        self._require_repeatable()
        self._asked += 1
        return waits.ask(self.attempt, (self.call.number, self._asked), prompt)

    def follow(self, version: int | None) -> None:
        self._require_repeatable()
        if version != self.blueprint.number and not self.attempt.execution.lineage[0].is_tied:
            raise RunInterrupt("queued", follows_active=True)

    def spawn(self, assignments: Sequence[Assignment]) -> None:
        self._require_repeatable()
        self._require_room(len(assignments))
        for assignment in assignments:
            self._require_no_new_permission(assignment)
        event_log, children = self.attempt.event_log, [self._child(assignment) for assignment in assignments]

        def store(uow: UnitOfWork) -> None:
            for child in children:
                uow.runs.add(child, RunState("queued"))

        repeatable = all(self.permitted[name].traits.repeatable for each in assignments for name in each.tools)
        ids = tuple(child.id for child in children)
        event_log.commit(ChildrenSpawned(step=self.attempt.path, runs=ids, repeatable=repeatable), also=store)
        for child in children:
            event_log.adopt(child)

    async def join(self) -> list[Run]:
        self.deadline.reschedule(None)  # Children are bounded by their budget, and not by a tool's time limit.
        children = [self.attempt.event_log.children[child] for child in self.call.children]
        return await side_by_side(self._finish, children, len(children))

    async def _finish(self, event_log: EventLog) -> Run:
        parent, assignment = self.attempt.execution, event_log.run.assignment
        if event_log.run.status in ENDED or assignment is None:
            return event_log.run
        place = f"{self.attempt.address}/{self.call.number}/{self.call.children.index(event_log.run.id)}"
        child = Execution(
            parent.blueprint,
            event_log,
            budget=parent.budget,
            rollout=parent.rollout and parent.rollout.for_child(place),
            tool_backend=parent.tool_backend,
            tools=assignment.tools.intersection(self.permitted),
            if_interrupted="queued",
            parent=parent,
        )
        try:
            await self.attempt.run_child(child)
        except (InfrastructureError, SetupError, InputError):
            if not parent.is_live:
                raise
        if event_log.run.status not in ENDED:
            raise event_log.interrupt or RunInterrupt("queued")
        return event_log.run

    def _child(self, assignment: Assignment) -> Run:
        parent = self.attempt.execution.run
        return Run(
            **parent.model_dump(include={"variables", "user", "session", "version", "version_id", "memory_revision"}),
            id=RunId.random(),
            parent=parent.id,
            root=parent.root or parent.id,
            status="queued",
            input=assignment.input,
            assignment=assignment,
            workflow=assignment.workflow_name,
            workflow_id=assignment.workflow.id,
        )

    def _require_repeatable(self) -> None:
        if not self.call.repeatable:
            raise SetupError(
                f"{self.call.call.name} starts again from its top after a wait. "
                "Make that safe, and mark it @tool(idempotent=True)."
            )

    def _require_room(self, count: int) -> None:
        limits, started = self.rules.limits, self.attempt.event_log.family.children
        if len(self.attempt.execution.lineage) > limits.depth:
            raise ToolDenied(
                "depth", f"Children may nest only {limits.depth} deep (breakers.depth in asi.toml). Do this yourself."
            )
        if started + count > limits.children_a_run:
            raise ToolDenied(
                "children_a_run",
                f"A run may have {limits.children_a_run} children in all (breakers.children_a_run in asi.toml), "
                f"and this one has had {started}. Ask for fewer, or do this yourself.",
            )

    def _require_no_new_permission(self, assignment: Assignment) -> None:
        if beyond := assignment.tools.difference(self.permitted):
            raise ToolDenied(
                "permission",
                f"A child can have only tools that you have, and you lack: {', '.join(sorted(beyond))}. "
                f"Yours: {', '.join(self.permitted)}.",
            )
        if assignment.workflow not in self.blueprint.saved_workflows.values():
            self.rules.graphs.validate_draft(assignment.workflow, self.blueprint, assignment.tools)
