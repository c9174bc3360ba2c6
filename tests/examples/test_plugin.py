import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers import desk
from tests.helpers.forked import python

PLUGIN = Path(__file__).parents[2] / "examples/plugin"


def chatty(request):
    team = f"{desk.topic_of(request.messages[-1].text)}_team"
    return team if "at most" in request.messages[0].text else f"I would send this one to {team}"


@pytest.mark.slow
def test_the_installed_plugin_passes_the_suites_and_improves_an_agent(tmp_path, make_agent, monkeypatch):
    install = [
        "uv",
        "pip",
        "install",
        "-q",
        "--offline",
        "--no-deps",
        "--no-build-isolation",
        "--python",
        sys.executable,
    ]
    subprocess.run([sys.executable, "-m", *install, "--no-cache", "--target", tmp_path / "site", PLUGIN], check=True)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    assert "9 passed" in python("-m", "pytest", "-q", "-p", "no:cacheprovider", PLUGIN, cwd=tmp_path)

    monkeypatch.syspath_prepend(tmp_path / "site")
    agent = make_agent(script=chatty, cases=desk.cases(80), scorer="brief", proposers=["brevity"], profile="terse")
    outcome = agent.improve()
    assert (outcome.verdict, desk.gate(outcome, "short prompt").outcome) == ("approved", "pass")
    assert agent.propose(backstory="Long. " * 1000).verdict == "rejected"
