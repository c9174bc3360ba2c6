"""Decides whether a tool call runs, and logs it either way.

No tool with side effects runs in an evaluation. That is decided here, and no tool backend can change it.
"""

import asyncio
import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass

from agent_self_improvement.contracts.artifacts import Blueprint, CodeTool
from agent_self_improvement.contracts.errors import InfrastructureError, InputError, InvalidStep
from agent_self_improvement.contracts.events import Guarded, ToolOutcome, ToolReturned, ToolStarted
from agent_self_improvement.contracts.llm import ToolCall
from agent_self_improvement.contracts.records import digest
from agent_self_improvement.contracts.side_effects import DEFAULT_STAND_IN
from agent_self_improvement.contracts.stored.questions import HumanInputRequest
from agent_self_improvement.contracts.tools import RunContext, Tool, ToolDenied, ToolRefusal, ToolRegistry
from agent_self_improvement.runtime.durability import waits
from agent_self_improvement.runtime.durability.replay import CallHistory
from agent_self_improvement.runtime.execution import Attempt, Execution
from agent_self_improvement.runtime.limits.breakers import run_limit
from agent_self_improvement.runtime.tool_host import HostRules, ToolHost
from agent_self_improvement.text.formatting import as_text
from agent_self_improvement.text.words import bare
from agent_self_improvement.tools.permissions import PermissionPolicy, how_to_ask_for

RETRY = "retry"
CONSENT = ("yes", "y", "approve", "approved")

Settled = tuple[ToolOutcome, str]


@dataclass(frozen=True)
class Toolbox:
    permission_policy: PermissionPolicy
    registry: ToolRegistry
    rules: HostRules
    seconds: float
    for_reflection: Callable[[], dict[str, Tool]] = dict
    """The tools of `asi reflect`. They are in no registry and no version, so nothing else can be granted them."""

    def permitted(self, blueprint: Blueprint, *narrowings: Iterable[str] | None) -> dict[str, Tool]:
        names = set(self.permission_policy.usable(blueprint)).intersection(
            *(each for each in narrowings if each is not None)
        )
        return {
            name: self.registry.load_written(tool)
            if isinstance(tool, CodeTool)
            else self.registry.load(self.permission_policy.references[name])
            for name, tool in blueprint.tools.items()
            if name in names
        }

    def for_step(self, execution: Execution) -> dict[str, Tool]:
        """The tools that a `tool` step may call."""
        if execution.run.is_reflection:
            return self.for_reflection()
        return self.permitted(execution.blueprint, execution.tools)

    async def offer(self, execution: Execution, only: Iterable[str] | None) -> dict[str, Tool]:
        """The permitted tools, with their schemas loaded for a model to be shown."""
        tools = self.permitted(execution.blueprint, execution.tools, only)
        for tool in tools.values():
            await tool.prepare()
        return tools

    def notice(self, blueprint: Blueprint, stood_in_for: Collection[str]) -> str | None:
        """Which tools an evaluation of this version will really run."""
        tools = {name: tool for name, tool in self.permitted(blueprint).items() if name not in stood_in_for}
        if not tools:
            return None
        real = [name for name, tool in tools.items() if self._is_safe_to_evaluate(name, tool)]
        held = ", ".join(name for name in tools if name not in real) or "none"
        return (
            f"Tools that will really run (read-only): {', '.join(real) or 'none'}. "
            f"Tools that will not run (side effects): {held}."
        )

    async def answer(self, call: ToolCall, tools: dict[str, Tool], attempt: Attempt) -> ToolReturned:
        logged = attempt.begin_call(call)
        if logged.result:
            return logged.result
        self._require_progress(logged, attempt)
        failure = None
        try:
            outcome, result = _ask_if_interrupted(logged, attempt) or await self._settle(logged, tools, attempt)
        except ToolDenied as denial:
            attempt.event_log.record(Guarded(step=attempt.path, action="tool.denied", guard=denial.guard))
            outcome, result = "denied", str(denial)
        except (ToolRefusal, InputError) as refusal:
            if isinstance(refusal, InvalidStep):
                attempt.event_log.record(Guarded(step=attempt.path, action="tool.denied", guard="invalid_graph"))
            outcome, result = "refused", str(refusal)
        except InfrastructureError as outage:
            outcome, result, failure = "outage", str(outage), outage
        returned = ToolReturned(step=attempt.path, call_id=call.id, name=call.name, outcome=outcome, result=result)
        attempt.event_log.record(returned)
        if failure and not attempt.execution.is_live:
            raise InfrastructureError(result, hung_tool=failure.facts.get("hung_tool"))
        return returned

    def _require_progress(self, logged: CallHistory, attempt: Attempt) -> None:
        """Stops a loop of identical calls. Restarts count, so a call that kills its process is not tried for ever."""
        call, limit = logged.call, self.rules.limits.identical_calls
        if sum(max(each.starts, 1) for each in _same_calls(call, attempt)) > limit:
            raise run_limit("identical_calls", f"The same call to {call.name} was made {limit} times in one step.")

    async def _settle(self, logged: CallHistory, tools: dict[str, Tool], attempt: Attempt) -> Settled:
        call, execution = logged.call, attempt.execution
        tool = tools.get(call.name)
        if tool is None:
            can_ask = "workflow_modify" in tools and call.name in self.permission_policy.references
            hint = f" {how_to_ask_for(call.name)}" if can_ask else ""
            raise ToolDenied(
                "permission", f"You have no tool named {call.name!r}. Your tools: {', '.join(tools) or 'none'}.{hint}"
            )
        if call.unreadable is not None:
            raise ToolRefusal("The arguments were not a JSON object. Check the quotes, and send the whole call again.")
        tool.validate(call.arguments)
        _require_no_unknown_result(logged, attempt)
        if (result := await execution.tool_backend.answer(call, tool.spec)) is not None:
            return "recorded", result
        if not (execution.is_live or self._is_safe_to_evaluate(call.name, tool)):
            return "not_run", DEFAULT_STAND_IN if tool.traits.stand_in is None else as_text(tool.traits.stand_in)
        if call.name in self.permission_policy.needs_approval:
            _require_approval(logged, attempt)
        return "ran", await self._run(logged, tool, tools, attempt)

    def _is_safe_to_evaluate(self, name: str, tool: Tool) -> bool:
        return tool.traits.read_only and name not in self.permission_policy.needs_approval

    async def _run(self, logged: CallHistory, tool: Tool, tools: dict[str, Tool], attempt: Attempt) -> str:
        execution, call = attempt.execution, logged.call
        if logged.awaited:
            waits.interrupt_while_open(attempt, logged.awaited)
        if logged.starts and logged.repeatable and (logged.awaited or logged.children):
            await attempt.event_log.proceed()
        else:
            started = ToolStarted(step=attempt.path, repeatable=tool.traits.repeatable, read_only=tool.traits.read_only)
            await attempt.event_log.proceed(started)
        run = execution.run
        try:
            async with asyncio.timeout(self.seconds) as deadline:
                context = RunContext(
                    run.id,
                    run.user,
                    run.session,
                    run.variables,
                    in_experiment=not execution.is_live,
                    call_id=_idempotency_key(logged, attempt),
                    permissions=frozenset(tools),
                    budget=execution.allowance,
                    _host=ToolHost(self.rules, attempt, logged, tools, deadline),
                )
                return await tool.call(call.arguments, context)
        except TimeoutError:
            caution = "" if tool.traits.repeatable else " It may still take effect, so do not call it again."
            message = f"The tool {call.name} gave no result in {self.seconds:g} s.{caution}"
            raise InfrastructureError(message, hung_tool=call.name) from None


