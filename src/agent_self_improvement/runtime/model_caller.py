"""Makes a run's model calls: within its limits, and with each request and reply in its log."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from agent_self_improvement.contracts.artifacts import Blueprint
from agent_self_improvement.contracts.events import CallFailed, ModelReplied
from agent_self_improvement.contracts.images import placed_in
from agent_self_improvement.contracts.llm import (
    Endpoint,
    JsonSchema,
    LlmClient,
    LlmReply,
    LlmRequest,
    Message,
    ModelCatalog,
    ToolSpec,
)
from agent_self_improvement.contracts.runs import Task
from agent_self_improvement.models.decorators.output_room import with_room_to_reason, within_budget
from agent_self_improvement.runtime.answering import replies
from agent_self_improvement.runtime.execution import Attempt
from agent_self_improvement.runtime.limits.breakers import Breakers
from agent_self_improvement.runtime.limits.spending import spending, usd_left


@dataclass(frozen=True)
class ModelCaller:
    default_model: str
    llm: LlmClient
    catalog: ModelCatalog
    breakers: Breakers

    def endpoint(self, blueprint: Blueprint) -> Endpoint:
        return self.catalog.describe(blueprint.settings.model or self.default_model)

    def cheaper_endpoint(self, blueprint: Blueprint) -> Endpoint | None:
        """The model that a cascade tries first, if the version has one."""
        model = blueprint.settings.first_model
        return self.catalog.describe(model) if model else None

    def request(self, attempt: Attempt, messages: Sequence[Message], tools: tuple[ToolSpec, ...] = ()) -> LlmRequest:
        """A request with the version's model and settings."""
        endpoint, settings = self.endpoint(attempt.blueprint), attempt.blueprint.settings
        return LlmRequest(
            model=endpoint.model,
            messages=tuple(messages),
            trace_id=attempt.run.id,
            tools=tools,
            temperature=settings.temperature,
            max_output_tokens=settings.max_output_tokens,
            reasoning_effort=settings.reasoning_effort,
            cache=attempt.execution.cache_scope(attempt.address),
            on_text=attempt.on_text,
        )

    async def call(self, attempt: Attempt, request: LlmRequest) -> LlmReply:
        """Logs the request and sends it. The caller logs the reply."""

        def log_discarded(reply: LlmReply) -> None:
            error = "Its reasoning used up the output limit, so it was asked again with a higher one."
            attempt.event_log.record(CallFailed(step=attempt.path, usage=reply.usage, model=request.model, error=error))

        endpoint, left = self.catalog.describe(request.model), partial(usd_left, attempt.execution, self.breakers)

        async def send(sized: LlmRequest) -> LlmReply:
            return await within_budget(sized, endpoint, left, partial(self._send, attempt), log_discarded)

        return await with_room_to_reason(request, endpoint, send, log_discarded)

    async def _send(self, attempt: Attempt, request: LlmRequest) -> LlmReply:
        await attempt.event_log.proceed()
        with spending(attempt, self.breakers, self.catalog.describe(request.model), request) as budget:
            attempt.log_request(request)
            reply = await self.llm.complete(replace(request, budget=budget, is_live=attempt.execution.is_live))
        attempt.execution.allowance.charge(reply.usage)
        return reply

    async def ask(self, attempt: Attempt, request: LlmRequest) -> ModelReplied:
        """As `call`, and logs the reply as the step's next."""
        reply = replies.to_log(await self.call(attempt, request), request, attempt.path)
        attempt.event_log.record(reply)
        return reply

    async def complete(self, attempt: Attempt, text: str, system: str | None, schema: JsonSchema | None) -> str:
        """One reply to one message, with no backstory, context or tools."""
        messages = [*([Message(role="system", text=system)] if system else []), Message(role="user", text=text)]
        request = replace(self.request(attempt, with_input_images(messages, attempt.run)), output_schema=schema)
        return replies.usable(attempt.logged_reply() or await self.ask(attempt, request), request).text


def with_input_images(messages: Sequence[Message], task: Task) -> Sequence[Message]:
    """Adds the run's images to a step's own message, which is the last. No step can tell that it needs none."""
    if not task.images:
        return messages
    *earlier, last = messages
    return [*earlier, last.model_copy(update={"images": placed_in(last.text, task.input, task.images)})]
