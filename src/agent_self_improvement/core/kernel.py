"""The one execution path. Live runs and experiments both walk a version's workflow here."""

import asyncio
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from pydantic import JsonValue

from agent_self_improvement.contracts.artifacts import Step
from agent_self_improvement.contracts.errors import AgentFailure, AsiError, MachineryError
from agent_self_improvement.contracts.runs import Run, StepFailed, StepFinished, StepStarted
from agent_self_improvement.contracts.workflow import END, NodeType
from agent_self_improvement.core import graph
from agent_self_improvement.core.execution import Execution
from agent_self_improvement.core.tool_loop import ToolLoop


@dataclass
class _Walk:
    """How far a run has come. It is also the StepContext that node types see."""

    loop: ToolLoop
    execution: Execution
    step: str = ""
    outputs: dict[str, JsonValue] = field(default_factory=dict)
    previous: str = ""
    error: str = ""

    def render(self, template: str) -> str:
        run = self.execution.run
        known = {"input": run.input, "previous": self.previous, "error": self.error}
        return self.loop.composer.render(template, {**run.variables, **known, "steps": self.outputs})

    async def converse(self, message: str | None = None, *, tools: Iterable[str] | None = None) -> str:
        return await self.loop.converse(self.execution, self.step, message, tools)


@dataclass(frozen=True)
class Kernel:
    loop: ToolLoop
    node_types: Mapping[str, NodeType]

    async def run(self, execution: Execution) -> Run:
        """The agent's own failure ends as a failed run. Any other is logged as one, and raised."""
        journal = execution.journal
        try:
            output = await self._walk(_Walk(self.loop, execution))
        except AgentFailure as failure:
            return journal.close("failed", error=str(failure))
        except asyncio.CancelledError:
            journal.close("cancelled")
            raise
        except Exception as error:
            journal.close("failed", error=str(error) if isinstance(error, AsiError) else repr(error))
            raise
        return journal.close("completed", output=output)

    async def _walk(self, walk: _Walk) -> str:
        workflow = walk.execution.blueprint.workflow
        steps, successors = {step.name: step for step in workflow.steps}, graph.successors(workflow)
        name = workflow.steps[0].name
        while name != END:
            step = steps[name]
            try:
                walk.outputs[name] = walk.previous = await self._retry(step, walk)
                name = successors[name]
            except _handled_by_policy(walk.execution) as failure:
                if step.on_failure is None:
                    raise
                walk.error, name = str(failure), step.on_failure
        return walk.previous

    async def _retry(self, step: Step, walk: _Walk) -> str:
        side_effects_before = walk.execution.side_effects
        for attempt in range(1, step.retries + 1):
            try:
                return await self._attempt(step, attempt, walk)
            except _handled_by_policy(walk.execution):
                if walk.execution.side_effects > side_effects_before:
                    raise  # Starting again could issue the same refund twice.
        return await self._attempt(step, step.retries + 1, walk)

    async def _attempt(self, step: Step, attempt: int, walk: _Walk) -> str:
        journal, walk.step = walk.execution.journal, step.name
        journal.record(StepStarted(step=step.name, attempt=attempt))
        try:
            output = await self._within_time(step, walk)
        except AsiError as error:
            journal.record(StepFailed(step=step.name, error=str(error)))
            raise
        journal.record(StepFinished(step=step.name, output=output))
        return output

    async def _within_time(self, step: Step, walk: _Walk) -> str:
        try:
            async with asyncio.timeout(step.timeout):
                return await self.node_types[step.type].run(step.config, walk)
        except TimeoutError:
            raise MachineryError(f"Step {step.name!r} took over {step.timeout} s. Raise its timeout.") from None


def _handled_by_policy(execution: Execution) -> tuple[type[AsiError], ...]:
    """In an experiment an outage takes no failure branch, or that branch's answer would be scored."""
    return (AgentFailure,) if execution.rehearsal else (AgentFailure, MachineryError)
