"""The model/tool loop: ask the model, answer its tool calls, and stop at its reply."""

import asyncio
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from agent_self_improvement.contracts.artifacts import FORMAT, Blueprint, ReplyFormat
from agent_self_improvement.contracts.context import ContextPack, ContextQuery, ContextSelector
from agent_self_improvement.contracts.errors import AgentFailure, BreakerOpen, ContextOverflow, InfrastructureError
from agent_self_improvement.contracts.llm import (
    Delta,
    Endpoint,
    JsonSchema,
    LlmClient,
    LlmReply,
    LlmRequest,
    Message,
    ModelCatalog,
    ToolCall,
    ToolSpec,
    ignore_text,
)
from agent_self_improvement.contracts.overrides import RequestOverrides
from agent_self_improvement.contracts.prompts import PromptComposer
from agent_self_improvement.contracts.runs import ModelReplied, PromptBuilt, ShortcutTaken, ToolReturned
from agent_self_improvement.contracts.settings import Settings
from agent_self_improvement.contracts.tools import Tool
from agent_self_improvement.memory.recall import Recall
from agent_self_improvement.runtime.answering import cascade, formats, overrides, replies, shortcuts
from agent_self_improvement.runtime.answering.wrapped_function import DIED, WrappedFunction
from agent_self_improvement.runtime.execution import Attempt
from agent_self_improvement.runtime.history.summaries import Summariser
from agent_self_improvement.runtime.limits.breakers import Breakers
from agent_self_improvement.runtime.limits.spending import spending
from agent_self_improvement.runtime.toolbox import Toolbox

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
    breakers: Breakers
    recall: Recall
    entry: WrappedFunction | None = None

    def endpoint(self, blueprint: Blueprint) -> Endpoint:
        return self.catalog.describe(blueprint.settings.model or self.settings.model)

    def obstacle(self, brief: RequestOverrides | None, blueprint: Blueprint) -> str | None:
        """Why a run with this brief cannot be had of this version."""
        if brief is None:
            return None
        return overrides.obstacle(brief, blueprint, self.endpoint(blueprint), has_entry=self.entry is not None)

    async def converse(self, attempt: Attempt, text: str, message: str | None, only: Iterable[str] | None) -> str:
        execution, blueprint = attempt.execution, attempt.execution.blueprint
        tools = await self.toolbox.offer(execution, only)
        specs = tuple(blueprint.described(tool.spec) for tool in tools.values())
        request, built, pack = await self._open(attempt, text, message, specs)
        turns, guess = _Turns(self, attempt, tools, built), pack.guess
        if execution.run.brief and execution.run.brief.shapes_the_reply:
            return await turns.answer(request)
        if guess and not turns.entry and shortcuts.may_take(execution, guess, self.settings, request.model):
            attempt.event_log.record(ShortcutTaken(step=attempt.path, confidence=guess.confidence))
            request.on_text(Delta(guess.shortlist[0]))
            return guess.shortlist[0]
        if form := (ReplyFormat(labels=guess.labels) if guess and not tools else pack.form):
            told = [self.composer.fill(blueprint.prompt, execution.run.variables), *(it.value for it in pack.facts)]
            return await turns.answer_as(form, request, "\n".join(told))
        return await turns.answer(request)

    async def complete(self, attempt: Attempt, text: str, system: str | None, schema: JsonSchema | None) -> str:
        messages = [*([Message(role="system", text=system)] if system else []), Message(role="user", text=text)]
        request = replace(self._request(attempt, messages), output_schema=schema)
        return replies.usable(attempt.logged_reply() or await self.ask(attempt, request), request).text

    async def call(self, attempt: Attempt, request: LlmRequest, entry: WrappedFunction | None = None) -> LlmReply:
        """One call, within the run's limits. The caller logs the reply."""
        execution, endpoint = attempt.execution, self.catalog.describe(request.model)
        await attempt.event_log.proceed()
        with spending(attempt, self.breakers, endpoint, request) as budget:
            request = replace(request, budget=budget)
            reply = await (
                entry.reply(attempt, request, endpoint, self.composer) if entry else self.llm.complete(request)
            )
        execution.allowance.charge(reply.usage)
        return reply

    async def ask(self, attempt: Attempt, request: LlmRequest, entry: WrappedFunction | None = None) -> ModelReplied:
        reply = replies.to_log(await self.call(attempt, request, entry), request, attempt.path)
        attempt.event_log.record(reply)
        return reply

    def _request(self, attempt: Attempt, messages: Sequence[Message]) -> LlmRequest:
        execution = attempt.execution
        endpoint, settings = self.endpoint(execution.blueprint), execution.blueprint.settings
        return LlmRequest(
            model=endpoint.model,
            messages=tuple(messages),
            trace_id=execution.run.id,
            temperature=settings.temperature,
            max_output_tokens=settings.max_output_tokens or endpoint.max_output_tokens,
            cache=attempt.cache_scope,
            on_text=attempt.on_text,
        )

    async def _open(
        self, attempt: Attempt, text: str, message: str | None, tools: tuple[ToolSpec, ...]
    ) -> tuple[LlmRequest, PromptBuilt, ContextPack]:
        execution = attempt.execution
        blueprint, variables, rehearsal = execution.blueprint, execution.run.variables, execution.rehearsal
        asked = self.composer.user_message(blueprint, text, variables) if message is None else message
        brief = execution.run.brief
        # An application that keeps its own history has chosen what to send, so none of it is cut or summarised.
        given = ContextPack(history=execution.history, preamble=brief.system) if brief else ContextPack()
        is_the_answer = message is None and not (brief and brief.shapes_the_reply)
        given = replace(given, form=blueprint.get(FORMAT, ReplyFormat) if is_the_answer else None)

        def request_with(pack: ContextPack) -> LlmRequest:
            request = replace(
                self._request(attempt, self.composer.compose(blueprint, pack, asked, variables)), tools=tools
            )
            return overrides.applied(request, brief) if brief else request

        bare = request_with(given)
        facts = (
            await asyncio.to_thread(
                self.recall.for_prompt, text, execution.run, execution.history, execution.memory_scope
            )
            if execution.run.memory_revision
            else []
        )
        query = ContextQuery(
            blueprint=blueprint,
            input=text,
            history=() if brief else execution.history,
            budget=_context_budget(blueprint, self.endpoint(blueprint), bare),
            with_examples=message is None,
            under_test=rehearsal.case if rehearsal else None,
            facts=facts,
        )
        pack = await self._select(query)
        if self.settings.summarise_history and len(pack.history) < len(query.history):
            pack = await Summariser(attempt, self.endpoint(blueprint), self.call, self._select).fill(query, pack)
        pack = replace(pack, form=given.form, tools=tools)
        if brief:
            hint = None if given.history or brief.since else pack.hint
            pack = replace(pack, history=given.history, preamble=given.preamble, hint=hint)
        if not rehearsal:
            self.recall.note_use(pack.facts, execution.run.session or execution.run.id)
        built = PromptBuilt(
            step=attempt.path,
            model=bare.model,
            tools=tuple(tool.name for tool in bare.tools),
            included=pack.included,
            left_out=pack.left_out,
            unfilled=tuple(self.composer.unfilled(blueprint, variables)),
        )
        return request_with(pack), built, pack

    async def _select(self, query: ContextQuery) -> ContextPack:
        # Ranking examples can mean embedding them all first, which must not stall other runs.
        if query.blueprint.examples:
            return await asyncio.to_thread(self.selector.select, query)
        return self.selector.select(query)


