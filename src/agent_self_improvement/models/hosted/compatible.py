"""The providers that speak Chat Completions: Ollama, OpenRouter and any other server."""

from urllib.parse import urlsplit

from pydantic_ai.models.ollama import OllamaModel
from pydantic_ai.models.openrouter import OpenRouterModel
from pydantic_ai.profiles import ModelProfile
from pydantic_ai.profiles.openai import OpenAIJsonSchemaTransformer, OpenAIModelProfile
from pydantic_ai.providers.ollama import OllamaProvider
from pydantic_ai.providers.openai_compatible import OpenAICompatibleProvider
from pydantic_ai.providers.openrouter import OpenRouterProvider

from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.contracts.llm import Endpoint, LlmClient, ModelTraits
from agent_self_improvement.models.hosted.chat_completions import CompatibleModel, http_client
from agent_self_improvement.models.hosted.client import HostedClient, create_model
from agent_self_improvement.models.traits import from_profile

OLLAMA_URL = "http://localhost:11434/v1"
OPENAIS_DOMAINS = (".openai.com", ".openai.azure.com")
NO_KEY = "not-needed"
# pydantic-ai would cut `<think>` from the middle of an answer, and has no switch for that. So it gets unused tags.
TEXT_AS_SENT = ModelProfile(thinking_tags=("<earlier_reasoning>", "</earlier_reasoning>"))
ANY_SERVER = OpenAIModelProfile(
    thinking_tags=TEXT_AS_SENT["thinking_tags"],
    json_schema_transformer=OpenAIJsonSchemaTransformer,
    supports_json_schema_output=True,
    supports_json_object_output=True,
    supports_thinking=True,
    openai_chat_supports_max_completion_tokens=False,
    openai_chat_supports_multiple_system_messages=False,
    # Gemini's server needs these two. They change nothing for a server that reports usage as OpenAI does.
    openai_chat_streaming_repeats_usage_totals=True,
    openai_chat_completion_tokens_omit_reasoning=True,
)


def connect(endpoint: Endpoint) -> LlmClient:
    assert endpoint.base_url, "the provider needs one"
    provider = OpenAICompatibleProvider(
        "openai-compatible",
        base_url=endpoint.base_url,
        api_key=endpoint.api_key or NO_KEY,  # With none, the SDK would send OPENAI_API_KEY to this server.
        http_client=http_client(),
        profile=lambda name: ANY_SERVER,  # Any server may call any model by any name.
    )
    # Other servers may refuse a request with `store` in it.
    may_store = (urlsplit(endpoint.base_url).hostname or "").endswith(OPENAIS_DOMAINS)
    model = create_model(CompatibleModel, provider, endpoint, settings={"openai_store": False} if may_store else None)
    return HostedClient(model, endpoint, always_streams=False)


class _OllamaModel(CompatibleModel, OllamaModel):
    pass


def connect_ollama(endpoint: Endpoint) -> LlmClient:
    url = (endpoint.base_url or OLLAMA_URL).rstrip("/").removesuffix("/v1") + "/v1"
    provider = OllamaProvider(api_key=endpoint.api_key or NO_KEY, base_url=url)
    model = create_model(_OllamaModel, provider, endpoint, supports_thinking=True, **TEXT_AS_SENT)
    return HostedClient(model, endpoint, always_streams=False)


def connect_openrouter(endpoint: Endpoint) -> LlmClient:
    _require_an_owner(endpoint.name)
    provider = OpenRouterProvider(api_key=endpoint.api_key, base_url=endpoint.base_url, http_client=http_client())
    return HostedClient(create_model(OpenRouterModel, provider, endpoint, **TEXT_AS_SENT), endpoint)


def openrouter_traits(name: str) -> ModelTraits:
    _require_an_owner(name)
    return from_profile(OpenRouterProvider.model_profile(name))


def _require_an_owner(name: str) -> None:
    if "/" not in name:
        raise InputError(f"OpenRouter has no model {name!r}. Write it as OWNER/NAME, such as openai/gpt-6-luna.")
