"""pydantic-ai's Gemini model, with the provider's own log of requests turned off."""

from google.genai.types import ContentUnionDict, GenerateContentConfigDict
from pydantic_ai.messages import ModelMessage
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.models.google import GoogleModel, GoogleModelSettings


class UnloggedGeminiModel(GoogleModel):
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
