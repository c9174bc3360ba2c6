"""Every hosted provider, through pydantic-ai's direct API and the provider's own SDK."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from pydantic_ai import exceptions
from pydantic_ai import messages as ai
from pydantic_ai.direct import model_request, model_request_stream
from pydantic_ai.models import Model

from agent_self_improvement.contracts.budget import Usage
from agent_self_improvement.contracts.errors import ModelUnavailable
from agent_self_improvement.contracts.llm import BrokenReply, Delta, Endpoint, FinishReason, LlmReply, LlmRequest
from agent_self_improvement.models.hosted import refusals
from agent_self_improvement.models.hosted.errors import translate
from agent_self_improvement.models.hosted.image_parts import require_fetchable
from agent_self_improvement.models.hosted.messages import from_provider
from agent_self_improvement.models.hosted.request import HostedRequest

MISSHAPEN_STREAM = (AttributeError, TypeError, ValueError)
"""The SDKs do not validate chunks, so JSON of the wrong shape fails as one of these."""
FAILURES: tuple[type[Exception], ...] = (
    TimeoutError,
    exceptions.AgentRunError,
    exceptions.UserError,
    *MISSHAPEN_STREAM,
)

_FINISH: dict[str, FinishReason] = {
    **dict.fromkeys(("stop", "tool_call", "tool_calls", "tool_use", "complete"), "stop"),
    **dict.fromkeys(("eos", "eos_token", "end_turn", "stop_sequence"), "stop"),
    **dict.fromkeys(("length", "max_tokens", "model_length"), "length"),
    **dict.fromkeys(("content_filter", "guardrail_intervened", "refusal", "safety", "sensitive"), "blocked"),
}
"""pydantic-ai's words, and those of compatible servers. Any other ending is a broken reply."""


def create_model(
    kind: Callable[..., Model], provider: object, endpoint: Endpoint, settings: object = None, **quirks: object
) -> Model:
    """With the profile of the model that it is, which a deployment's own name does not tell."""
    profile = {**kind(endpoint.base_model or endpoint.name, provider=provider).profile, **quirks}
    return kind(endpoint.name, provider=provider, profile=profile, settings=settings)


@dataclass(frozen=True)
class HostedClient:
    model: Model
    endpoint: Endpoint
    always_streams: bool = True
    """A stream costs CPU for each chunk, but a provider's proxies may drop a long reply that is not one."""
    is_responses_api: bool = False
    sdk_errors: tuple[type[Exception], ...] = ()
    """Those that pydantic-ai lets through."""
    _refused: refusals.Remembered = field(default_factory=refusals.Remembered)

    def __post_init__(self) -> None:
        client = getattr(self.model, "client", None)
        if client is not None and hasattr(client, "max_retries"):
            client.max_retries = 0  # Set for a request, it has the SDK copy its client each time.

    async def complete(self, request: LlmRequest) -> LlmReply:
        require_fetchable(request.messages, self.model, self.endpoint.model)
        failures = FAILURES + self.sdk_errors
        try:
            sent, response = await self._send_what_it_takes(request)
        except failures as error:
            raise translate(error, self.endpoint) from None
        if request.controls.one_call:  # Not every provider can be told so.
            extra = response.tool_calls[1:]
            response = replace(response, parts=[part for part in response.parts if part not in extra])
        usage, given = response.usage, (response.provider_details or {}).get("finish_reason")
        finish = self._finish(request, response, given)
        reply = LlmReply(
            message=from_provider(response),
            finish=finish or "stop",
            usage=Usage(calls=1, input_tokens=usage.input_tokens, output_tokens=usage.output_tokens),
            cache_read_tokens=usage.cache_read_tokens,
            cache_write_tokens=usage.cache_write_tokens,
            reasoning_tokens=_reasoning_tokens(response),
            has_reasoned=_has_reasoned(response),
            refused=tuple(sorted(sent.refused)),
            dropped=tuple(sorted(sent.dropped)),
        )
        if finish == "stop" and sent.must_call and refusals.REQUIRED_CALL in sent.refused and not response.tool_calls:
            message = f"{self.endpoint.model} called no tool, and cannot be forced to. Use tool_choice 'auto'."
            raise BrokenReply(message, reply)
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

    async def _send_what_it_takes(self, request: LlmRequest) -> tuple[HostedRequest, ai.ModelResponse]:
        """Each refusal is free, and takes one part out of the request."""
        refused = self._refused.of(request)
        while True:
            sent = HostedRequest(request, self.model, self.endpoint, self.is_responses_api, refused)
            try:
                response = await self._send(sent)
            except exceptions.ModelRequestRejectedError as error:
                if (part := refusals.refused_part(error, sent.sent)) is None:
                    raise
                refused.add(part)
            else:
                self._refused.note(request, refused)
                return sent, response

    async def _send(self, sent: HostedRequest) -> ai.ModelResponse:
        settings, parameters, on_text = sent.settings, sent.parameters, sent.request.on_text
        async with asyncio.timeout(sent.seconds) as timer:
            if not self._streams(sent.request):
                whole = await model_request(
                    self.model, sent.messages, model_settings=settings, model_request_parameters=parameters
                )
                on_text(Delta(whole.text or ""))
                return whole
            async with model_request_stream(
                self.model, sent.messages, model_settings=settings, model_request_parameters=parameters
            ) as stream:
                async for event in stream:
                    _postpone(timer, sent.seconds)
                    match event:
                        case ai.PartStartEvent(part=ai.TextPart(content=text)) if text:
                            on_text(Delta(text))
                        case ai.PartDeltaEvent(delta=ai.TextPartDelta(content_delta=text)) if text:
                            on_text(Delta(text))
                return stream.get()


def _postpone(timer: asyncio.Timeout, seconds: float) -> None:
    """Only silence times a stream out. To move the timer for every chunk would cost CPU, so it is set a little late."""
    deadline = asyncio.get_running_loop().time() + seconds
    if deadline > (timer.when() or 0) and not timer.expired():
        timer.reschedule(deadline + seconds / 100)


def _has_reasoned(response: ai.ModelResponse) -> bool:
    is_shown = any(isinstance(part, ai.ThinkingPart) for part in response.parts)
    return is_shown or _reasoning_tokens(response) > 0


def _reasoning_tokens(response: ai.ModelResponse) -> int:
    counts = response.usage.details
    return counts.get("reasoning_tokens") or counts.get("thoughts_tokens") or 0
