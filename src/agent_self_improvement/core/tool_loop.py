"""The model/tool loop: ask the model, answer its tool calls, and stop at its reply."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass, replace

from agent_self_improvement.contracts.artifacts import Blueprint
from agent_self_improvement.contracts.context import ContextPack, ContextQuery, ContextSelector
from agent_self_improvement.contracts.errors import AgentFailure
from agent_self_improvement.contracts.llm import Endpoint, LlmClient, LlmRequest, ModelCatalog, ToolSpec
from agent_self_improvement.contracts.prompts import PromptComposer
from agent_self_improvement.contracts.runs import ModelReplied, PromptBuilt
from agent_self_improvement.contracts.settings import Settings
from agent_self_improvement.core.execution import Execution
from agent_self_improvement.core.toolbox import Toolbox

# Tokens are estimated, so examples and history take only this much of the room that a context has left.
SAFE_SHARE_OF_ROOM = 0.8


@dataclass(frozen=True)
class ToolLoop:
    settings: Settings
    llm: LlmClient
    catalog: ModelCatalog
    composer: PromptComposer
    selector: ContextSelector
    toolbox: Toolbox

    def endpoint(self, blueprint: Blueprint) -> Endpoint:
        return self.catalog.describe(blueprint.settings.model or self.settings.model)

    async def converse(
        self, execution: Execution, step: str, message: str | None, only_tools: Iterable[str] | None
    ) -> str:
        tools = self.toolbox.permitted(execution.blueprint, only_tools)
        request = await self._open(execution, step, message, tuple(tool.spec for tool in tools.values()))
        limit = self.settings.limits.max_model_calls_a_step
        for _ in range(limit):
            execution.journal.flush()
            reply = await self.llm.complete(request)
            execution.journal.record(
                ModelReplied(step=step, message=reply.message, finish=reply.finish, usage=reply.usage)
            )
            if reply.finish == "blocked":
                raise AgentFailure(
                    f"{request.model} blocked the prompt or its reply. Reword the input or the backstory."
                )
            if not reply.message.calls:
                return reply.message.text
            results = [await self.toolbox.answer(call, tools, execution, step) for call in reply.message.calls]
            request = replace(request, messages=(*request.messages, reply.message, *results))
        raise AgentFailure(
            f"The model was still calling tools after {limit} replies. "
            "If the task needs more, raise limits.max_model_calls_a_step in asi.toml."
        )

    async def _open(
        self, execution: Execution, step: str, message: str | None, tools: tuple[ToolSpec, ...]
    ) -> LlmRequest:
        blueprint, run, rehearsal = execution.blueprint, execution.run, execution.rehearsal
        endpoint = self.endpoint(blueprint)
        text = self.composer.user_message(blueprint, run.input, run.variables) if message is None else message
        bare = LlmRequest(
            model=endpoint.model,
            messages=tuple(self.composer.compose(blueprint, ContextPack(), text, run.variables)),
            trace_id=run.id,
            budget=execution.budget,
            tools=tools,
            temperature=blueprint.settings.temperature,
            max_output_tokens=blueprint.settings.max_output_tokens or endpoint.max_output_tokens,
            cache=execution.cache_scope,
            on_text=execution.on_text,
        )
        pack = await self._select(
            ContextQuery(
                blueprint=blueprint,
                input=run.input,
                history=execution.history,
                budget=_context_budget(blueprint, endpoint, bare),
                with_examples=message is None,
                under_test=rehearsal.case if rehearsal else None,
            )
        )
        execution.journal.record(
            PromptBuilt(
                step=step,
                model=endpoint.model,
                tools=tuple(tool.name for tool in tools),
                included=pack.included,
                left_out=pack.left_out,
                unfilled=tuple(self.composer.unfilled(blueprint, run.variables)),
            )
        )
        return replace(bare, messages=tuple(self.composer.compose(blueprint, pack, text, run.variables)))

    async def _select(self, query: ContextQuery) -> ContextPack:
        # Ranking examples can mean embedding them all first, which must not stall other runs.
        if query.blueprint.examples:
            return await asyncio.to_thread(self.selector.select, query)
        return self.selector.select(query)


def _context_budget(blueprint: Blueprint, endpoint: Endpoint, bare: LlmRequest) -> int:
    budget = blueprint.settings.context_budget
    if endpoint.context_tokens is None:
        return budget
    room = endpoint.context_tokens - bare.estimated_tokens - (bare.max_output_tokens or 0)
    return max(0, min(budget, int(room * SAFE_SHARE_OF_ROOM)))
