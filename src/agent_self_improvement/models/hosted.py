"""Every hosted provider, through pydantic-ai's direct API and the provider's own SDK."""

import asyncio
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import cast

from pydantic import JsonValue, TypeAdapter
from pydantic_ai import exceptions
from pydantic_ai import messages as ai
from pydantic_ai.direct import model_request, model_request_stream
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition
from pydantic_core import from_json

from agent_self_improvement.contracts.budget import Usage
from agent_self_improvement.contracts.errors import ModelUnavailable
from agent_self_improvement.contracts.llm import (
    ANY_OBJECT,
    BrokenReply,
    Controls,
    Delta,
    Endpoint,
    FinishReason,
    LlmReply,
    LlmRequest,
    Message,
    ToolCall,
)
from agent_self_improvement.contracts.text import stored_size, well_formed
from agent_self_improvement.models.hosted_errors import translate
from agent_self_improvement.models.image_parts import content_of, require_fetchable

TRACE_HEADER = "X-Client-Request-Id"
SDK_TIMEOUT_SECONDS = 600

MISSHAPEN_STREAM = (AttributeError, TypeError, ValueError)
"""The SDKs do not validate chunks, so JSON of the wrong shape fails as one of these."""

_FINISH: dict[str, FinishReason] = {
    **dict.fromkeys(("stop", "tool_call", "tool_calls", "tool_use", "complete"), "stop"),
    **dict.fromkeys(("eos", "eos_token", "end_turn", "stop_sequence"), "stop"),
    **dict.fromkeys(("length", "max_tokens", "model_length"), "length"),
    **dict.fromkeys(("content_filter", "guardrail_intervened", "refusal", "safety", "sensitive"), "blocked"),
}
"""pydantic-ai's words, and those of compatible servers. Any other ending is a broken reply."""
_PARTS = TypeAdapter(list[ai.ModelResponsePart])

# A temperature is always sent, and pydantic-ai drops it for the models that reject one.
warnings.filterwarnings("ignore", category=exceptions.UnsupportedSettingWarning)
warnings.filterwarnings("ignore", message=r"Sampling parameters \['temperature'\]")


@dataclass(frozen=True)
class HostedClient:
    model: Model
    endpoint: Endpoint
    always_streams: bool = True
    """A stream costs CPU for each chunk, but a provider's proxies may drop a long reply that is not one."""
    takes_hints: bool = False
    """It is OpenAI's Responses API. Other servers may refuse a field that they do not know."""

    async def complete(self, request: LlmRequest) -> LlmReply:
        require_fetchable(request.messages, self.model, self.endpoint.model)
        try:
            # One timer for the call: pydantic-ai's `request_timeout` sets one for every chunk.
            async with asyncio.timeout(self.endpoint.timeout_seconds):
                response = await self._request(request)
        except (TimeoutError, exceptions.AgentRunError, exceptions.UserError, *MISSHAPEN_STREAM) as error:
            raise translate(error, self.endpoint) from None
        if request.controls.one_call:  # Not every provider can be told so.
            extra = response.tool_calls[1:]
            response = replace(response, parts=[part for part in response.parts if part not in extra])
        usage, given = response.usage, (response.provider_details or {}).get("finish_reason")
        finish = self._finish(request, response, given)
        reply = LlmReply(
            message=_from_provider(response),
            finish=finish or "stop",
            usage=Usage(calls=1, input_tokens=usage.input_tokens, output_tokens=usage.output_tokens),
            cache_read_tokens=usage.cache_read_tokens,
            cache_write_tokens=usage.cache_write_tokens,
        )
        if finish:
            return reply
        how = f"the finish reason {given!r}" if given else "no finish reason"
        message = f"{self.endpoint.model} broke off its reply, with {how}. Try again, or check its server's log."
        if response.state == "complete" and usage.input_tokens:
            raise BrokenReply(message, reply)
        raise ModelUnavailable(message, may_be_billed=True)

    def _finish(self, request: LlmRequest, response: ai.ModelResponse, given: object) -> FinishReason | None:
        finish = _FINISH.get(response.finish_reason or str(given).lower())
        if finish != "stop":
            return finish
        if not given and self._streams(request):
            return None  # pydantic-ai takes that for a proper end.
        # Some servers say `tool_calls`, or nothing, of a reply that they cut.
        is_at_limit = response.usage.output_tokens == request.max_output_tokens
        return "length" if is_at_limit and (response.tool_calls or not given) else "stop"

    def _streams(self, request: LlmRequest) -> bool:
        return request.is_watched or self.always_streams

    async def _request(self, request: LlmRequest) -> ai.ModelResponse:
        settings = ModelSettings(
            temperature=request.temperature,
            max_tokens=request.max_output_tokens or self.endpoint.max_output_tokens,
            max_retries=0,
            extra_headers={TRACE_HEADER: request.trace_id},
        )
        settings |= _controls(request)
        if self.takes_hints:
            settings |= _hints(request.controls)
        if self.endpoint.timeout_seconds > SDK_TIMEOUT_SECONDS:  # Or the SDK would give up first.
            settings["timeout"] = self.endpoint.timeout_seconds
        messages, parameters = _to_provider(request.messages, self.model.system), self._parameters(request)
        if not self._streams(request):
            whole = await model_request(
                self.model, messages, model_settings=settings, model_request_parameters=parameters
            )
            request.on_text(Delta(whole.text or ""))
            return whole
        async with model_request_stream(
            self.model, messages, model_settings=settings, model_request_parameters=parameters
        ) as stream:
            async for event in stream:
                match event:
                    case ai.PartStartEvent(part=ai.TextPart(content=text)) if text:
                        request.on_text(Delta(text))
                    case ai.PartDeltaEvent(delta=ai.TextPartDelta(content_delta=text)) if text:
                        request.on_text(Delta(text))
            return stream.get()

    def _parameters(self, request: LlmRequest) -> ModelRequestParameters:
        # Strict mode would make the model fill in every optional argument.
        tools = [
            ToolDefinition(
                name=tool.name, description=tool.description, parameters_json_schema=tool.parameters, strict=tool.strict
            )
            for tool in request.tools
        ]
        if request.output_schema is None:
            return ModelRequestParameters(function_tools=tools)
        is_native = self.model.profile.get("supports_json_schema_output") and request.output_schema != ANY_OBJECT
        return ModelRequestParameters(
            function_tools=tools,
            output_mode="native" if is_native else "prompted",
            output_object=OutputObjectDefinition(
                request.output_schema, name="reply", strict=request.controls.strict_schema or None
            ),
        )


