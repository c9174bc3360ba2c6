import re

import pytest

from agent_self_improvement.testing import ScriptedModel
from benchmarks import skill
from tests.helpers import desk

RULE = "Use docs/ for documentation, and put gh-NUMBER- after the slash."


def follows_the_skill(request):
    if request.output_schema:
        return desk.editing((f"file/{skill.SKILL}", "", RULE))
    kind, number = re.match(r"(\w+)(?: #(\d+))?", request.messages[-1].text).groups()
    knows = RULE in request.messages[0].text
    start = {"Bug": "fix", "Docs": "docs" if knows else "feat"}.get(kind, "feat")
    return f"{start}/{f'gh-{number}-' if knows and number else ''}some-words"


@pytest.mark.slow
def test_the_skill_example_is_improved_in_place(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("MODEL_URL", "")  # So that it is put back.
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for name, rows in (("tasks.csv", 40), ("unseen.csv", 4)):  # Each task starts Python, so fewer will do.
        lines = (skill.EXAMPLE / name).read_text().splitlines(keepends=True)
        (tmp_path / name).write_text("".join(lines[: rows + 1]))
    options = ["--model", "test:model", "--tasks", str(tmp_path), "--out", str(tmp_path / "out")]
    before, after = skill.main(options, {"test:model": ScriptedModel(follows_the_skill)})
    assert before < after == 4 and f"\n+- {RULE}\n" in capsys.readouterr().out
