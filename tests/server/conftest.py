import openai
import pytest

from agent_self_improvement import Agent
from agent_self_improvement.testing import ScriptedModel
from tests.helpers import desk, flows


@pytest.fixture
def gateway(tmp_path, serve, connect, monkeypatch):
    """An agent on a provider's real SDK, OpenAI's client for its gateway, and the provider's loopback server."""

    def start(script=desk.answer, model="openai-compatible:scripted", **settings):
        for provider in ("GEMINI", "OPENAI", "ANTHROPIC"):
            monkeypatch.setenv(f"{provider}_API_KEY", "test-key-0123456789")
        (tmp_path / "office.py").write_text(flows.OFFICE)
        upstream, settings = serve(ScriptedModel(script)), {"embeddings": False, "proposers": ["examples"], **settings}
        agent = Agent.create(tmp_path, model, base_url=upstream.url, backstory="Ours.", **settings)
        client = openai.OpenAI(base_url=str(connect(agent).base_url.join("/v1")), api_key=agent.tokens.create("shop"))
        return agent, client, upstream

    return start
