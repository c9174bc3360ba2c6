"""The one execution path. Live runs, resumed runs, children and experiments all walk a workflow here.

To resume is to walk again from the top: a step that the log shows as finished gives its output, and is not run.
"""

import asyncio
import math
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import Literal, cast

from pydantic import JsonValue

from agent_self_improvement.contracts.artifacts import Blueprint, Step
from agent_self_improvement.contracts.budget import Budget
from agent_self_improvement.contracts.components.prompts import PromptComposer
from agent_self_improvement.contracts.components.workflow import END, Jump, Values
from agent_self_improvement.contracts.errors import AgentFailure, AsiError, BreakerOpen, InfrastructureError, StoreError
from agent_self_improvement.contracts.events import Guarded, StepFailed, StepFinished, StepStarted
from agent_self_improvement.contracts.llm import Delta
from agent_self_improvement.contracts.overrides import RequestOverrides
from agent_self_improvement.contracts.runs import Run
from agent_self_improvement.contracts.settings import BreakerSettings
from agent_self_improvement.contracts.tools import Sandbox
from agent_self_improvement.runtime.answering.overrides import obstacle_to
from agent_self_improvement.runtime.confidence.guidance import Guidance
from agent_self_improvement.runtime.durability.interrupts import RunInterrupt
from agent_self_improvement.runtime.durability.replay import StepHistory
from agent_self_improvement.runtime.execution import Attempt, Execution
from agent_self_improvement.runtime.limits.breakers import run_limit
from agent_self_improvement.runtime.model_caller import ModelCaller
from agent_self_improvement.runtime.step_context import Frame, KernelStepContext, size_of
from agent_self_improvement.runtime.tool_loop import ToolLoop
from agent_self_improvement.runtime.toolbox import Toolbox
from agent_self_improvement.text.formatting import as_text
from agent_self_improvement.workflows.graph import GraphChecker, successors

MAX_OUTPUT_CHARACTERS = 100_000_000
STEPS_BETWEEN_YIELDS = 8
STEP_BREAKERS = ("steps_a_run", "output")
FAMILY_BREAKERS = (*STEP_BREAKERS, "calls_a_run", "usd_a_run", "calls_a_day", "usd_a_day")


