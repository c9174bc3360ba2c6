"""What a step can do, as its type sees it."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from pydantic import JsonValue

from agent_self_improvement.contracts.artifacts import Step
from agent_self_improvement.contracts.components.prompts import PromptComposer
from agent_self_improvement.contracts.components.workflow import Branch, Values
from agent_self_improvement.contracts.errors import AgentFailure, InfrastructureError
from agent_self_improvement.contracts.events import Guarded, ValuePinned
from agent_self_improvement.contracts.llm import JsonSchema, ToolCall
from agent_self_improvement.contracts.stored.questions import HumanInputRequest
from agent_self_improvement.contracts.tools import Sandbox
from agent_self_improvement.runtime.durability import waits
from agent_self_improvement.runtime.durability.interrupts import side_by_side
from agent_self_improvement.runtime.execution import Attempt, Execution
from agent_self_improvement.runtime.model_caller import ModelCaller
from agent_self_improvement.runtime.tool_loop import ToolLoop
from agent_self_improvement.runtime.toolbox import Toolbox
from agent_self_improvement.text.formatting import as_text, stored_size

MAX_FILLED_BYTES = 32_000_000


@dataclass(frozen=True)
class Frame:
    """Where a list of steps is being walked."""

    execution: Execution
    values: Values
    prefix: str = ""
    streams: bool = True
    """Text from branches that run side by side would interleave, so it is not streamed."""

    @staticmethod
    def opening_values(execution: Execution, text: str) -> Values:
        return {**execution.run.variables, "input": text, "previous": text, "error": "", "steps": {}}


def size_of(value: JsonValue) -> int:
    try:
        return stored_size(value)
    except ValueError:
        raise AgentFailure("A value is nested too deeply, or is not UTF-8 text. Fix the step that made it.") from None


@dataclass
class KernelStepContext:
    loop: ToolLoop
    models: ModelCaller
    toolbox: Toolbox
    composer: PromptComposer
    sandbox: Sandbox
    walk_steps: Callable[[Sequence[Step], Frame], Awaitable[Values]]
    attempt: Attempt
    values: Values
    body: Sequence[Step]
    _filled: int = 0

    def render(self, template: str) -> str:
        self._count(text := self.composer.render(template, self.values))
        return text

    def evaluate(self, value: JsonValue, values: Values | None = None) -> JsonValue:
        if isinstance(value, dict):
            return {key: self.evaluate(item, values) for key, item in value.items()}
        if isinstance(value, list):
            return [self.evaluate(item, values) for item in value]
        if isinstance(value, str):
            self._count(value := self.composer.evaluate(value, values or self.values))
        return value

    def pin(self, choose: Callable[[], list[JsonValue]]) -> list[JsonValue]:
        if isinstance(pinned := self.attempt.logged.pinned, list):
            return pinned
        size_of(chosen := choose())
        self.attempt.event_log.record(ValuePinned(step=self.attempt.path, value=chosen))
        return chosen

    async def converse(self, message: str | None = None, *, tools: Iterable[str] | None = None) -> str:
        return await self.loop.converse(self.attempt, as_text(self.values["input"]), message, tools)

    async def complete(self, message: str, *, system: str | None = None, schema: JsonSchema | None = None) -> str:
        return await self.models.complete(self.attempt, message, system, schema)

    async def call(self, tool: str, arguments: Values) -> str:
        offered = self.toolbox.for_step(self.attempt.execution)
        returned = await self.toolbox.answer(ToolCall(name=tool, arguments=dict(arguments)), offered, self.attempt)
        if returned.outcome in ("refused", "denied", "outage"):
            raise (InfrastructureError if returned.outcome == "outage" else AgentFailure)(returned.result)
        return returned.result

    async def execute(self, code: str) -> JsonValue:
        event_log = self.attempt.event_log
        await event_log.proceed()
        result = await self.sandbox.run(code, self.values)
        if result.reached_out:
            event_log.record(Guarded(step=self.attempt.path, action="sandbox.denied", guard="sandbox"))
        if result.error:
            raise AgentFailure(result.error)
        return result.printed.rstrip("\n") if result.value is None else result.value

    async def ask(self, question: str, options: Sequence[str], stand_in: str) -> str:
        if not self.attempt.execution.is_live:
            return stand_in
        prompt = HumanInputRequest(question=question, options=tuple(options))
        return waits.ask(self.attempt, prompt, prompt)

    async def walk(self, branch: Branch) -> Values:
        return await self.walk_steps(branch.steps, self._frame(branch))

    async def fan_out(self, branches: Sequence[Branch], width: int) -> list[JsonValue]:
        async def output_of(branch: Branch) -> JsonValue:
            return (await self.walk_steps(branch.steps, replace(self._frame(branch), streams=False)))["previous"]

        return await side_by_side(output_of, branches, width)

    async def run_workflow(self, name: str, text: str) -> JsonValue:
        execution = self.attempt.execution
        branch = Branch(name, execution.blueprint.saved_workflows[name].steps, Frame.opening_values(execution, text))
        return (await self.walk(branch))["previous"]

    def _count(self, value: JsonValue) -> None:
        self._filled += size_of(value)
        if self._filled > MAX_FILLED_BYTES:
            raise AgentFailure(f"The step's templates gave over {MAX_FILLED_BYTES // 10**6} MB. Pass less to it.")

    def _frame(self, branch: Branch) -> Frame:
        attempt = self.attempt
        values = {**self.values, **branch.values}
        prefix = f"{attempt.address}[{branch.label}]/" if branch.label else f"{attempt.address}/"
        return Frame(attempt.execution, values, prefix, attempt.streams)
