"""Learning where a case holds the right result, and not the reply that leads to it."""

import json
import re

import pytest

from agent_self_improvement import Agent
from agent_self_improvement.testing import ScriptedModel
from tests.helpers import desk

pytestmark = pytest.mark.slow

SCORER = """
def by_running(case, run):
    verb, *numbers = run.output.split() or [""]
    if verb != "ADD":
        return 0, "Unknown command. Commands are in capitals."
    return float(str(sum(map(int, numbers))) == case.expected)
"""
CASES = [{"input": f"Sum up {n} and {n * n}", "expected": str(n + n * n)} for n in range(2, 102)]


def command(text, verb="ADD"):
    return " ".join([verb, *re.findall(r"\d+", text)])


def copies_examples(request, knows=lambda text: False):
    """It writes a command if an example shows one."""
    shown, asked = [turn.text for turn in request.messages if turn.role == "assistant"], request.messages[-1].text
    return command(asked) if knows(asked) or any(text.startswith("ADD") for text in shown) else "add them"


def learns_from_a_hint(request):
    if "replies" not in request.output_schema["properties"]:
        return desk.editing()
    study = request.messages[-1].text
    verb = "ADD" if "in capitals" in study or '"reply": "ADD' in study else "add"
    cases = re.findall(r'^(\d+)\. \{"input": "(.*?)"', study, re.MULTILINE)
    return json.dumps({"replies": [{"case": int(number), "reply": command(text, verb)} for number, text in cases]})


@pytest.fixture
def summing(make_agent, write_code):
    def make(writers_script, script=copies_examples, cases=CASES, scorer=SCORER):
        write_code("sums.py", scorer)
        model, writer = ScriptedModel(script), ScriptedModel(writers_script)
        clients = {"test:agent": model, "test:writer": writer}
        settings = {"scorer": "sums:by_running", "proposers": None, "proposer_model": "test:writer"}
        return make_agent("Write a command.", cases=cases, clients=clients, **settings), model, writer

    return make


def test_the_writers_replies_that_pass_become_examples_and_a_result_is_never_shown_as_one(summing):
    agent, model, writer = summing(learns_from_a_hint)
    outcome = agent.improve()
    assert (outcome.verdict, agent.eval().score, len(agent.versions.get().examples)) == ("approved", 1, 60)
    shown = {turn.text for request in model.requests for turn in request.messages if turn.role == "assistant"}
    assert shown and all(text.startswith("ADD ") for text in shown)
    assert len(writer.requests) <= 5 and "Diagnosis: 10 of 10 learn cases failed: other (10)." in outcome.notes
    assert not [text for text in desk.inputs(agent, "heldout") if f'"{text}"' in desk.texts(writer.requests)]


def test_the_expected_result_is_shown_to_the_writer_only_after_a_failed_try(summing):
    agent, _, writer = summing(learns_from_a_hint)
    agent.improve()
    first, second, *_ = (it.messages[-1].text for it in writer.requests if "replies" in it.output_schema["properties"])
    assert ('"expected"' in first, '"expected"' in second) == (False, True)


def test_the_agents_own_successes_are_enough_and_a_useless_writer_is_soon_dropped(summing):
    def knows_some(request):
        return copies_examples(request, lambda text: int(text.split()[2]) % 3 == 0)

    agent, _, writer = summing(lambda _: '{"edits": [], "replies": []}', knows_some)
    assert (agent.improve().verdict, agent.eval().score) == ("approved", 1)
    assert len(writer.requests) == 3


def test_a_reply_that_passed_by_luck_is_no_example(summing):
    def forgets_the_numbers(request):
        asked = request.messages[-1].text
        knows = len(request.messages) > 2 or int(asked.split()[2]) % 3 == 0
        return command(asked) if knows and "minus" not in asked else "ADD"

    zeros = [{"input": f"Sum up {n} and minus {n}", "expected": "0"} for n in range(40)]
    agent, model, _ = summing(lambda _: '{"edits": [], "replies": []}', forgets_the_numbers, [*CASES, *zeros])
    assert agent.improve().verdict == "approved"
    assert {case.expected == "0" for case in agent.versions.get().examples} == {False}
    assert "ADD" not in {turn.text for request in model.requests for turn in request.messages}


def test_a_case_with_no_expected_answer_can_be_an_example(summing):
    scorer = SCORER.replace("float(str(sum(map(int, numbers))) == case.expected)", "1")
    agent, _, _ = summing(learns_from_a_hint, cases=[{"input": case["input"]} for case in CASES], scorer=scorer)
    assert (agent.improve().verdict, agent.run("Sum up 1 and 2").output) == ("approved", "ADD 1 2")


def test_a_refit_adds_no_result_to_the_replies(summing):
    agent, _, _ = summing(learns_from_a_hint)
    agent.improve()
    assert "nothing to refit" in agent.improve(refit=True).reasons[-1]
    assert (agent.status.heldout_cases, agent.eval().score) == (40, 1)


def test_replies_to_cases_with_no_expected_answer_survive_an_export(summing, tmp_path):
    scorer = SCORER.replace("float(str(sum(map(int, numbers))) == case.expected)", "1")
    agent, model, writer = summing(learns_from_a_hint, cases=[{"input": it["input"]} for it in CASES], scorer=scorer)
    agent.improve()
    agent.exports.version(tmp_path / "out")
    (tmp_path / "out/sums.py").write_text(scorer)
    loaded = Agent.load(tmp_path / "out", clients={"test:agent": model, "test:writer": writer})
    agent.rollback()
    assert [each.run("Sum up 1 and 2").output for each in (loaded, agent)] == ["ADD 1 2", "add them"]