@dataclass(frozen=True)
class Kernel:
    limits: BreakerSettings
    loop: ToolLoop
    models: ModelCaller
    toolbox: Toolbox
    composer: PromptComposer
    graphs: GraphChecker
    sandbox: Sandbox
    guidance: Guidance
    _known_valid: set[str] = field(default_factory=set)

    async def run(self, execution: Execution) -> Run:
        """The agent's own failure ends as a failed run. Any other is logged as one, and raised."""
        event_log, run = execution.event_log, execution.run
        execution.allowance = self._allowance(execution)
        try:
            async with event_log.lease.watching(run.id) if event_log.lease else nullcontext():
                self._validate(execution)
                start = Frame(execution, Frame.opening_values(execution, run.input))
                values = await self._walk(execution.workflow.steps, start)
        except RunInterrupt as interrupt:
            return await event_log.end(interrupt)
        except AgentFailure as failure:
            if execution.parent and isinstance(failure, BreakerOpen) and failure.breaker in FAMILY_BREAKERS:
                # The limit is not its own, so it stops with its parent and can go on with it.
                event_log.close("paused")
                raise
            return await event_log.end("failed", error=_blamed(failure, execution))
        except asyncio.CancelledError:
            event_log.close(execution.if_interrupted)
            raise
        except StoreError:
            if not event_log.is_stored or execution.parent:
                raise
            return await event_log.end("running")  # With no owner, as after a crash, so any process takes it up again.
        except Exception as error:
            await event_log.end(
                "failed", error=_blamed(error, execution) if isinstance(error, AsiError) else repr(error)
            )
            raise
        return await event_log.end("completed", output=as_text(values["previous"]))

    def require_loadable(self, blueprint: Blueprint) -> None:
        """A tool that does not import is the operator's to fix, and should cost no run. None of them is called."""
        self.toolbox.permitted(blueprint)

    def obstacle(self, overrides: RequestOverrides | None, blueprint: Blueprint) -> str | None:
        """Why this version cannot serve a request with these overrides."""
        if overrides is None:
            return None
        return obstacle_to(overrides, blueprint, self.models.endpoint(blueprint), has_entry=self.loop.entry is not None)

    async def _walk(self, steps: Sequence[Step], frame: Frame) -> Values:
        outputs = dict(cast(Values, frame.values["steps"]))
        values: dict[str, JsonValue] = {**frame.values, "steps": outputs}
        frame, by_name, leads = replace(frame, values=values), {step.name: step for step in steps}, successors(steps)
        name = steps[0].name
        while name != END:
            step = by_name[name]
            while (outcome := self._logged_outcome(step, frame)) is None:
                await self._attempt(step, frame, is_last=leads[name] == END and not frame.prefix)
            if isinstance(outcome, StepFailed):
                values["error"], name = outcome.error, step.on_failure or END
            else:
                values["previous"] = outputs[name] = outcome.output
                name = outcome.jump or leads[name]
        return values

    def _logged_outcome(self, step: Step, frame: Frame) -> StepFinished | StepFailed | None:
        """The step's outcome from the log, unless an edit to the workflow has since removed where it led."""
        logged = frame.execution.event_log.replay.steps.get(frame.prefix + step.name)
        match outcome := logged and logged.outcome:
            case StepFinished(jump=jump) if jump is None or jump in self.graphs.node(step).outline().jumps:
                return outcome
            case StepFailed(then="branch") if step.on_failure:
                return outcome
        return None

    async def _attempt(self, step: Step, frame: Frame, *, is_last: bool) -> None:
        gives_answer = is_last and step.type == "agent"
        event_log, path = frame.execution.event_log, frame.prefix + step.name
        logged = event_log.replay.steps.get(path)
        if logged is None or _needs_a_fresh_start(logged, step):
            event_log.record(StepStarted(step=path, attempt=logged.attempt + 1 if logged else 1, step_type=step.type))
        # An answer that a person may yet replace is held back until it is settled.
        streams = frame.streams and not (gives_answer and self.guidance.may_ask(frame.execution))
        attempt = Attempt(frame.execution, path, event_log.replay.steps[path], streams, self.run, is_last)
        try:
            result = await self._within_limits(step, attempt, frame.values)
            if gives_answer and attempt.concluded:  # Outside the step's time limit, which would lose the answer.
                result = await self.guidance.settle(attempt, *attempt.concluded)
            elif gives_answer and not streams and isinstance(result, str):
                # A shortcut or a function, whose text was held back as any answer's is.
                frame.execution.on_text(Delta(result))
        except StoreError:
            raise  # It is no failure of the step, which goes on from its log.
        except AsiError as error:
            if isinstance(error, BreakerOpen) and not error.is_logged:
                error.is_logged = True
                event_log.record(Guarded(step=path, action="breaker.tripped", guard=error.breaker))
            then = _after_failure(error, step, attempt)
            event_log.record(StepFailed(step=path, error=str(error), kind=type(error).__name__, then=then))
            if then == "stop":
                raise
            attempt.on_text(Delta("", restart=True))  # What it had streamed is no part of the answer.
        else:
            output, jump = (result.output, result.to) if isinstance(result, Jump) else (result, None)
            event_log.record(StepFinished(step=path, output=output, jump=jump))

    async def _within_limits(self, step: Step, attempt: Attempt, values: Values) -> JsonValue | Jump:
        family, limit = attempt.event_log.family, self.limits.steps_a_run
        if family.steps > limit:
            raise run_limit("steps_a_run", f"The run and its children have taken {limit:,} steps.")
        if family.output_characters > MAX_OUTPUT_CHARACTERS:
            raise BreakerOpen(
                "output", f"The run's steps gave over {MAX_OUTPUT_CHARACTERS:,} characters. Pass less on."
            )
        if family.steps % STEPS_BETWEEN_YIELDS == 0:
            await asyncio.sleep(0)  # Steps that call nothing would otherwise shut out time-outs and other runs.
        context = KernelStepContext(
            self.loop,
            self.models,
            self.toolbox,
            self.composer,
            self.sandbox,
            self._walk,
            attempt,
            values,
            step.steps,
        )
        try:
            async with asyncio.timeout(step.timeout):
                result = await self.graphs.node(step).run(context)
        except TimeoutError:
            raise InfrastructureError(f"Step {step.name!r} took over {step.timeout} s. Raise its timeout.") from None
        size_of(result.output if isinstance(result, Jump) else result)
        return result

    def _validate(self, execution: Execution) -> None:
        blueprint, run = execution.blueprint, execution.run
        if blueprint.fingerprint not in self._known_valid:
            self.graphs.validate(blueprint)  # It was valid when stored, but a plugin may have gone since.
            self._known_valid.add(blueprint.fingerprint)
        if obstacle := self.obstacle(run.brief, blueprint):
            raise AgentFailure(obstacle)
        if run.assignment:
            self.graphs.validate_workflow(run.assignment.workflow, blueprint)

    def _allowance(self, execution: Execution) -> Budget:
        limits, given = self.limits, execution.run.assignment
        calls, usd = (given.max_calls, given.max_usd) if given else (limits.calls_a_run, limits.usd_a_run)
        return Budget(
            math.inf if calls is None else calls,
            math.inf if usd is None else usd,
            parent=execution.parent.allowance if execution.parent else None,
            spent=execution.event_log.usage,
        )


def _blamed(error: AsiError, execution: Execution) -> str:
    """Names the step that failed first, where there was more than one to choose from."""
    failures = (event for event in execution.event_log.events if isinstance(event, StepFailed) and event.then == "stop")
    steps = [event.step for event in failures if event.error == str(error)]
    is_plain = len(execution.workflow.steps) == 1 and not execution.workflow.steps[0].steps
    return (
        str(error)
        if is_plain or not steps
        else f"Step {max(reversed(steps), key=lambda path: path.count('/'))}: {error}"
    )


def _needs_a_fresh_start(logged: StepHistory, step: Step) -> bool:
    """False for an attempt that was cut off, or that failed the run. That one goes on from where its log ends."""
    outcome = logged.outcome
    is_spent = isinstance(outcome, StepFinished) or (outcome is not None and outcome.then == "retry")
    return is_spent or logged.step_type != step.type


def _after_failure(error: AsiError, step: Step, attempt: Attempt) -> Literal["retry", "branch", "stop"]:
    # In an experiment an outage takes no failure branch, or that branch's answer would be scored.
    if not isinstance(error, AgentFailure | InfrastructureError if attempt.execution.is_live else AgentFailure):
        return "stop"
    if isinstance(error, BreakerOpen) and error.breaker in STEP_BREAKERS:
        return "stop"  # Any step after it would trip it again.
    # After a side effect, starting again could issue the same refund twice.
    if attempt.logged.attempt <= step.retries and not attempt.event_log.replay.has_side_effects(attempt.path):
        return "retry"
    return "branch" if step.on_failure else "stop"
