"""Two MCP servers whose tools have the same name."""

import sys
from pathlib import Path

import pytest

from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.contracts.settings import Settings
from agent_self_improvement.testing import call
from agent_self_improvement.tools.permissions import PermissionPolicy

SERVER = {"command": [sys.executable, str(Path(__file__).parents[1] / "helpers" / "mcp_server.py")]}
BOTH = ["mcp:wiki.about as about_wiki", "mcp:crm.about"]


@pytest.mark.parametrize(
    ("tools", "fix"), [(["mcp:wiki.about", "mcp:crm.about"], "as NEW_NAME"), (["mcp:wiki.about as a.b"], "underscores")]
)
def test_a_clash_or_a_bad_name_is_refused_with_the_fix(make_agent, tools, fix):
    with pytest.raises(InputError, match=fix):
        make_agent(tools=tools, mcp={"wiki": SERVER, "crm": SERVER})


@pytest.mark.parametrize("guarded", ["mcp:wiki.about", "about_wiki", BOTH[0]])
def test_approval_follows_a_tool_to_its_new_name(guarded):
    settings = Settings(model="test:agent", tools=BOTH, permissions={"approve": [guarded]})
    assert PermissionPolicy(settings, ()).needs_approval == {"about_wiki"}


@pytest.mark.slow
def test_a_renamed_tool_is_called_by_its_new_name_on_its_own_server(make_agent):
    script = [call("about_wiki"), call("about"), "Done"]
    run = make_agent(script=script, tools=BOTH, mcp={"wiki": SERVER, "crm": SERVER}).run("Hello")
    returned = [event for event in run.events if event.type == "tool_returned"]
    assert [event.outcome for event in returned] == ["ran", "ran"]
    assert returned[0].result != returned[1].result  # Each holds its server's process id.
