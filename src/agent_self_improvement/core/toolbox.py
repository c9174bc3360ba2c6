"""Decides whether a tool call runs, and logs it either way."""

import asyncio
from collections.abc import Iterable, Mapping

from agent_self_improvement.contracts.artifacts import Blueprint
from agent_self_improvement.contracts.cases import Case
from agent_self_improvement.contracts.errors import MachineryError
from agent_self_improvement.contracts.llm import Message, ToolCall
from agent_self_improvement.contracts.runs import ToolCalled, ToolOutcome, ToolReturned
from agent_self_improvement.contracts.text import as_text
from agent_self_improvement.contracts.tools import RunContext, Tool, ToolRefusal, comparable
from agent_self_improvement.core.execution import Execution

NOT_RUN = "The call was noted but not run, as this is an evaluation. Carry on as if it had succeeded."


class Toolbox:
    def __init__(self, ceiling: Mapping[str, Tool], seconds: float) -> None:
        self.ceiling = ceiling
        """Every tool that the operator allows. A version can be granted no others."""
        self._seconds = seconds

    def permitted(self, blueprint: Blueprint, only: Iterable[str] | None = None) -> dict[str, Tool]:
        wanted = set(blueprint.tools if only is None else only)
        return {name: self.ceiling[name] for name in blueprint.tools if name in self.ceiling and name in wanted}

    def notice(self, blueprint: Blueprint) -> str | None:
        """Which tools an evaluation of this version will really run."""
        tools = self.permitted(blueprint)
        if not tools:
            return None
        real = ", ".join(name for name, tool in tools.items() if tool.traits.read_only) or "none"
        held = ", ".join(name for name, tool in tools.items() if not tool.traits.read_only) or "none"
        return f"Tools that will really run (read-only): {real}. Tools that will not run (side effects): {held}."

    async def answer(self, call: ToolCall, tools: Mapping[str, Tool], execution: Execution, step: str) -> Message:
        execution.journal.record(ToolCalled(step=step, call=call))
        outcome, result = await self._settle(call, tools, execution)
        execution.journal.record(
            ToolReturned(step=step, call_id=call.id, name=call.name, outcome=outcome, result=result)
        )
        if outcome == "outage" and execution.rehearsal:
            raise MachineryError(result)
        return Message(role="tool", text=result, answers=call)

    async def _settle(self, call: ToolCall, tools: Mapping[str, Tool], execution: Execution) -> tuple[ToolOutcome, str]:
        tool = tools.get(call.name)
        if tool is None:
            return ("denied", f"You have no tool named {call.name!r}. Your tools: {', '.join(tools) or 'none'}.")
        if call.unreadable is not None:
            return "refused", "The arguments were not a JSON object. Send the call again."
        try:
            tool.validate(call.arguments)
            if execution.rehearsal and (replayed := _replay(call, tool, execution.rehearsal.case)):
                return replayed
            return "ran", await self._run(call, tool, execution)
        except ToolRefusal as refusal:
            return "refused", str(refusal)
        except MachineryError as outage:
            return "outage", str(outage)

    async def _run(self, call: ToolCall, tool: Tool, execution: Execution) -> str:
        run = execution.run
        context = RunContext(run.id, run.user, run.session, run.variables, execution.rehearsal is not None)
        execution.side_effects += not tool.traits.read_only
        execution.journal.flush()
        try:
            async with asyncio.timeout(self._seconds):
                return await tool.call(call.arguments, context)
        except TimeoutError:
            caution = "" if tool.traits.read_only else " It may still take effect, so do not call it again."
            raise MachineryError(f"The tool {call.name} gave no result in {self._seconds:g} s.{caution}") from None


def _replay(call: ToolCall, tool: Tool, case: Case) -> tuple[ToolOutcome, str] | None:
    """The result that stands in for a call during an evaluation, or None when the tool may run."""
    arguments = comparable(call.arguments, tool.spec)
    for recording in case.recordings:
        if recording.name == call.name and comparable(recording.arguments, tool.spec) == arguments:
            return "recorded", as_text(recording.result)
    if tool.traits.read_only:
        return None
    return "not_run", NOT_RUN if tool.traits.stand_in is None else as_text(tool.traits.stand_in)
