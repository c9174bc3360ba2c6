"""From a name such as `gemini:gemini-3.5-flash-lite` to where that model is, what it can take and what it costs."""

from collections.abc import Mapping
from functools import cache
from urllib.parse import urlsplit

from agent_self_improvement.contracts.components.factories import PluginRegistry
from agent_self_improvement.contracts.errors import InputError, SetupError
from agent_self_improvement.contracts.llm import Endpoint, LlmClient, Provider
from agent_self_improvement.contracts.settings import ModelOptions, Settings
from agent_self_improvement.models.prices import price_of
from agent_self_improvement.models.traits import corrected


class ProviderCatalog:
    def __init__(
        self,
        plugins: PluginRegistry,
        settings: Settings,
        environment: Mapping[str, str],
        clients: Mapping[str, LlmClient],
    ) -> None:
        self._plugins = plugins
        self._settings = settings
        self._environment = environment
        self._clients = clients
        self._endpoints = cache(self._describe)

    def describe(self, model: str) -> Endpoint:
        return self._endpoints(model)

    def connect(self, model: str) -> LlmClient:
        endpoint, provider = self.describe(model), self._provider(model)
        if endpoint.api_key is None and (provider.needs_key or self._options(model).key_variable):
            raise SetupError(
                f"{model} needs an API key. Set {endpoint.key_variable} in the environment, or in .env beside asi.toml."
            )
        return provider.connect(endpoint)

    def _describe(self, model: str) -> Endpoint:
        provider, options, limits = self._provider(model), self._options(model), self._settings.limits
        variables = (options.key_variable,) if options.key_variable else provider.key_variables
        variable = next((name for name in variables if self._environment.get(name)), next(iter(variables), None))
        name = options.base_model or model.partition(":")[2]
        return Endpoint(
            model=model,
            base_url=self._base_url(model, provider),
            api_key=self._environment.get(variable or "", "").strip() or None,
            key_variable=variable,
            context_tokens=options.context_tokens or provider.context_tokens,
            max_output_tokens=options.max_output_tokens or provider.max_output_tokens,
            native_tools=provider.native_tools if options.native_tools is None else options.native_tools,
            passes_raw_text=provider.passes_raw_text,
            concurrency=options.concurrency or provider.concurrency or limits.concurrency,
            limits_live_calls=bool(options.concurrency or provider.concurrency or provider.queues_calls),
            requests_per_minute=limits.requests_per_minute,
            timeout_seconds=limits.model_seconds,
            price=price_of(name, provider, options),
            is_limit_set=options.max_output_tokens is not None,
            base_model=options.base_model,
            variables={each: value for each in provider.variables if (value := self._environment.get(each))},
            read_traits=lambda: corrected(provider.traits(name), options),
        )

    def _provider(self, model: str) -> Provider:
        if model in self._clients:
            return Provider(connect=lambda endpoint: self._clients[model])
        prefix, _, name = model.partition(":")
        if not name.strip():
            choices = ", ".join(self._plugins.names("providers"))
            raise InputError(
                f"Unknown model {model!r}. Write it as PROVIDER:NAME, where PROVIDER is one of: {choices}."
            )
        provider: Provider = self._plugins.load("providers", prefix)
        return provider.variants.get(name, provider)

    def _options(self, model: str) -> ModelOptions:
        return self._settings.models.get(model) or ModelOptions()

    def _base_url(self, model: str, provider: Provider) -> str | None:
        # The top-level URL belongs to the agent's provider. Another provider's key must never be sent there.
        same_provider = model.partition(":")[0] == self._settings.model.partition(":")[0]
        url = (
            self._options(model).base_url
            or (self._settings.base_url if same_provider else None)
            or self._environment.get(provider.url_variable or "")
        )
        if not url and provider.needs_url:
            variable = f", and {provider.url_variable} is not set" if provider.url_variable else ""
            raise InputError(
                f"{model} needs its server's address{variable}. Give `base_url=` when you create the agent, "
                f'or set base_url under [models."{model}"] in asi.toml.',
                code="missing_base_url",
                model=model,
            )
        if url:
            _check_url(url, model)
        return url or None


def _check_url(url: str, model: str) -> None:
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise InputError(f"The base URL of {model} is not an address. Write it as in http://localhost:8000/v1.")
    if parts.password:
        raise InputError(f"The base URL of {model} holds a password. Put the key in the environment or .env instead.")