def _same_calls(call: ToolCall, attempt: Attempt) -> list[CallHistory]:
    return [
        each for each in attempt.logged.calls if (each.call.name, each.call.arguments) == (call.name, call.arguments)
    ]


def _idempotency_key(logged: CallHistory, attempt: Attempt) -> str:
    """The same on every attempt at the step, or at any step that encloses it."""
    call, place = logged.call, re.sub(r"#\d+", "", attempt.path)
    return digest(attempt.execution.run.id, place, call.name, call.arguments, len(_same_calls(call, attempt)))[:32]


def _ask_if_interrupted(logged: CallHistory, attempt: Attempt) -> Settled | None:
    if not logged.starts or logged.repeatable:
        return None
    question = (
        f"{logged.call} began and gave no result, so it may or may not have taken effect. "
        f"Answer {RETRY!r} to call it again. Any other answer is taken as its result."
    )
    prompt = HumanInputRequest(kind="in_doubt", question=question, options=(RETRY, "done"))
    answer = waits.ask(attempt, (logged.number, "in_doubt", logged.starts), prompt)
    return None if bare(answer) == RETRY else ("answered", answer)


def _require_no_unknown_result(logged: CallHistory, attempt: Attempt) -> None:
    for earlier in _same_calls(logged.call, attempt):
        if not earlier.repeatable and earlier.result and earlier.result.outcome == "outage":
            raise ToolRefusal(
                "The same call failed just now, and may have taken effect all the same, so it was not made again. "
                "Check whether it did, or tell the user that its result is unknown."
            )


def _require_approval(logged: CallHistory, attempt: Attempt) -> None:
    prompt = HumanInputRequest(kind="approval", question=f"May the agent call {logged.call}?", options=("yes", "no"))
    answer = waits.ask(attempt, (logged.number, "approval"), prompt)
    if bare(answer) not in CONSENT:
        raise ToolDenied("approval", f"A person did not allow this call, and answered: {answer}")
