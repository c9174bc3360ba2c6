"""Assembles an agent step's first request: instructions, examples, facts, history and the input."""

import asyncio
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

from agent_self_improvement.contracts.artifacts import FORMAT, Blueprint, ReplyFormat
from agent_self_improvement.contracts.components.context import ContextPack, ContextQuery, ContextSelector
from agent_self_improvement.contracts.components.prompts import PromptComposer
from agent_self_improvement.contracts.events import PromptBuilt
from agent_self_improvement.contracts.llm import LlmRequest, Message
from agent_self_improvement.contracts.stored.memory import Fact
from agent_self_improvement.contracts.tools import Tool
from agent_self_improvement.memory.recall import Recall
from agent_self_improvement.runtime.answering.overrides import apply_overrides
from agent_self_improvement.runtime.execution import Attempt, Execution
from agent_self_improvement.runtime.history.summaries import Summariser
from agent_self_improvement.runtime.model_caller import ModelCaller, with_input_images

# Tokens are estimated, so examples and history take only this much of the room that a context has left.
SAFE_SHARE_OF_ROOM = 0.8


@dataclass(frozen=True)
class BuiltPrompt:
    request: LlmRequest
    context: ContextPack
    event: PromptBuilt
    """To be logged if the prompt is sent."""


@dataclass(frozen=True)
class PromptBuilder:
    composer: PromptComposer
    selector: ContextSelector
    recall: Recall
    models: ModelCaller
    summarises_history: bool

    async def build(self, attempt: Attempt, text: str, message: str | None, tools: Iterable[Tool]) -> BuiltPrompt:
        """`text` is the run's input. A step's own `message` is sent in its place, and gets no examples."""
        execution, blueprint, variables = attempt.execution, attempt.blueprint, attempt.run.variables
        overrides, specs = execution.overrides, tuple(blueprint.described(tool.spec) for tool in tools)
        asked = self.composer.user_message(blueprint, text, variables) if message is None else message

        def messages_with(context: ContextPack) -> tuple[Message, ...]:
            messages = with_input_images(self.composer.compose(blueprint, context, asked, variables), attempt.run)
            return (*messages, *(overrides.since if overrides else ()))

        required = _with_required(ContextPack(), execution, is_the_answer=message is None)
        smallest = self.models.request(attempt, messages_with(required), specs)
        if overrides:
            smallest = apply_overrides(smallest, overrides)
        query = ContextQuery(
            blueprint=blueprint,
            input=text,
            history=() if overrides else execution.history,
            budget=self._context_budget(blueprint, smallest),
            with_examples=message is None,
            under_test=execution.case,
            facts=await self._recall(execution, text),
        )
        selected = replace(await self._select_or_summarise(attempt, query), tools=specs)
        context = _with_required(selected, execution, is_the_answer=message is None)
        if execution.is_live and context.facts:
            await asyncio.to_thread(self.recall.note_use, context.facts, attempt.run.session or attempt.run.id)
        attempt.sources.update((case.id for case in context.examples), (fact.id for fact in context.facts))
        if context.summary:
            attempt.sources.update(execution.backlog.summary_sources)
        event = PromptBuilt(
            step=attempt.path,
            model=smallest.model,
            tools=tuple(tool.name for tool in smallest.tools),
            included=context.included,
            left_out=context.left_out,
            unfilled=tuple(self.composer.unfilled(blueprint, variables)),
        )
        unfilled = self.composer.compose(blueprint, required, asked, {}) if variables else smallest.messages
        fixed = _fixed_characters(smallest.messages[0], unfilled[0])
        return BuiltPrompt(replace(smallest, messages=messages_with(context), fixed_characters=fixed), context, event)

    def _context_budget(self, blueprint: Blueprint, smallest: LlmRequest) -> int:
        budget, endpoint = blueprint.settings.context_budget, self.models.endpoint(blueprint)
        if endpoint.context_tokens is None:
            return budget
        room = endpoint.context_tokens - smallest.estimated_tokens - endpoint.output_limit(smallest)
        return max(0, min(budget, int(room * SAFE_SHARE_OF_ROOM)))

    async def _recall(self, execution: Execution, text: str) -> Sequence[Fact]:
        run = execution.run
        if not run.memory_revision:
            return []
        return await asyncio.to_thread(self.recall.for_prompt, text, run, execution.history, execution.memory_scope)

    async def _select_or_summarise(self, attempt: Attempt, query: ContextQuery) -> ContextPack:
        context = await self._select(query)
        if self.summarises_history and len(context.history) < len(query.history):
            summariser = Summariser(attempt, self.models.endpoint(query.blueprint), self.models.call, self._select)
            return await summariser.fill(query, context)
        return context

    async def _select(self, query: ContextQuery) -> ContextPack:
        # Ranking examples can mean embedding them all first, which must not stall other runs.
        if query.blueprint.examples:
            return await asyncio.to_thread(self.selector.select, query)
        return self.selector.select(query)


def _fixed_characters(instructions: Message, unfilled: Message) -> int:
    """The length of the instructions, up to the paragraph with the first of the run's variables."""
    if instructions.role != "system":
        return 0
    pairs = zip(instructions.text.split("\n\n"), unfilled.text.split("\n\n"), strict=False)
    return len("\n\n".join(same for same, _ in takewhile(lambda pair: pair[0] == pair[1], pairs)).rstrip())


def _with_required(selected: ContextPack, execution: Execution, *, is_the_answer: bool) -> ContextPack:
    """Adds what is sent whatever the budget. An application that keeps its own history has chosen all of it."""
    overrides = execution.overrides
    has_format = is_the_answer and not (overrides and overrides.shapes_the_reply)
    form = execution.blueprint.get(FORMAT, ReplyFormat) if has_format else None
    context = replace(selected, form=form, is_a_child=execution.parent is not None)
    if overrides is None:
        return context
    hint = None if execution.history or overrides.since else context.hint
    return replace(context, history=execution.history, preamble=overrides.system, hint=hint)
