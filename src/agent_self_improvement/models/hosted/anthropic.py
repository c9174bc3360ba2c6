"""Anthropic's Messages API."""

from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.providers.anthropic import AnthropicProvider

from agent_self_improvement.contracts.llm import Endpoint, LlmClient
from agent_self_improvement.models.hosted.client import HostedClient, create_model


def connect(endpoint: Endpoint) -> LlmClient:
    provider = AnthropicProvider(api_key=endpoint.api_key, base_url=endpoint.base_url)
    return HostedClient(create_model(AnthropicModel, provider, endpoint), endpoint)
