"""A worker calls a wrapped function for a cycle only if the operator has asked for that."""

import pytest

from agent_self_improvement import Agent
from agent_self_improvement._util.loop import wait_for
from tests.helpers import desk

ROUTE = """
import pathlib

def route(text):
    pathlib.Path(__file__).with_name("called").touch()
    return "no idea"
"""


@pytest.mark.slow
@pytest.mark.parametrize(("settings", "is_called"), [({}, False), ({"cycles": {"enabled": True}}, True)])
def test_cycles_are_off_until_they_are_turned_on(tmp_path, write_code, settings, is_called):
    write_code("mine.py", ROUTE)
    folder = tmp_path / "agent"
    Agent.create(folder, "ollama:unused", entry="mine:route", embeddings=False, proposers=["examples"], **settings)
    agent = Agent.open(folder)
    agent.cases.add(desk.cases(60))
    wait_for(agent.cycles.run_if_due())
    assert (folder / "called").exists() == is_called
