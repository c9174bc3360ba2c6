"""The library desk, with a scripted model that knows the house rules only once its policy states them."""

import json
import re
import shutil
from pathlib import Path

import pytest

from agent_self_improvement.testing import ScriptedModel, call
from tests.helpers.forked import python

EXAMPLE = Path(__file__).parents[2] / "examples/library_desk"
RULE = "Follow the house rules."
CASES = [
    json.loads(row) for name in ("cases", "unseen") for row in (EXAMPLE / f"{name}.jsonl").read_text().splitlines()
]
RIGHT = {case["input"]: case["expected_calls"] for case in CASES}


def clerk(request):
    system, first, last = request.messages[0].text, request.messages[1].text, request.messages[-1]
    if last.role == "tool":
        return last.text
    if not (book := re.search(r"B\d+", last.text)):
        return "Which book?"
    if not RIGHT[first]:
        return call("due_date", book=book[0])
    (right,) = RIGHT[first]
    guesses = {} if RULE in system else {name: 1 for name in right["arguments"] if name in ("weeks", "dollars")}
    return call(right["name"], **right["arguments"] | guesses | {"book": book[0]})


def writer(request):
    has_seen_why = re.search(r"user: .*agent: Which book\?.*is 1, and should be", request.messages[-1].text, re.DOTALL)
    return json.dumps({"edits": [{"part": "backstory", "new": RULE}] if has_seen_why else []})


@pytest.mark.slow
def test_the_desk_learns_its_rules_from_whole_conversations(tmp_path, serve):
    shutil.copytree(EXAMPLE, example := tmp_path / "example")
    for name, count in {"cases.jsonl": 14, "unseen.jsonl": 5}.items():  # All of them would take most of a minute.
        (example / name).write_text("\n".join((EXAMPLE / name).read_text().splitlines()[:count]))
    models = "--base-url", serve(ScriptedModel(clerk)).url, "--writer-url", serve(ScriptedModel(writer)).url
    out = python(example / "run.py", tmp_path / "desk", "--model", "openai-compatible:small", "--repeats", "1", *models)
    before, after = map(float, re.findall(r"on unseen: pass\^1 (\S+)%", out))
    assert before < after == 100
    assert "They part at turn 2." in (tmp_path / "desk/report.html").read_text()
