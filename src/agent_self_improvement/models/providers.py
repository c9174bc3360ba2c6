"""The built-in providers. Each SDK is slow to import, so it is imported only when its model is called."""

from collections.abc import Callable
from importlib import import_module
from types import ModuleType
from urllib.parse import urlsplit

from agent_self_improvement.contracts.errors import InputError, missing_extra
from agent_self_improvement.contracts.llm import Endpoint, LlmClient, ModelTraits, Provider
from agent_self_improvement.models.traits import from_profile

OLLAMA_URL = "http://localhost:11434/v1"
OPENAIS_DOMAINS = (".openai.com", ".openai.azure.com")
NO_KEY = "not-needed"
AWS_CREDENTIALS = ("AWS_PROFILE", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")


def _gemini(endpoint: Endpoint) -> LlmClient:
    from pydantic_ai.providers.google import GoogleProvider

    from agent_self_improvement.models.gemini import UnloggedGeminiModel
    from agent_self_improvement.models.hosted import HostedClient, create_model

    provider = GoogleProvider(api_key=endpoint.api_key, base_url=endpoint.base_url)
    return HostedClient(create_model(UnloggedGeminiModel, provider, endpoint), endpoint)


def _openai(endpoint: Endpoint) -> LlmClient:
    from pydantic_ai.providers.openai import OpenAIProvider

    return _responses(OpenAIProvider(api_key=endpoint.api_key, base_url=endpoint.base_url), endpoint)


def _azure(endpoint: Endpoint) -> LlmClient:
    from pydantic_ai.providers.azure import AzureProvider

    # The portal shows the resource's address, and longer ones for each deployment. The v1 API needs no api-version.
    url = urlsplit(endpoint.base_url or "")
    v1 = f"{url.scheme}://{url.netloc}{url.path.partition('/openai')[0].rstrip('/')}/openai/v1"
    return _responses(AzureProvider(azure_endpoint=v1, api_key=endpoint.api_key), endpoint)


def _responses(provider: object, endpoint: Endpoint) -> LlmClient:
    from pydantic_ai.models.openai import OpenAIResponsesModel

    from agent_self_improvement.models.hosted import HostedClient, create_model

    # OpenAI would keep the conversation, out of erasure's reach. Reasoning comes back encrypted for the next turn.
    model = create_model(
        OpenAIResponsesModel,
        provider,
        endpoint,
        settings={"openai_store": False},
        openai_supports_encrypted_reasoning_content=bool(endpoint.traits.efforts),
        supports_thinking=True,  # A name that the library does not know may well reason. The server will say.
    )
    return HostedClient(model, endpoint, is_responses_api=True)


def _anthropic(endpoint: Endpoint) -> LlmClient:
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.providers.anthropic import AnthropicProvider

    from agent_self_improvement.models.hosted import HostedClient, create_model

    provider = AnthropicProvider(api_key=endpoint.api_key, base_url=endpoint.base_url)
    return HostedClient(create_model(AnthropicModel, provider, endpoint), endpoint)


def _openrouter(endpoint: Endpoint) -> LlmClient:
    from pydantic_ai.models.openrouter import OpenRouterModel
    from pydantic_ai.providers.openrouter import OpenRouterProvider

    from agent_self_improvement.models.chat_completions import TEXT_AS_SENT, http_client
    from agent_self_improvement.models.hosted import HostedClient, create_model

    _require_an_owner(endpoint.name)
    provider = OpenRouterProvider(api_key=endpoint.api_key, base_url=endpoint.base_url, http_client=http_client())
    return HostedClient(create_model(OpenRouterModel, provider, endpoint, **TEXT_AS_SENT), endpoint)


def _openrouter_traits(name: str) -> ModelTraits:
    from pydantic_ai.providers.openrouter import OpenRouterProvider

    _require_an_owner(name)
    return from_profile(OpenRouterProvider.model_profile(name))


def _require_an_owner(name: str) -> None:
    if "/" not in name:
        raise InputError(f"OpenRouter has no model {name!r}. Write it as OWNER/NAME, such as openai/gpt-6-luna.")


def _bedrock() -> ModuleType:
    try:
        from agent_self_improvement.models import bedrock
    except ImportError:
        raise missing_extra("A bedrock: model", "bedrock") from None
    return bedrock


def _ollama(endpoint: Endpoint) -> LlmClient:
    from pydantic_ai.providers.ollama import OllamaProvider

    from agent_self_improvement.models.chat_completions import TEXT_AS_SENT, CompatibleOllamaModel
    from agent_self_improvement.models.hosted import HostedClient, create_model

    url = (endpoint.base_url or OLLAMA_URL).rstrip("/").removesuffix("/v1") + "/v1"
    provider = OllamaProvider(api_key=endpoint.api_key or NO_KEY, base_url=url)
    model = create_model(CompatibleOllamaModel, provider, endpoint, supports_thinking=True, **TEXT_AS_SENT)
    return HostedClient(model, endpoint, always_streams=False)


def _openai_compatible(endpoint: Endpoint) -> LlmClient:
    from pydantic_ai.providers.openai_compatible import OpenAICompatibleProvider

    from agent_self_improvement.models.chat_completions import ANY_SERVER, CompatibleModel, http_client
    from agent_self_improvement.models.hosted import HostedClient, create_model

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


def _traits_of(family: str) -> Callable[[str], ModelTraits]:
    """From one of pydantic-ai's families of profiles, which load without the provider's SDK."""

    def traits(name: str) -> ModelTraits:
        return from_profile(getattr(import_module(f"pydantic_ai.profiles.{family}"), f"{family}_model_profile")(name))

    return traits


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
    traits=_traits_of("google"),
)
OPENAI = Provider(
    _openai,
    ("OPENAI_API_KEY",),
    needs_key=True,
    url_variable="OPENAI_BASE_URL",
    price_list="openai",
    traits=_traits_of("openai"),
)
AZURE = Provider(
    _azure,
    ("AZURE_OPENAI_API_KEY",),
    needs_key=True,
    url_variable="AZURE_OPENAI_ENDPOINT",
    needs_url=True,
    price_list="azure",
    traits=_traits_of("openai"),
)
ANTHROPIC = Provider(
    _anthropic,
    ("ANTHROPIC_API_KEY",),
    needs_key=True,
    url_variable="ANTHROPIC_BASE_URL",
    price_list="anthropic",
    traits=_traits_of("anthropic"),
)
OPENROUTER = Provider(
    _openrouter, ("OPENROUTER_API_KEY",), needs_key=True, price_list="openrouter", traits=_openrouter_traits
)
BEDROCK = Provider(
    lambda endpoint: _bedrock().connect(endpoint),
    ("AWS_BEARER_TOKEN_BEDROCK",),
    url_variable="AWS_ENDPOINT_URL_BEDROCK_RUNTIME",
    variables=("AWS_REGION", "AWS_DEFAULT_REGION", *AWS_CREDENTIALS),
    price_list="aws",
    traits=lambda name: _bedrock().traits(name),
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