@dataclass
class _Turns:
    """The model's replies in one step. Those that the log already holds are read back."""

    loop: ToolLoop
    attempt: Attempt
    tools: dict[str, Tool]
    unlogged: PromptBuilt | None

    @property
    def entry(self) -> WrappedFunction | None:
        return self.attempt.execution.entry or self.loop.entry

    async def answer_as(self, form: ReplyFormat, request: LlmRequest, prompt: str) -> str:
        """The reply's spelling may change, so it is passed on whole."""
        attempt = self.attempt
        answer = await self.answer(replace(request, on_text=ignore_text))
        if attempt.is_text and answer.strip():
            answer = formats.read(answer, form, prompt) or await self._second_try(form, request, prompt) or answer
        attempt.concluded = attempt.concluded and (attempt.concluded[0], answer)
        request.on_text(Delta(answer))
        return answer

    async def _second_try(self, form: ReplyFormat, opening: LlmRequest, prompt: str) -> str | None:
        """No tool runs again. Nor does a wrapped function, which may have side effects."""
        if self.entry or not self.attempt.concluded:
            return None
        request, first = self.attempt.concluded
        asked = f"{formats.reminder(form)}\n\n{opening.messages[-1].text}"
        messages = (*request.messages, Message(role="assistant", text=first), Message(role="user", text=asked))
        controls = request.controls.model_copy(update={"tool_choice": "none"}) if request.tools else request.controls
        with suppress(AgentFailure, ContextOverflow):  # The first reply stands.
            reply = await self._reply(replace(request, messages=messages, controls=controls))
            return formats.read(reply.text, form, prompt) if reply.text.strip() else None
        return None

    async def answer(self, request: LlmRequest) -> str:
        if self.entry:
            return await self._function_answer(request)
        cheaper = self.attempt.execution.blueprint.settings.first_model
        endpoint = self.loop.catalog.describe(cheaper) if cheaper and not request.tools else None
        if endpoint and (sure := await cascade.sure_answer(request, endpoint, self._whole_reply)):
            self.attempt.concluded = request, sure
            request.on_text(Delta(sure))
            return sure
        limit = self.loop.settings.limits.max_model_calls_a_step
        for _ in range(limit):
            reply = await self._reply(request)
            if not reply.calls:
                self.attempt.concluded = request, reply.text
                return reply.text
            returned = [await self._result_of(call) for call in reply.calls]
            if any(it.outcome == "passed_on" for it in returned):
                return reply.text
            results = (
                Message(role="tool", text=it.result, answers=call)
                for call, it in zip(reply.calls, returned, strict=True)
            )
            request = replace(request, messages=(*request.messages, reply, *results))
        raise BreakerOpen(
            "max_model_calls_a_step",
            f"The model was still calling tools after {limit} replies. "
            "If the task needs more, raise limits.max_model_calls_a_step in asi.toml.",
        )

    async def _function_answer(self, request: LlmRequest) -> str:
        trail = self.attempt.trail
        if trail.has_begun and not trail.replies:
            raise InfrastructureError(DIED)
        answer = (await self._logged_or_new(request)).message.text
        request.on_text(Delta(answer))
        return answer

    async def _result_of(self, call: ToolCall) -> ToolReturned:
        brief = self.attempt.execution.run.brief
        if brief and any(tool.name == call.name for tool in brief.tools):
            return overrides.pass_on(call, self.attempt)
        return await self.loop.toolbox.answer(call, self.tools, self.attempt)

    async def _reply(self, request: LlmRequest) -> Message:
        return replies.usable(await self._logged_or_new(request), request)

    async def _whole_reply(self, request: LlmRequest) -> Message:
        """Empty in place of one that was cut or blocked."""
        reply = await self._logged_or_new(request)
        return reply.message if reply.finish == "stop" else Message(role="assistant")

    async def _logged_or_new(self, request: LlmRequest) -> ModelReplied:
        if logged := self.attempt.logged_reply():
            return logged
        if self.unlogged:
            self.attempt.event_log.record(self.unlogged)
            self.unlogged = None
        return await self.loop.ask(self.attempt, request, self.entry)


def _context_budget(blueprint: Blueprint, endpoint: Endpoint, bare: LlmRequest) -> int:
    budget = blueprint.settings.context_budget
    if endpoint.context_tokens is None:
        return budget
    room = endpoint.context_tokens - bare.estimated_tokens - (bare.max_output_tokens or 0)
    return max(0, min(budget, int(room * SAFE_SHARE_OF_ROOM)))
