"""Amazon Bedrock's Converse API, through boto3."""

from anyio.to_thread import current_default_thread_limiter
from botocore.exceptions import BotoCoreError
from pydantic_ai.exceptions import UserError
from pydantic_ai.models.bedrock import BedrockConverseModel
from pydantic_ai.providers.bedrock import BedrockProvider

from agent_self_improvement.contracts.errors import SetupError
from agent_self_improvement.contracts.llm import Endpoint, LlmClient, LlmReply, LlmRequest, ModelTraits
from agent_self_improvement.models.hosted.client import HostedClient, create_model
from agent_self_improvement.models.traits import from_profile

LONGER_THAN_ANY_CALL = 3600


class _ThreadedClient(HostedClient):
    async def complete(self, request: LlmRequest) -> LlmReply:
        """boto waits in one of anyio's 40 threads, which the server's routes need too. So each call brings its own."""
        threads = current_default_thread_limiter()
        threads.total_tokens += 1
        try:
            return await super().complete(request)
        finally:
            threads.total_tokens -= 1


def connect(endpoint: Endpoint) -> LlmClient:
    try:
        provider = _provider(endpoint)
        model = create_model(BedrockConverseModel, provider, endpoint)
    except (BotoCoreError, UserError) as error:
        raise SetupError(
            f"{endpoint.model} cannot be used ({str(error).rstrip('.')}). Check AWS_REGION and the credentials, "
            "in the environment or in .env beside asi.toml."
        ) from None
    # pydantic-ai has no setting that turns boto's own retries off.
    provider.client.meta.events.register_first("needs-retry.bedrock-runtime", lambda **event: False)
    return _ThreadedClient(model, endpoint, sdk_errors=(BotoCoreError,))


def traits(name: str) -> ModelTraits:
    return from_profile(BedrockProvider.model_profile(name))


def _provider(endpoint: Endpoint) -> BedrockProvider:
    """With no key and no credentials in the variables, boto looks where it always does."""
    variables = endpoint.variables
    region = variables.get("AWS_REGION") or variables.get("AWS_DEFAULT_REGION")
    if endpoint.api_key:
        return BedrockProvider(
            api_key=endpoint.api_key,
            base_url=endpoint.base_url,
            region_name=region,
            aws_read_timeout=LONGER_THAN_ANY_CALL,
        )
    return BedrockProvider(
        aws_access_key_id=variables.get("AWS_ACCESS_KEY_ID"),
        aws_secret_access_key=variables.get("AWS_SECRET_ACCESS_KEY"),
        aws_session_token=variables.get("AWS_SESSION_TOKEN"),
        profile_name=variables.get("AWS_PROFILE"),
        base_url=endpoint.base_url,
        region_name=region,
        aws_read_timeout=LONGER_THAN_ANY_CALL,
    )
