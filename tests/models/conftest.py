import asyncio

import pytest

from agent_self_improvement.composition_root import create_runtime_family
from agent_self_improvement.contracts.llm import LlmRequest, Message
from agent_self_improvement.contracts.settings import Settings
from agent_self_improvement.testing import ScriptedModel
from tests.helpers.hosted import KEYS, TOOLS, create

HELLO = (Message(role="user", text="Hello"),)


@pytest.fixture
def hosted(tmp_path, serve, monkeypatch, write_code):
    for name, value in KEYS.items():
        monkeypatch.setenv(name, value)
    write_code("weather_tools.py", TOOLS)

    def make(model, script, **settings):
        server = serve(ScriptedModel(script))
        return create(tmp_path / "agent", model, server, **settings), server

    return make


@pytest.fixture
def send(serve):
    """One request through a provider's bare adapter. Returns the reply and the bodies that the server got."""

    def send(model, script=("Hi",), messages=HELLO, **fields):
        server = serve(ScriptedModel(script))
        factory = create_runtime_family("default").llm_factory
        client = factory.create_catalog(Settings(model=model, base_url=server.url), KEYS, {}).connect(model)
        return asyncio.run(client.complete(LlmRequest(model, messages, "run_1", **fields))), server.bodies

    return send
