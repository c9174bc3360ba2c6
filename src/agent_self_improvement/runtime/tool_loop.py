"""The tool loop: ask the model, answer its tool calls, and stop at its reply."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial

from agent_self_improvement.contracts.components.prompts import PromptComposer
from agent_self_improvement.contracts.errors import BreakerOpen
from agent_self_improvement.contracts.llm import LlmRequest, Message
from agent_self_improvement.contracts.settings import Settings
from agent_self_improvement.contracts.tools import Tool
from agent_self_improvement.runtime.answering.command import CommandAgent
from agent_self_improvement.runtime.answering.overrides import pass_on
from agent_self_improvement.runtime.answering.strategies import AnswerStrategies, NextReply
from agent_self_improvement.runtime.execution import Attempt
from agent_self_improvement.runtime.functions.wrapped_function import WrappedFunction
from agent_self_improvement.runtime.model_caller import ModelCaller
from agent_self_improvement.runtime.prompt_builder import PromptBuilder
from agent_self_improvement.runtime.toolbox import Toolbox


@dataclass(frozen=True)
class ToolLoop:
    settings: Settings
    models: ModelCaller
    prompts: PromptBuilder
    composer: PromptComposer
    toolbox: Toolbox
    entry: WrappedFunction | CommandAgent | None = None
    """The user's own function or command, if it is that which answers."""

    async def converse(self, attempt: Attempt, text: str, message: str | None, only: Iterable[str] | None) -> str:
        """Answers an agent step. `only` narrows the version's tools."""
        tools = await self.toolbox.offer(attempt.execution, only)
        prompt = await self.prompts.build(attempt, text, message, tools.values())
        function, loop = attempt.execution.entry or self.entry, partial(self._loop, attempt, tools)
        strategies = AnswerStrategies(attempt, prompt, self.settings, self.models, self.composer, function, loop)
        return await strategies.answer()

    async def _loop(self, attempt: Attempt, tools: dict[str, Tool], request: LlmRequest, next_reply: NextReply) -> str:
        limit = self.settings.limits.max_model_calls_a_step
        for _ in range(limit):
            reply = await next_reply(request)
            if not reply.calls:
                attempt.concluded = request, reply.text
                return reply.text
            results = []
            for call in reply.calls:
                returned = pass_on(call, attempt) or await self.toolbox.answer(call, tools, attempt)
                if returned.outcome != "passed_on":
                    results.append(Message(role="tool", text=returned.result, answers=call))
            if len(results) < len(reply.calls):
                return reply.text  # The application makes the other calls, and sends their results in a new run.
            request = replace(request, messages=(*request.messages, reply, *results))
        raise BreakerOpen(
            "max_model_calls_a_step",
            f"The model was still calling tools after {limit} replies. "
            "If the task needs more, raise limits.max_model_calls_a_step in asi.toml.",
        )
