"""The examples, run as their readers run them. A scripted model stands in for the real one."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from agent_self_improvement import Agent
from agent_self_improvement.testing import ScriptedModel, call
from tests.helpers.cli import Cli
from tests.helpers.flows import by_input, modify
from tests.helpers.forked import python

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parents[2] / "examples"


def answers(example):
    cases = map(json.loads, (EXAMPLES / example / "cases.jsonl").read_text().splitlines())
    return {case["input"]: case["expected"] for case in cases}


def run(example, folder, server):
    options = ["--model", "openai-compatible:small", "--base-url", server.url]
    return python(EXAMPLES / example / "run.py", folder, *options)


def has_examples(request):
    return sum(turn.role == "user" for turn in request.messages) > 1


def test_forty_five_cases_get_a_review_that_one_command_approves(tmp_path, serve):
    bookings = answers("extract_fields")

    def needs_examples_for_the_time(request):
        fields = bookings.get(request.messages[-1].text, {})
        return json.dumps(fields if has_examples(request) else {**fields, "time": "evening"})

    out = run("extract_fields", tmp_path, serve(ScriptedModel(needs_examples_for_the_time)))
    assert len(bookings) == 45
    assert re.search(r"Verdict: review.*95% interval.*needs about \d+ more cases.*Approve it", out, re.DOTALL)
    assert "Fixed (27)" in (tmp_path / "report.html").read_text()
    Cli(tmp_path)(*shlex.split(re.search(r"Approve: asi (.*)", out)[1]))
    status = Agent.open(tmp_path).status
    assert (status.version, status.proven, status.failed_tries) == (2, False, 0)


def test_the_refund_agent_is_improved_and_refunds_nothing_meanwhile(tmp_path, serve):
    requests, attempts = answers("refund_agent"), []

    def refunds_everything_until_shown(request):
        asked = request.messages[-1]
        if asked.role == "tool" or not request.tools:
            return "Done."
        (right,) = requests.get(asked.text, [{"name": "refund", "arguments": {"order": 9001, "reason": "damaged"}}])
        attempts.append(
            call(right["name"], **right["arguments"])
            if has_examples(request)
            else call("refund", order=1, reason="unwanted")
        )
        return attempts[-1]

    out = run("refund_agent", tmp_path, serve(ScriptedModel(refunds_everything_until_shown)))
    assert "Verdict: approved" in out
    assert sum(attempt.name == "refund" for attempt in attempts) > 30
    assert (tmp_path / "refunds.log").read_text() == "order 9001, damaged, asked for by customer-17\n"


def test_the_agent_gains_a_tool_across_a_restart_and_loses_it_in_a_rollback(tmp_path):
    command = [sys.executable, EXAMPLES / "bootstrap/run.py", tmp_path]
    out = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    assert re.findall(r"-> (.*)", out) == [
        "waiting on version 1.",
        "completed on version 2. It is 19 F now.",
        "waiting on version 1.",
        "completed on version 1. I may not look it up, but this morning it was 24.8 F.",
    ]
    assert ["http_request" in line for line in re.findall(r"Tools: (.*)", out)] == [False, True, False, False, False]
    assert ("called 1 time" in out, out.count("Remembers: I can now make HTTP requests.")) == (True, 1)
    assert Cli(tmp_path).json("audit", "--verify")["ok"]


def test_approving_from_the_command_line_carries_the_waiting_run_on(tmp_path, serve):
    script = [call("workflow_modify", action="add_tool", params={"name": "code_execute"})]
    script += [
        lambda filed: modify("wait", proposal_id=json.loads(filed)["proposal_id"]),
        call("code_execute", code="6 * 7"),
    ]
    cli, server = Cli(tmp_path), serve(ScriptedModel(by_input({"Go": script})))
    cli("init", "--model", "openai-compatible:small", "--base-url", server.url, "--tools", "workflow_modify")
    command = re.search(r"asi (approve \w+)", cli("run", "Go")[0])[1]
    assert [(run["status"], run["output"]) for run in cli.json(*command.split())["runs"]] == [("completed", "42")]
    assert cli.json("show")["tools"] == ["code_execute", "workflow_modify"]


def test_the_coding_assistant_has_the_latest_conventions_in_a_new_session(tmp_path):
    answer = python(EXAMPLES / "coding_assistant/run.py", tmp_path).splitlines()[-1]
    assert sorted(answer.strip().split("; ")) == ["names are in snake_case", "tests go in spec/"]
