"""The built-in providers. Each SDK is slow to import, so it is imported only when its model is called."""

from collections.abc import Callable
from dataclasses import replace
from pkgutil import resolve_name
from typing import Any

from agent_self_improvement.contracts.errors import missing_extra
from agent_self_improvement.contracts.llm import ModelTraits, Provider
from agent_self_improvement.models.traits import from_profile

AWS_CREDENTIALS = ("AWS_PROFILE", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")


def _lazy(name: str, extra: str | None = None) -> Callable[[Any], Any]:
    """A function of this package, which is imported when it is called."""

    def call(argument: Any) -> Any:
        try:
            function = resolve_name(f"{__package__}.{name}")
        except ImportError:
            if extra is None:
                raise
            raise missing_extra(f"A {extra}: model", extra) from None
        return function(argument)

    return call


def _traits_of(family: str) -> Callable[[str], ModelTraits]:
    """From one of pydantic-ai's families of profiles, which load without the provider's SDK."""
    return lambda name: from_profile(resolve_name(f"pydantic_ai.profiles.{family}:{family}_model_profile")(name))


def _vendor(family: str, connect: str, url_variable: str, *keys: str) -> Provider:
    """A model maker's own API. pydantic-ai's profiles and the price list have the same name for it."""
    return Provider(
        _lazy(connect), keys, needs_key=True, url_variable=url_variable, price_list=family, traits=_traits_of(family)
    )


ANTHROPIC = _vendor("anthropic", "hosted.anthropic:connect", "ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY")
GEMINI = _vendor("google", "hosted.gemini:connect", "GOOGLE_GEMINI_BASE_URL", "GEMINI_API_KEY", "GOOGLE_API_KEY")
OPENAI = _vendor("openai", "hosted.responses:connect_openai", "OPENAI_BASE_URL", "OPENAI_API_KEY")
AZURE = replace(
    _vendor("openai", "hosted.responses:connect_azure", "AZURE_OPENAI_ENDPOINT", "AZURE_OPENAI_API_KEY"),
    needs_url=True,
    price_list="azure",
)
OPENROUTER = Provider(
    _lazy("hosted.compatible:connect_openrouter"),
    ("OPENROUTER_API_KEY",),
    needs_key=True,
    price_list="openrouter",
    traits=_lazy("hosted.compatible:openrouter_traits"),
)
BEDROCK = Provider(
    _lazy("hosted.bedrock:connect", extra="bedrock"),
    ("AWS_BEARER_TOKEN_BEDROCK",),
    url_variable="AWS_ENDPOINT_URL_BEDROCK_RUNTIME",
    variables=("AWS_REGION", "AWS_DEFAULT_REGION", *AWS_CREDENTIALS),
    price_list="aws",
    traits=_lazy("hosted.bedrock:traits", extra="bedrock"),
)
OLLAMA = Provider(
    _lazy("hosted.compatible:connect_ollama"),
    ("OLLAMA_API_KEY",),
    url_variable="OLLAMA_BASE_URL",
    passes_raw_text=True,
    context_tokens=4096,
    max_output_tokens=1024,
    queues_calls=True,
)
OPENAI_COMPATIBLE = Provider(
    _lazy("hosted.compatible:connect"),
    ("OPENAI_COMPATIBLE_API_KEY",),
    needs_url=True,
    passes_raw_text=True,
    max_output_tokens=2048,
)
_local = _lazy("local.client:EmbeddedClient", extra="local")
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