def _controls(request: LlmRequest) -> ModelSettings:
    controls, settings = request.controls, ModelSettings()
    if controls.top_p is not None:
        settings["top_p"] = controls.top_p
    if controls.frequency_penalty is not None:
        settings["frequency_penalty"] = controls.frequency_penalty
    if controls.presence_penalty is not None:
        settings["presence_penalty"] = controls.presence_penalty
    if controls.seed is not None:
        settings["seed"] = controls.seed
    if effort := request.reasoning_effort:
        settings["thinking"] = False if effort == "none" else effort
    if controls.stop:
        settings["stop_sequences"] = [*controls.stop]
    if request.tools and controls.tool_choice != "auto":
        settings["tool_choice"] = controls.tool_choice
    if request.tools and controls.one_call:
        settings["parallel_tool_calls"] = False
    return settings


def _hints(controls: Controls) -> ModelSettings:
    hints = {
        "openai_text_verbosity": controls.verbosity,
        "openai_prompt_cache_key": controls.prompt_cache_key,
        "extra_body": controls.metadata and {"metadata": controls.metadata},
    }
    return cast(ModelSettings, {name: value for name, value in hints.items() if value})


def _to_provider(messages: Sequence[Message], provider: str) -> list[ai.ModelMessage]:
    converted: list[ai.ModelMessage] = []
    asked: list[ai.ModelRequestPart] = []
    for message in messages:
        if message.role == "assistant":
            converted += [ai.ModelRequest(asked)] if asked else []
            converted.append(_assistant_turn(message, provider))
            asked = []
        elif message.answers:
            asked.append(ai.ToolReturnPart(message.answers.name, content_of(message), message.answers.id))
        elif message.role == "system":
            asked.append(ai.SystemPromptPart(message.text))
        else:
            asked.append(ai.UserPromptPart(content_of(message)))
    return [*converted, ai.ModelRequest(asked)]


def _assistant_turn(message: Message, provider: str) -> ai.ModelResponse:
    if isinstance(message.opaque, list):
        return ai.ModelResponse(_PARTS.validate_python(message.opaque), provider_name=provider)
    calls = [ai.ToolCallPart(call.name, call.arguments, call.id) for call in message.calls]
    return ai.ModelResponse([ai.TextPart(message.text), *calls] if message.text else calls)


def _from_provider(response: ai.ModelResponse) -> Message:
    calls = tuple(_call(part) for part in response.tool_calls)
    # Only a turn with tool calls is ever sent back to the provider.
    opaque: JsonValue = _PARTS.dump_python(list(response.parts), mode="json", exclude_none=True) if calls else None
    return Message(role="assistant", text=well_formed(response.text or ""), calls=calls, opaque=opaque)


def _call(part: ai.ToolCallPart) -> ToolCall:
    try:
        arguments = from_json(part.args) if part.args and isinstance(part.args, str) else part.args or {}
        stored_size(arguments)
        return ToolCall(id=part.tool_call_id, name=part.tool_name, arguments=arguments)
    except ValueError:
        return ToolCall(id=part.tool_call_id, name=part.tool_name, unreadable=str(part.args))
