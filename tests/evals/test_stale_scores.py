"""A score holds for the data files and the system message that the agent has now."""

import sys

import pytest

from agent_self_improvement import Agent
from agent_self_improvement._util import data_files
from tests.helpers import desk

HEAD = """
from pathlib import Path
HERE = Path(__file__).parent
def count():
    (HERE / "count.txt").write_text((HERE / "count.txt").read_text() + "x")
"""
ON_EACH_CALL = "def score(case, run):\n    count()\n    return float((HERE / 'mark.txt').read_text())"
ON_IMPORT = "MARK = float(open(HERE / 'mark.txt').read())\ndef score(case, run):\n    count()\n    return MARK"


@pytest.mark.parametrize("source", [ON_EACH_CALL, ON_IMPORT], ids=["on each call", "on import"])
def test_a_score_is_reused_until_a_file_that_the_code_reads_changes(make_agent, write_code, model, monkeypatch, source):
    for name, text in {"marking.py": HEAD + source, "mark.txt": "1", "count.txt": ""}.items():
        write_code(name, text)
    folder = make_agent(cases=desk.cases(2), scorer="marking:score", limits={"concurrency": 1}).folder

    def in_a_new_process():
        monkeypatch.setattr(data_files, "_opened", {})
        for name, module in [*sys.modules.items()]:
            if name.startswith("marking") and module.__file__ == str(folder / "marking.py"):
                monkeypatch.delitem(sys.modules, name)
        scores = {each.evaluation.score for each in Agent.open(folder, clients={"test:agent": model}).eval().results}
        return scores, len((folder / "count.txt").read_text())

    assert in_a_new_process() == ({1}, 2)
    write_code("notes.txt", "No code reads this.")
    assert in_a_new_process() == ({1}, 2)
    write_code("mark.txt", "0.5")
    assert in_a_new_process() == ({0.5}, 4)


@pytest.mark.parametrize(("users", "score"), [(("ann", "bob"), 1), (("ann", "ann"), 0)], ids=["several users", "one"])
def test_a_case_from_a_file_is_scored_with_the_applications_system_message(make_agent, connect, users, score):
    agent = make_agent("", cases=desk.cases(3))
    assert {each.evaluation.score for each in agent.eval().results} == {0}
    client, messages = (
        connect(agent),
        [{"role": "system", "content": desk.ALL_KNOWING}, {"role": "user", "content": "Hi"}],
    )
    for user in users:
        client.post("/v1/chat/completions", json={"messages": messages, "user": user}).raise_for_status()
    assert {each.evaluation.score for each in agent.eval().results} == {score}
