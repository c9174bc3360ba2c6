"""OpenAI and Azure, through the Responses API."""

from urllib.parse import urlsplit

from pydantic_ai.models.openai import OpenAIResponsesModel
from pydantic_ai.providers.azure import AzureProvider
from pydantic_ai.providers.openai import OpenAIProvider

from agent_self_improvement.contracts.llm import Endpoint, LlmClient
from agent_self_improvement.models.hosted.client import HostedClient, create_model


def connect_openai(endpoint: Endpoint) -> LlmClient:
    return _connect(OpenAIProvider(api_key=endpoint.api_key, base_url=endpoint.base_url), endpoint)


def connect_azure(endpoint: Endpoint) -> LlmClient:
    # The portal shows the resource's address, and longer ones for each deployment. The v1 API needs no api-version.
    url = urlsplit(endpoint.base_url or "")
    v1 = f"{url.scheme}://{url.netloc}{url.path.partition('/openai')[0].rstrip('/')}/openai/v1"
    return _connect(AzureProvider(azure_endpoint=v1, api_key=endpoint.api_key), endpoint)


def _connect(provider: object, endpoint: Endpoint) -> LlmClient:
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
