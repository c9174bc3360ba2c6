"""Lets a shell command answer a run, in a clean copy of the folder that holds the version's files."""

import json
import math
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass

from agent_self_improvement.contracts.artifacts import Blueprint
from agent_self_improvement.contracts.budget import Usage
from agent_self_improvement.contracts.components.commands import CommandResult, Workspace
from agent_self_improvement.contracts.components.prompts import PromptComposer
from agent_self_improvement.contracts.errors import CommandCrashed, InputError
from agent_self_improvement.contracts.events import CallFailed, CommandRan, FunctionReturned
from agent_self_improvement.contracts.llm import LlmRequest, Message
from agent_self_improvement.contracts.records import now
from agent_self_improvement.runtime.execution import Attempt
from agent_self_improvement.runtime.limits.spending import spending
from agent_self_improvement.runtime.model_caller import ModelCaller
from agent_self_improvement.workspaces.faults import fault_of


@dataclass(frozen=True)
class CommandAgent:
    command: str
    seconds: float
    open_for_a_live_run: Callable[[Blueprint], AbstractAsyncContextManager[Workspace]]

    async def answer(self, attempt: Attempt, request: LlmRequest, models: ModelCaller, composer: PromptComposer) -> str:
        """The command's own model calls cannot be seen, so a run counts as one call with no price."""
        execution = attempt.execution
        if execution.budget.usd_left < math.inf:
            raise InputError(
                "A limit in dollars cannot be kept, as what a command spends cannot be seen. "
                "Use `max_calls=` in place of `max_usd=`. Each run of the command counts as one call.",
                code="calls_not_captured",
            )
        await attempt.event_log.proceed()
        with spending(attempt, models.breakers, models.endpoint(attempt.blueprint), request) as budget:
            async with budget.reserving(0):
                result, read = await self._run(attempt, request.messages[-1].text)
                reply = Message(role="assistant", text=result.stdout.replace("\r\n", "\n").removesuffix("\n"))
                usage = Usage(
                    calls=1, input_tokens=request.estimated_tokens, output_tokens=reply.estimated_tokens, usd=None
                )
                budget.charge(usage)
                execution.allowance.charge(usage)
        if result.status != 0:
            fault = f"The command {fault_of(result, self.seconds, 'limits.model_seconds')}"
            attempt.event_log.record(CallFailed(step=attempt.path, usage=usage, error=fault.partition("\n")[0]))
            raise CommandCrashed(fault)
        attempt.event_log.record(
            FunctionReturned(step=attempt.path, message=reply, finish="stop", usage=usage, prompts_read=read)
        )
        return reply.text

    async def _run(self, attempt: Attempt, text: str) -> tuple[CommandResult, tuple[str, ...]]:
        async with self._workspace(attempt) as workspace:
            began = now()
            result = await workspace.run(self.command, text, _texts(attempt, text), self.seconds, answers=True)
            read, changes = workspace.prompts_read(), await workspace.changes()
        attempt.event_log.record(
            CommandRan(step=attempt.path, began=began, status=result.status, stderr=result.stderr, changes=changes)
        )
        return result, read

    @asynccontextmanager
    async def _workspace(self, attempt: Attempt) -> AsyncIterator[Workspace]:
        """A rollout has one already, which the scorer will use too."""
        if (rollout := attempt.execution.rollout) and rollout.workspace:
            yield rollout.workspace
        else:
            async with self.open_for_a_live_run(attempt.blueprint) as workspace:
                yield workspace


def _texts(attempt: Attempt, text: str) -> Mapping[str, str]:
    spoken = (turn for turn in attempt.execution.history if turn.text and turn.role != "tool")
    return {
        "ASI_INPUT": text,
        "ASI_HISTORY": json.dumps([{"role": turn.role, "content": turn.text} for turn in spoken], ensure_ascii=False),
        "ASI_VARIABLES": json.dumps(attempt.run.variables, ensure_ascii=False),
    }
