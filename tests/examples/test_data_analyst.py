import re
from pathlib import Path

import pytest

from agent_self_improvement import Agent
from tests.helpers.forked import Forked, python

SCRIPT = Path(__file__).parents[2] / "examples/data_analyst/run.py"


@pytest.mark.slow
def test_the_analyst_rewrites_its_protocol_and_the_gain_is_proven(tmp_path):
    out = python(SCRIPT, tmp_path)
    assert out.startswith("The model is scripted.")
    assert re.findall(r"calls (\w+)", out) == ["reflect", "read_backstory", "write_backstory"]
    assert re.findall(r"version (\d): (-?[\d.]+)", out) == [("1", "-233.2"), ("2", "32.0")]
    active = Agent.open(tmp_path).versions.get()
    assert (active.version.author, active.version.proven) == ("agent", True)
    assert "1. Drop each -999, which marks a gap.\n2. Add up" in (tmp_path / "backstory.md").read_text()


@pytest.mark.slow
def test_another_model_is_named_and_is_not_helped_out(tmp_path, serve):
    server = serve()
    options = ["--model", "openai-compatible:small", "--base-url", server.url]
    out, err = (done := Forked(SCRIPT, tmp_path, *options)).communicate()
    assert out.startswith("The model is openai-compatible:small.")
    assert (done.returncode, "no proposal" in err) == (1, True)
