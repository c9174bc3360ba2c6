"""Azure, OpenRouter and Bedrock by name, through their real SDKs."""

import re

import pytest

from agent_self_improvement import Agent
from agent_self_improvement.testing import ScriptedModel, call
from tests.helpers import refusals
from tests.helpers.hosted import AZURE, BEDROCK, KEY, OPENROUTER
from tests.helpers.servers import HttpError

CLOUDS = [AZURE, OPENROUTER, BEDROCK]


@pytest.mark.parametrize("name", CLOUDS)
def test_a_streamed_run_calls_a_tool_and_is_priced(hosted, name):
    models = {AZURE: {"base_model": "gpt-5-mini"}}
    agent, server = hosted(
        name, [call("weather", city="Oslo"), "It is cold"], tools=["weather_tools:weather"], models=models
    )
    deltas = []
    run = agent.run("Weather?", on_text=deltas.append)
    assert (run.output, "".join(delta.text for delta in deltas)) == ("It is cold", "It is cold")
    assert server.model.requests[1].messages[-1].text == "cold"
    assert run.usage.calls == 2 and run.usage.usd > 0


@pytest.mark.parametrize("name", CLOUDS)
def test_only_our_layer_retries(hosted, name, no_backoff):
    down = HttpError(503, {"message": "Down", "error": {"message": "Down"}})
    agent, server = hosted(name, lambda request: down, limits={"attempts": 2})
    assert "unavailable" in agent.run("Hello").error
    assert len(server.bodies) == 2


def test_a_bedrock_subscription_that_is_not_ready_is_retried_and_is_no_blocked_prompt(hosted, no_backoff):
    pending = HttpError(403, {"message": "Still being processed"}, {"x-amzn-ErrorType": "MPAgreementBeingCreated"})
    agent, _ = hosted(BEDROCK, [pending, "Hi"])
    assert agent.run("Hello").output == "Hi"


@pytest.mark.parametrize(
    "path", ["/", "/openai/v1/", "/openai/deployments/support-desk/chat/completions?api-version=1"]
)
def test_any_address_from_azures_portal_reaches_the_v1_api(tmp_path, serve, path):
    server = serve(ScriptedModel(["Hi"]))
    (tmp_path / ".env").write_text(f"AZURE_OPENAI_API_KEY={KEY}\nAZURE_OPENAI_ENDPOINT={server.url}{path}\n")
    assert Agent.create(tmp_path, AZURE, embeddings=False).run("Hello").output == "Hi"
    assert (server.paths, server.bodies[0]["store"]) == (["/openai/v1/responses"], False)


def test_a_deployment_with_a_base_model_is_never_refused(hosted):
    models = {AZURE: {"base_model": "gpt-6.1-terra"}}
    agent, server = hosted(AZURE, ["Hi"], [refusals.openai_reasoning_model], models=models)
    assert agent.run("Hello").output == "Hi"
    (body,) = server.bodies
    assert (body["model"], body["max_output_tokens"]) == ("support-desk", 32_000)
    assert body["include"] == ["reasoning.encrypted_content"]


def test_bedrocks_credentials_may_be_in_dotenv(tmp_path, serve):
    server = serve(ScriptedModel(["Hi"]))
    (tmp_path / ".env").write_text(f"AWS_REGION=eu-west-1\nAWS_ACCESS_KEY_ID=testing\nAWS_SECRET_ACCESS_KEY={KEY}\n")
    assert Agent.create(tmp_path, BEDROCK, base_url=server.url, embeddings=False).run("Hello").output == "Hi"
    assert re.search(r"=testing/\d+/eu-west-1/bedrock/", server.headers[0]["Authorization"])


@pytest.mark.parametrize(
    ("dotenv", "fix"),
    [
        (f"AWS_BEARER_TOKEN_BEDROCK={KEY}", "AWS_REGION"),
        (f"AWS_REGION=eu-west-1\nAWS_BEARER_TOKEN_BEDROCK={KEY}", "requires an HTTPS endpoint"),
        ("AWS_REGION=eu-west-1\nAWS_PROFILE=mistyped", "mistyped"),
    ],
)
def test_bedrock_says_what_is_wrong_with_its_variables(tmp_path, serve, dotenv, fix):
    server = serve()
    (tmp_path / ".env").write_text(dotenv)
    assert fix in Agent.create(tmp_path, BEDROCK, base_url=server.url, embeddings=False).run("Hello").error
    assert server.bodies == []


def test_an_openrouter_name_needs_its_owner(hosted):
    agent, server = hosted("openrouter:gpt-6-luna", ["Hi"])
    assert "OWNER/NAME" in agent.run("Hello").error
    assert server.bodies == []
