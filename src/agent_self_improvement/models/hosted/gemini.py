"""Gemini, with the provider's own log of requests turned off."""

from google.genai.types import ContentUnionDict, GenerateContentConfigDict
from pydantic_ai.messages import ModelMessage
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.models.google import GoogleModel, GoogleModelSettings
from pydantic_ai.providers.google import GoogleProvider

from agent_self_improvement.contracts.llm import Endpoint, LlmClient
from agent_self_improvement.models.hosted.client import HostedClient, create_model


def connect(endpoint: Endpoint) -> LlmClient:
    provider = GoogleProvider(api_key=endpoint.api_key, base_url=endpoint.base_url)
    return HostedClient(create_model(_UnloggedModel, provider, endpoint), endpoint)


class _UnloggedModel(GoogleModel):
    async def _build_content_and_config(
        self,
        messages: list[ModelMessage],
        model_settings: GoogleModelSettings,
        model_request_parameters: ModelRequestParameters,
    ) -> tuple[list[ContentUnionDict], GenerateContentConfigDict]:
        """pydantic-ai has no setting for `store`, and a project's logs are out of erasure's reach."""
        contents, config = await super()._build_content_and_config(messages, model_settings, model_request_parameters)
        config["store"] = False
        return contents, config
