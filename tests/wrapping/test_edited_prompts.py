"""An edit of the decorator's text is not passed over in silence."""

import runpy

from agent_self_improvement import Agent
from tests.helpers import desk

SOURCE = """
from agent_self_improvement import improvable, pinned_prompt

@improvable("Route the ticket.", tone={!r})
def route(text):
    return pinned_prompt("tone").text
"""


def test_an_edit_is_reported_until_it_is_adopted(tmp_path, write_code, caplog):
    def call_with(tone):
        write_code("edited.py", SOURCE.format(tone))
        caplog.clear()
        return runpy.run_path(tmp_path / "agent/edited.py")["route"]("Hi"), "name='tone'" in caplog.text

    write_code("edited.py", SOURCE.format("Be calm."))
    agent = Agent.create(tmp_path / "agent", "ollama:unused", entry="edited:route", embeddings=False)
    assert call_with("Be calm.") == ("Be calm.", False)
    assert call_with("Be very brisk.") == ("Be calm.", True)
    desk.adopt(agent, backstory="Be very brisk.", name="tone")
    assert call_with("Be very brisk.") == ("Be very brisk.", False)
