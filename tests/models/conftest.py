import asyncio

import pytest

from agent_self_improvement.composition_root import create_runtime_family
from agent_self_improvement.contracts.llm import LlmRequest, Message
from agent_self_improvement.contracts.settings import Settings
from agent_self_improvement.testing import ScriptedModel
from tests.helpers.hosted import KEYS, NO_AWS_LOOKUPS, TOOLS, create

HELLO = (Message(role="user", text="Hello"),)


@pytest.fixture(autouse=True)
def no_aws_lookups(monkeypatch):
    for name, value in NO_AWS_LOOKUPS.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def hosted(tmp_path, serve, monkeypatch, write_code):
    for name, value in KEYS.items():
        monkeypatch.setenv(name, value)
    write_code("weather_tools.py", TOOLS)

    def make(model, script, rules=(), **settings):
        server = serve(ScriptedModel(script))
        server.rules += rules
        return create(tmp_path / "agent", model, server, **settings), server

    return make


@pytest.fixture
def connect(serve):
    """A provider's bare adapter, and its server."""

    def connect(model, script, rules=()):
        server = serve(ScriptedModel(script))
        server.rules += rules
        factory = create_runtime_family("default").llm_factory
        return factory.create_catalog(Settings(model=model, base_url=server.url), KEYS, {}).connect(model), server

    return connect


@pytest.fixture
def send(connect):
    """One request through a provider's bare adapter. Returns the reply and the bodies that the server got."""

    def send(model, script=("Hi",), messages=HELLO, rules=(), **fields):
        client, server = connect(model, script, rules)
        return asyncio.run(client.complete(LlmRequest(model, messages, "run_1", **fields))), server.bodies

    return send
