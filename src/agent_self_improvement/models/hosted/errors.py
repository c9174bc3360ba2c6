"""Sorts a provider's error by what can be done about it."""

from pydantic_ai import exceptions as ai

from agent_self_improvement.contracts.errors import (
    AsiError,
    Blocked,
    ContextOverflow,
    ModelUnavailable,
    SetupError,
)
from agent_self_improvement.contracts.llm import Endpoint, ModelBusy, RequestRejected
from agent_self_improvement.text.formatting import shorten
from agent_self_improvement.text.personal import redact

OVERLOADED = (503, 529)
MODERATION_CODES = ("content_filter", "content_policy_violation", "invalid_prompt")


def translate(error: Exception, endpoint: Endpoint) -> AsiError:
    translated = _sorted(error, endpoint)
    if isinstance(translated, ModelUnavailable):
        translated.may_be_billed = not _was_turned_away(error)
    return translated


def _was_turned_away(error: Exception) -> bool:
    """After any other failure the model may have worked on, as behind a proxy that timed out."""
    if getattr(error, "in_stream", False):
        return False
    if isinstance(error, ai.ModelHTTPError):
        return error.status_code in OVERLOADED or (400 <= error.status_code < 500 and error.status_code != 408)
    return isinstance(error, ai.ModelConnectionError) and error.phase in ("pool", "connect")


def _sorted(error: Exception, endpoint: Endpoint) -> AsiError:
    model, said = endpoint.model, _what_it_said(error, endpoint)
    where = f" at {endpoint.base_url}" if endpoint.base_url else ""
    match error:
        case ai.ModelContextWindowExceededError() | ai.ModelAPIError(provider_error_type="exceed_context_size_error"):
            return ContextOverflow(model, said)
        case _ if _is_moderation(error):
            return Blocked(f"{model} blocked the prompt or its reply ({said}). Reword the input or the backstory.")
        case ai.UnexpectedModelBehavior() | AttributeError() | TypeError() | ValueError():
            return ModelUnavailable(f"{model}{where} sent no readable reply ({said}). Check that base_url is its API.")
        case ai.ModelAuthenticationError():
            return SetupError(f"{model} refused the API key ({said}). Check {endpoint.key_variable}.")
        case ai.ModelQuotaExceededError():
            return SetupError(f"The quota for {model} is used up ({said}). Top it up, or wait for it to renew.")
        case ai.ModelNotFoundError() | ai.ModelHTTPError(status_code=404):
            return SetupError(f"{model} was not found{where} ({said}). Check its name, and base_url (often .../v1).")
        case ai.ModelTimeoutError() | TimeoutError():
            return ModelUnavailable(f"{model} timed out{where}. Try again, or raise limits.model_seconds in asi.toml.")
        case ai.ModelConnectionError():
            return ModelUnavailable(
                f"Cannot reach {model}{where} ({said}). Check the server, the network and base_url."
            )
        case ai.ModelRequestRejectedError() | ai.UserError():
            return RequestRejected(f"{model} rejected the request ({said}). Check its settings in asi.toml.")
        case _:
            return _otherwise(error, model, said)


def _otherwise(error: Exception, model: str, said: str) -> AsiError:
    if not isinstance(error, ai.AgentRunError):
        return SetupError(f"The SDK for {model} could not send the request ({said}). Check its credentials.")
    kind = ModelBusy if isinstance(error, ai.ModelRateLimitError | ai.ModelUnavailableError) else ModelUnavailable
    advice = f'Try again later, or set a lower concurrency under [models."{model}"] in asi.toml.'
    return kind(f"{model} is unavailable ({said}). {advice}", getattr(error, "retry_after", None))


def _is_moderation(error: Exception) -> bool:
    if isinstance(error, ai.ContentFilterError) or getattr(error, "provider_error_code", None) in MODERATION_CODES:
        return True
    # OpenRouter's is a 403 that quotes the input. pydantic-ai tells that from a bad key, but not as a stream begins.
    return isinstance(error, ai.ModelHTTPError) and error.status_code == 403 and "flagged_input" in str(error.body)


def _what_it_said(error: Exception, endpoint: Endpoint) -> str:
    body = getattr(error, "body", None)
    while isinstance(body, dict) and (inner := body.get("error") or body.get("message") or body.get("detail")):
        body = inner
    status = f"HTTP {error.status_code}: " if isinstance(error, ai.ModelHTTPError) else ""
    return shorten(redact(f"{status}{body or error}", filter(None, [endpoint.api_key])), 240).rstrip(".")
