"""The built-in providers. Each SDK is slow to import, so it is imported only when its model is called."""

from urllib.parse import urlsplit

from agent_self_improvement.contracts.errors import missing_extra
from agent_self_improvement.contracts.llm import Endpoint, LlmClient, Provider

OLLAMA_URL = "http://localhost:11434/v1"
OPENAIS_DOMAINS = (".openai.com", ".openai.azure.com")
NO_KEY = "not-needed"


def _gemini(endpoint: Endpoint) -> LlmClient:
    from pydantic_ai.providers.google import GoogleProvider

    from agent_self_improvement.models.gemini import UnloggedGeminiModel
    from agent_self_improvement.models.hosted import HostedClient

    provider = GoogleProvider(api_key=endpoint.api_key, base_url=endpoint.base_url)
    return HostedClient(UnloggedGeminiModel(endpoint.name, provider=provider), endpoint)


def _openai(endpoint: Endpoint) -> LlmClient:
    from pydantic_ai.models.openai import OpenAIResponsesModel, OpenAIResponsesModelSettings
    from pydantic_ai.providers.openai import OpenAIProvider

    from agent_self_improvement.models.hosted import HostedClient

    provider = OpenAIProvider(api_key=endpoint.api_key, base_url=endpoint.base_url)
    # OpenAI would keep the conversation, out of erasure's reach. Reasoning comes back encrypted for the next turn.
    settings = OpenAIResponsesModelSettings(openai_store=False)
    return HostedClient(
        OpenAIResponsesModel(endpoint.name, provider=provider, settings=settings), endpoint, takes_hints=True
    )


def _anthropic(endpoint: Endpoint) -> LlmClient:
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.providers.anthropic import AnthropicProvider

    from agent_self_improvement.models.hosted import HostedClient

    provider = AnthropicProvider(api_key=endpoint.api_key, base_url=endpoint.base_url)
    return HostedClient(AnthropicModel(endpoint.name, provider=provider), endpoint)


def _ollama(endpoint: Endpoint) -> LlmClient:
    from pydantic_ai.models.ollama import OllamaModel
    from pydantic_ai.providers.ollama import OllamaProvider

    from agent_self_improvement.models.chat_completions import TEXT_AS_SENT, CompatibleOllamaModel
    from agent_self_improvement.models.hosted import HostedClient

    url = (endpoint.base_url or OLLAMA_URL).rstrip("/").removesuffix("/v1") + "/v1"
    provider = OllamaProvider(api_key=endpoint.api_key or NO_KEY, base_url=url)
    profile = OllamaModel(endpoint.name, provider=provider).profile | TEXT_AS_SENT
    model = CompatibleOllamaModel(endpoint.name, provider=provider, profile=profile)
    return HostedClient(model, endpoint, always_streams=False)


def _openai_compatible(endpoint: Endpoint) -> LlmClient:
    from pydantic_ai.models.openai import OpenAIChatModelSettings
    from pydantic_ai.profiles import merge_profile
    from pydantic_ai.profiles.openai import OpenAIModelProfile
    from pydantic_ai.providers.openai import OpenAIProvider

    from agent_self_improvement.models.chat_completions import TEXT_AS_SENT, CompatibleModel
    from agent_self_improvement.models.hosted import HostedClient

    # With no key given, the SDK would send OPENAI_API_KEY to a server that is not OpenAI's.
    provider = OpenAIProvider(api_key=endpoint.api_key or NO_KEY, base_url=endpoint.base_url)
    profile = OpenAIModelProfile(
        openai_chat_supports_max_completion_tokens=False, supports_json_schema_output=True, supports_thinking=True
    )
    # Other servers may refuse a request with `store` in it.
    may_store = (urlsplit(endpoint.base_url or "").hostname or "").endswith(OPENAIS_DOMAINS)
    settings = OpenAIChatModelSettings(openai_store=False) if may_store else None
    model = CompatibleModel(
        endpoint.name, provider=provider, profile=merge_profile(profile, TEXT_AS_SENT), settings=settings
    )
    return HostedClient(model, endpoint, always_streams=False)


def _local(endpoint: Endpoint) -> LlmClient:
    try:
        from agent_self_improvement.models.local.client import EmbeddedClient
    except ImportError:
        raise missing_extra(endpoint.model, "local") from None
    return EmbeddedClient(endpoint)


GEMINI = Provider(
    _gemini,
    ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
    needs_key=True,
    url_variable="GOOGLE_GEMINI_BASE_URL",
    price_list="google",
)
OPENAI = Provider(_openai, ("OPENAI_API_KEY",), needs_key=True, url_variable="OPENAI_BASE_URL", price_list="openai")
ANTHROPIC = Provider(
    _anthropic, ("ANTHROPIC_API_KEY",), needs_key=True, url_variable="ANTHROPIC_BASE_URL", price_list="anthropic"
)
OLLAMA = Provider(
    _ollama,
    ("OLLAMA_API_KEY",),
    url_variable="OLLAMA_BASE_URL",
    passes_raw_text=True,
    context_tokens=4096,
    max_output_tokens=1024,
)
OPENAI_COMPATIBLE = Provider(
    _openai_compatible, ("OPENAI_COMPATIBLE_API_KEY",), needs_url=True, passes_raw_text=True, max_output_tokens=2048
)
SMOLLM3 = Provider(_local, free=True, context_tokens=8192, max_output_tokens=512, concurrency=1)
LOCAL = Provider(
    _local,
    free=True,
    native_tools=False,
    context_tokens=4096,
    max_output_tokens=256,
    concurrency=1,
    variants={"HuggingFaceTB/SmolLM3-3B": SMOLLM3},
)
