import json

import pytest

from agent_self_improvement.contracts.errors import AgentFailure
from agent_self_improvement.testing import call
from tests.helpers import desk

LINES = {
    "Reflect": call("reflect"),
    "Evaluate": call("self_evaluate"),
    "Fail": AgentFailure("http://model.invalid broke"),
    "Overreach": call("http_request"),
    "Fumble": call("send", wrong=1),
}


@pytest.fixture
def agent(office):
    def reply(request):
        asked = request.messages[-1]
        return asked.text if asked.role == "tool" else LINES.get(asked.text, "Noted")

    backstory = "## Quality Checklist\n- Is it true?\n\n## Other\nText.\n"
    return office(reply, None, ["reflect", "self_evaluate"], backstory=backstory, cases=desk.cases(10))[0]


def ask(agent, text, **options):
    return json.loads(agent.run(text, **options).output)


def test_reflection_sorts_what_went_wrong_and_counts_past_its_examples(agent):
    for text in ("Fail", "Overreach", "Fumble"):
        agent.run(text, user="ann")
    for number, rating in enumerate([0, 0.2, 0, 0.4, 1]):
        run = agent.run(f"Question {number}", user="ann")
        agent.feedback(run.id, rating=rating, correction="Say more" if rating == 1 else None, user="ann")
    account = ask(agent, "Reflect", user="ann")
    counts = {kind: found["count"] for kind, found in account["problems"].items()}
    assert counts == {"failures": 1, "denied_calls": 1, "refused_calls": 1, "low_ratings": 4, "corrections": 1}
    examples = {kind: found["examples"] for kind, found in account["problems"].items()}
    assert [each["input"] for each in examples["low_ratings"]] == ["Question 3", "Question 2", "Question 1"]
    assert (examples["corrections"][0]["correction"], examples["failures"][0]["step"]) == ("Say more", "agent")
    assert "arguments are wrong" in examples["refused_calls"][0]["why"]
    assert (account["runs"], "model.invalid" in str(account)) == ({"completed": 7, "failed": 1}, False)


def test_a_trusted_run_is_not_shown_a_tools_own_words(agent):
    agent.run("Fumble")
    (example,) = ask(agent, "Reflect")["problems"]["refused_calls"]["examples"]
    assert ("send" in example["call"], "why" in example) == (True, False)


def test_reflection_leaves_out_other_users_and_held_out_conversations(agent):
    heldout = agent.cases.list("heldout")[0].input
    for text, user in [("Mine", "bob"), (heldout.upper(), "ann"), ("A follow-up", "ann")]:
        agent.feedback(agent.run(text, user=user, session="s").id, rating=0, expected="Other")
    agent.feedback(agent.run("Hello", user="ann").id, rating=0, correction="Bob's remark", user="bob")
    account = ask(agent, "Reflect", user="ann")
    assert (account["runs"], account["problems"]) == ({"completed": 1}, {})


def test_it_scores_this_version_and_the_one_before_without_held_out_runs(agent):
    for text in ("Fail", "Fail", "Hello"):
        agent.run(text)
    desk.adopt(agent, settings={"temperature": 0.5})
    for number in range(8):
        agent.feedback(agent.run(f"Bob's question {number}", user="bob").id, rating=0)
    agent.feedback(agent.run(agent.cases.list("heldout")[0].input).id, rating=1)
    report = ask(agent, "Evaluate", user="ann")
    now, before = report["this_version"], report["previous_version"]
    assert now["signals"] == {"success": 0.9, "autonomy": 0.9, "rating": 0.1, "reuse": 0.62}
    assert (now["version"], now["runs"], now["score"], now["weakest"]["signal"]) == (2, 8, 0.6, "rating")
    assert (before["version"], before["runs"], before["signals"]["success"]) == (1, 3, 0.4)
    assert (report["checklist"], "Bob" in str(report)) == ("- Is it true?", False)


def test_with_no_runs_there_is_no_score(agent):
    report = ask(agent, "Evaluate")
    assert (report["this_version"], report["previous_version"]) == ({"version": 1, "runs": 0, "score": None}, None)


def test_an_evaluation_sees_the_checklist_and_no_history(agent):
    agent.run("Fail")
    blank = {
        "Evaluate": {"this_version": None, "previous_version": None, "checklist": "- Is it true?"},
        "Reflect": {"runs": {}, "problems": {}, "next": "There is nothing to mend. Carry on."},
    }
    cases = [{"input": text, "expected": json.dumps(seen, separators=(",", ":"))} for text, seen in blank.items()]
    assert agent.eval(cases).score == 1
