import re
import subprocess
import sys
from pathlib import Path

from agent_self_improvement import Agent

SCRIPT = Path(__file__).parents[2] / "examples/data_analyst/run.py"


def test_the_analyst_rewrites_its_protocol_and_the_gain_is_proven(tmp_path):
    out = subprocess.run([sys.executable, SCRIPT, tmp_path], check=True, stdout=subprocess.PIPE, text=True).stdout
    assert out.startswith("The model is scripted.")
    assert re.findall(r"calls (\w+)", out) == ["reflect", "read_backstory", "write_backstory"]
    assert re.findall(r"version (\d): (-?[\d.]+)", out) == [("1", "-233.2"), ("2", "32.0")]
    active = Agent.open(tmp_path).versions.get()
    assert (active.version.author, active.version.proven) == ("agent", True)
    assert "1. Drop each -999, which marks a gap.\n2. Add up" in (tmp_path / "backstory.md").read_text()


def test_another_model_is_named_and_is_not_helped_out(tmp_path, serve):
    server = serve()
    options = ["--model", "openai-compatible:small", "--base-url", server.url]
    done = subprocess.run([sys.executable, SCRIPT, tmp_path, *options], capture_output=True, text=True)
    assert done.stdout.startswith("The model is openai-compatible:small.")
    assert (done.returncode, "no proposal" in done.stderr) == (1, True)
