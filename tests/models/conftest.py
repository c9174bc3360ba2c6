import pytest

from agent_self_improvement.testing import ScriptedModel
from tests.helpers.hosted import KEYS, TOOLS, create


@pytest.fixture
def hosted(tmp_path, serve, monkeypatch, write_code):
    for name, value in KEYS.items():
        monkeypatch.setenv(name, value)
    write_code("weather_tools.py", TOOLS)

    def make(model, script, **settings):
        server = serve(ScriptedModel(script))
        return create(tmp_path / "agent", model, server, **settings), server

    return make
