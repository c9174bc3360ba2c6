"""Chooses how an agent step gets its answer: a classifier, a function or command, a cheaper model or the tool loop."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, replace

from agent_self_improvement.contracts.artifacts import ReplyFormat
from agent_self_improvement.contracts.components.prompts import PromptComposer
from agent_self_improvement.contracts.errors import AgentFailure, ContextOverflow, InfrastructureError, InputError
from agent_self_improvement.contracts.events import ModelReplied, ShortcutTaken
from agent_self_improvement.contracts.llm import Delta, LlmRequest, Message, ignore_text
from agent_self_improvement.contracts.settings import Settings
from agent_self_improvement.runtime.answering import cascade, formats, replies, shortcuts
from agent_self_improvement.runtime.answering.command import CommandAgent
from agent_self_improvement.runtime.execution import Attempt
from agent_self_improvement.runtime.functions.wrapped_function import DIED, WrappedFunction
from agent_self_improvement.runtime.model_caller import ModelCaller
from agent_self_improvement.runtime.prompt_builder import BuiltPrompt

NextReply = Callable[[LlmRequest], Awaitable[Message]]


@dataclass
class AnswerStrategies:
    """They serve one attempt at one step."""

    attempt: Attempt
    prompt: BuiltPrompt
    settings: Settings
    models: ModelCaller
    composer: PromptComposer
    function: WrappedFunction | CommandAgent | None
    tool_loop: Callable[[LlmRequest, NextReply], Awaitable[str]]
    _is_prompt_logged: bool = False

    async def answer(self) -> str:
        execution, request, context = self.attempt.execution, self.prompt.request, self.prompt.context
        guess = context.guess
        if execution.overrides and execution.overrides.shapes_the_reply:
            return await self._generate(request)
        if guess and not self.function and shortcuts.may_take(execution, guess, self.settings, request.model):
            self.attempt.event_log.record(ShortcutTaken(step=self.attempt.path, confidence=guess.confidence))
            return self._deliver(guess.shortlist[0], request)
        if form := (ReplyFormat(labels=guess.labels) if guess and not context.tools else context.form):
            return await self._generate_in_format(request, form)
        return await self._generate(request)

    async def _generate(self, request: LlmRequest) -> str:
        if self.function:
            return await self._call_function(self.function, request)
        cheaper = None if request.tools else self.models.cheaper_endpoint(self.attempt.blueprint)
        if cheaper and (sure := await cascade.sure_answer(request, cheaper, self._whole_reply)):
            self.attempt.concluded = request, sure
            return self._deliver(sure, request)
        return await self.tool_loop(request, self._usable_reply)

    async def _generate_in_format(self, request: LlmRequest, form: ReplyFormat) -> str:
        """The reply's spelling may be repaired, so it is not streamed."""
        attempt, facts = self.attempt, self.prompt.context.facts
        backstory = self.composer.fill(attempt.blueprint.prompt, attempt.run.variables)
        told = "\n".join([backstory, *(fact.value for fact in facts)])
        answer = await self._generate(replace(request, on_text=ignore_text))
        if attempt.is_text and answer.strip():
            answer = formats.read(answer, form, told) or await self._ask_again_for(form, told) or answer
        attempt.concluded = attempt.concluded and (attempt.concluded[0], answer)
        return self._deliver(answer, request)

    async def _ask_again_for(self, form: ReplyFormat, told: str) -> str | None:
        """No tool runs again. Nor does a wrapped function, which may have side effects."""
        if self.function or not self.attempt.concluded:
            return None
        request, first = self.attempt.concluded
        asked = f"{formats.reminder(form)}\n\n{self.prompt.request.messages[-1].text}"
        messages = (*request.messages, Message(role="assistant", text=first), Message(role="user", text=asked))
        controls = request.controls.model_copy(update={"tool_choice": "none"}) if request.tools else request.controls
        with suppress(AgentFailure, ContextOverflow):  # The first reply stands.
            reply = await self._usable_reply(replace(request, messages=messages, controls=controls))
            return formats.read(reply.text, form, told) if reply.text.strip() else None
        return None

    async def _call_function(self, function: WrappedFunction | CommandAgent, request: LlmRequest) -> str:
        if any(message.images for message in request.messages):
            raise InputError(
                "This agent is a function or a command, which is given only text. Leave the images out.",
                code="images_not_supported",
            )
        streamed: list[Delta] = []

        def pass_on(delta: Delta) -> None:
            streamed.append(delta)
            request.on_text(delta)

        if (answer := self.attempt.logged_return()) is None:
            if self.attempt.logged.has_begun and not self.attempt.logged.returned:
                raise InfrastructureError(DIED)
            self._log_prompt()
            answer = await function.answer(self.attempt, replace(request, on_text=pass_on), self.models, self.composer)
        return answer if streamed else self._deliver(answer, request)

    async def _usable_reply(self, request: LlmRequest) -> Message:
        return replies.usable(await self._reply(request), request)

    async def _whole_reply(self, request: LlmRequest) -> Message:
        """An empty message stands in for one that was cut short or blocked."""
        reply = await self._reply(request)
        return reply.message if reply.finish == "stop" else Message(role="assistant")

    async def _reply(self, request: LlmRequest) -> ModelReplied:
        """A resumed step reads back the replies that its log holds, before it asks for a new one."""
        if logged := self.attempt.logged_reply():
            return logged
        self._log_prompt()
        return await self.models.ask(self.attempt, request)

    def _log_prompt(self) -> None:
        if not self._is_prompt_logged:
            self.attempt.event_log.record(self.prompt.event)
            self._is_prompt_logged = True

    @staticmethod
    def _deliver(answer: str, request: LlmRequest) -> str:
        """Passes on, in one piece, an answer that was not streamed."""
        request.on_text(Delta(answer))
        return answer
