"""The pages on environments and conversations, run as they are written."""

import json
import re
import sys
from pathlib import Path

import pytest

from agent_self_improvement.testing import ScriptedModel, call
from tests.helpers import shop

DOCS = Path(__file__).parents[2] / "docs/evaluate"


@pytest.fixture
def documented(make_agent, write_code, monkeypatch):
    monkeypatch.delitem(sys.modules, "shop", raising=False)  # api.py imports it by name, and other tests have one.
    text = "".join((DOCS / name).read_text() for name in ("environments.md", "conversations.md"))
    for name, source in re.findall(r'```\w+ title="(.*?)"\n(.*?)```', text, re.DOTALL):
        write_code(name, source)

    def score(file, script=shop.clerk, rows=slice(None), **settings):
        settings = {"environment": "shop:Shop", "scorer": "state", "user_model": "test:user", **settings}
        agent = make_agent(script=script, clients={"test:user": ScriptedModel(shop.customer)}, **settings)
        return agent.eval([*map(json.loads, (agent.folder / file).read_text().splitlines()[rows])]).score

    return score


@pytest.mark.parametrize(
    ("file", "options"),
    [
        ("cases.jsonl", {}),
        ("conversations.jsonl", {}),
        ("conversations.jsonl", {"scorer": "scoring:quick_and_right"}),
        ("cases.jsonl", {"entry": "agent:answer", "rows": slice(1)}),
    ],
)
def test_the_documented_cases_pass(documented, file, options):
    assert documented(file, **options) == 1


def test_the_documented_schema_tool_changes_the_state(documented):
    options = {"environment": "api:Api", "rows": slice(1)}
    assert documented("cases.jsonl", [call("cancel", order="7"), "Done."], **options) == 1
