"""A score holds for what the user's code reads now, and for the system message that the agent has now."""

import pytest

from agent_self_improvement.testing import call
from tests.helpers import desk

CODE = """
import os
from agent_self_improvement import tool

def word(text: str = "") -> str:
    return os.environ["WORD"]

@tool(read_only=True)
def look() -> str:
    "Looks it up."
    return word()

def score(case, run):
    return float(word() == case.expected)
"""
TEST = "import os\ndef test_word(): assert os.environ['WORD'] == 'yes'"


def repeats_the_tool(request):
    return request.messages[-1].text if request.messages[-1].answers else call("look")


@pytest.mark.parametrize(
    ("settings", "calls"),
    [
        ({"scorer": "mine:score"}, 0),
        ({"tools": ["mine:look"], "script": repeats_the_tool}, 1),
        ({"entry": "mine:word"}, 1),
    ],
    ids=["scorer", "tool", "function"],
)
def test_the_users_code_runs_again_in_each_job_and_only_new_requests_are_paid_for(
    make_agent, write_code, monkeypatch, settings, calls
):
    write_code("mine.py", CODE)
    agent, cards = make_agent(**settings), []
    for word, resume in (("no", False), ("yes", False), ("no", True)):
        monkeypatch.setenv("WORD", word)
        cards.append(agent.eval([{"input": "a", "expected": "yes"}], resume=resume))
    assert [(card.score, card.usage.calls) for card in cards[1:]] == [(1, calls), (1, 0)]


@pytest.mark.slow
def test_pytest_runs_again_in_each_job(make_agent, monkeypatch):
    agent, scores = make_agent(scorer="pytest"), []
    for word in ("no", "yes"):
        monkeypatch.setenv("WORD", word)
        monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
        scores.append(agent.eval([{"input": "a", "expected": TEST}]).score)
    assert scores == [0, 1]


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
