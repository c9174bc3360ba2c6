"""The command line, as real processes against a loopback model."""

import csv
import json
import signal
import sqlite3
import threading
from collections import Counter
from contextlib import closing

import pytest

from agent_self_improvement import Agent
from agent_self_improvement.cli import demo
from agent_self_improvement.testing import ScriptedModel, call
from tests.helpers import desk
from tests.helpers.cli import Cli
from tests.helpers.servers import HttpError, closed_port_url

MODEL = "openai-compatible:small"
USAGE = {"calls", "input_tokens", "output_tokens", "usd"}


@pytest.fixture
def asi(tmp_path):
    return Cli(tmp_path)


@pytest.fixture
def served(tmp_path, serve):
    def make(script=desk.answer, cases=(), backstory=desk.UNTAUGHT, **settings):
        server = serve(ScriptedModel(script))
        agent = Agent.create(tmp_path, MODEL, base_url=server.url, backstory=backstory, embeddings=False, **settings)
        if cases:
            agent.cases.add(cases)
        return agent, server.model

    return make


def write_csv(path, cases):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([cases[0], *(case.values() for case in cases)])


@pytest.mark.slow
def test_the_whole_loop_as_json(asi, tmp_path, serve):
    server = serve()
    (tmp_path / "prompt.txt").write_text(desk.knowing())
    write_csv(tmp_path / "cases.csv", desk.cases(60))
    write_csv(tmp_path / "test.csv", desk.cases(10, start=100))
    asi("init", "bot", "--model", MODEL, "--base-url", server.url, "--prompt", "prompt.txt")
    settings = tmp_path / "bot" / "asi.toml"
    settings.write_text('embeddings = false\nproposers = ["examples"]\n' + settings.read_text())

    def bot(*arguments, **options):
        return asi.json("-C", "bot", *arguments, **options)

    assert bot("cases", "add", "cases.csv").items() >= {"added": 60, "duplicates": 0}.items()
    assert Counter(case["split"] for case in bot("cases", "list")) == {"learn": 36, "heldout": 24}
    assert (
        bot("eval", "test.csv", "--min-score", 0.5, status=1).items() >= {"score": 0, "cases": 10, "errors": 0}.items()
    )
    calls_before = len(server.bodies)
    improved = bot("improve")
    assert (improved["verdict"], improved["version"], improved["usage"].keys()) == ("approved", 2, USAGE)
    assert (improved["usage"]["calls"], improved["usage"]["usd"]) == (len(server.bodies) - calls_before, None)
    assert bot("eval", "test.csv", "--min-score", 1).items() >= {"score": 1, "version": 2}.items()

    run = bot("run", "A note about sales")
    assert run.items() >= {"status": "completed", "output": "sales_team", "version": 2}.items()
    assert len(bot("runs", run["run_id"])["events"][1]["included"]) == 3
    assert bot("feedback", run["run_id"], "--rating", 1)["rating"] == 1
    assert [each["run_id"] for each in bot("runs")] == [run["run_id"]]
    (proposal,) = bot("proposals")
    assert proposal.items() >= {"id": improved["proposal_id"], "status": "approved", "author": "examples"}.items()
    assert bot("report", "--out", "report.html")["evidence"]["fixed"] == 8
    assert "asi rollback 1" in (tmp_path / "report.html").read_text()
    assert [part["name"] for part in bot("diff", 1, 2)] == ["examples"]
    assert bot("diff") == bot("diff", 2) == bot("diff", proposal["id"]) == bot("diff", 1, 2)
    assert bot("diff", 1, status=2)["code"] == bot("diff", proposal["id"], 2, status=2)["code"] == "usage"
    assert bot("rollback")["version"] == 1
    assert [(each["version"], each["active"], each["proven"]) for each in bot("history")] == [
        (1, True, False),
        (2, False, True),
    ]
    assert asi.json("show", "-C", "bot").items() >= {"version": 1, "backstory": desk.knowing(), "tools": []}.items()
    assert bot("audit", "--verify")["ok"]


@pytest.mark.slow
def test_eval_lists_each_cases_result(asi, served, tmp_path):
    replies = {"one": "yes", "two": "no", "three": HttpError(400, {"error": {"message": "Unreadable."}})}
    served(lambda request: replies[request.messages[-1].text])
    write_csv(tmp_path / "test.csv", [{"input": text, "expected": "yes"} for text in replies])
    results = asi.json("eval", "test.csv")["results"]
    listed = [(each["input"], each["output"], each["score"]) for each in results]
    assert listed == [("one", "yes", 1), ("two", "no", 0), ("three", "", None)]
    assert len({each["id"] for each in results}) == 3
    assert "Unreadable" in results[2]["reason"]


@pytest.mark.slow
def test_a_review_for_people(asi, served):
    agent, _ = served(cases=desk.cases(15))
    out, _ = asi("improve")
    (proposal,) = agent.proposals.list()
    wanted = [
        "Waiting for review",
        "+Show the 3",
        "95% interval",
        "more cases",
        "Fixed (",
        f"asi approve {proposal.id}",
    ]
    assert [part for part in wanted if part not in out] == []
    assert f"asi approve {proposal.id}" in " ".join(asi("status")[0].split())
    assert "Version 2 is active" in asi("approve", proposal.id)[0]
    assert "unproven" in asi("history")[0]
    assert "Show the 3 examples" in asi("show")[0]
    assert "proposal.approved" in asi("audit")[0]


@pytest.mark.slow
def test_a_persons_edits(asi, served, tmp_path):
    agent, _ = served(cases=desk.cases(60))
    (tmp_path / "backstory.md").write_text(desk.ALL_KNOWING)
    waiting = asi.json("propose", "--backstory", "backstory.md", "--set", "temperature=0.3", "--review")
    assert asi.json("reject", waiting["proposal_id"], "--reason", "Later.")["verdict"] == "rejected"
    first, second, *_ = agent.cases.list()
    assert asi.json("cases", "edit", first.id, "--expected", "007")["expected"] == "007"
    asi("cases", "remove", second.id)
    assert len(agent.cases.list()) == 59


@pytest.mark.slow
def test_text_stays_text_in_the_terminal(asi, served):
    text = "[bold]x[/nope] \x1b]0;title\x07 :smile:"
    agent, _ = served(lambda request: text, cases=[{"input": text, "expected": text + "!"}])
    run = agent.run(text)
    for command in (["run", text], ["runs"], ["runs", run.id], ["cases", "list"], ["eval"]):
        out, _ = asi(*command)
        assert "[bold]x[/nope] \\x1b]0;title\\x07 :smile:" in out
        assert "\x1b" not in out


@pytest.mark.slow
def test_chat_keeps_the_conversation_and_fills_variables(asi, served):
    _, model = served(["First answer", "Second answer"], backstory="Help {{ name }} at {{ shop }}.")
    out, err = asi("chat", "--var", "name=Ann=B", typed="One\n\nTwo\n")
    assert out == "First answer\nSecond answer\n"
    assert [turn.text for turn in model.requests[1].messages] == [
        "Help Ann=B at {{ shop }}.",
        "One",
        "First answer",
        "Two",
    ]
    assert "--var shop=VALUE" in err


def test_what_a_tool_prints_does_not_spoil_the_json(asi, served, tmp_path):
    (tmp_path / "noisy.py").write_text("print('importing')\ndef ping():\n    print('pinging')\n")
    served([call("ping"), "Done"], tools=["noisy:ping"])
    assert asi.json("run", "Ping")["output"] == "Done"


@pytest.mark.slow
def test_changed_tool_code_is_not_served_from_the_cache_and_broken_code_does_not_block_a_rollback(
    asi, served, tmp_path
):
    source = "from agent_self_improvement import tool\nfrom helper import VALUE\n"
    source += "@tool(read_only=True)\ndef read(): return VALUE\n"
    (tmp_path / "reader.py").write_text(source)
    (tmp_path / "helper.py").write_text("VALUE = 'old'\n")
    agent, _ = served(
        lambda request: request.messages[-1].text if request.messages[-1].role == "tool" else call("read"),
        tools=["reader:read"],
    )
    desk.adopt(agent, backstory="Two")
    agent.cases.add([{"input": "Read", "expected": "newer"}])
    assert asi.json("eval")["score"] == 0
    (tmp_path / "helper.py").write_text("VALUE = 'newer'\n")
    assert asi.json("eval")["score"] == 1
    (tmp_path / "reader.py").write_text("def (")
    assert "SyntaxError" in asi("run", "Hi", status=2)[1]
    assert asi.json("rollback")["version"] == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["show", 9], "no version 9"),
        (["rollback", 10**30], "no version"),
        (["runs", "run_x"], "no run 'run_x'"),
        (["approve", "prop_x"], "no proposal 'prop_x'"),
        (["cases", "remove", "case_x"], "no case 'case_x'"),
        (["cases", "add", "absent.csv"], "Cannot read absent.csv"),
        (["propose", "--set", "limits.max_calls=9"], "Unknown setting"),
        (["run", "Hi", "--var", "name"], "KEY=VALUE"),
        (["run", "caf\udce9"], "UTF-8"),
        (["eval"], "no cases"),
        (["status", "-C", "nowhere"], "no folder"),
        (["improve", "--max-calls", "many"], "--max-calls"),
        (["improv"], "improve"),
    ],
    ids=ascii,
)
def test_bad_input_gets_a_line_and_status_two(asi, served, arguments, message):
    served()
    out, err = asi(*arguments, "--json", status=2)
    assert message in err
    assert len(err.splitlines()) <= 2
    assert message in json.loads(out)["error"]


@pytest.mark.slow
def test_an_unreachable_model_fails_every_command_that_needs_it_plainly(asi, tmp_path):
    agent = Agent.create(tmp_path, MODEL, base_url=closed_port_url(), embeddings=False, limits={"attempts": 1})
    agent.cases.add(desk.cases(60))
    for command in (["run", "Hi"], ["eval"], ["improve"], ["doctor"]):
        assert f"Error: Cannot reach {MODEL}" in asi(*command, status=1)[1]


@pytest.mark.slow
def test_doctor_passes_a_working_agent_and_both_it_and_audit_find_a_broken_chain(asi, served, tmp_path):
    served()
    assert [(check["name"], check["outcome"]) for check in asi.json("doctor")["checks"]] == [
        ("settings", "pass"),
        ("store", "pass"),
        (MODEL, "pass"),
        (f"{MODEL}: schema", "note"),
        ("embeddings", "note"),
    ]
    with closing(sqlite3.connect(tmp_path / ".asi/store.db")) as database, database:
        database.execute("UPDATE audit_log SET subject = '2'")
    assert not asi.json("audit", "--verify", status=1)["ok"]
    assert not asi.json("doctor", status=1)["ok"]


@pytest.mark.slow
@pytest.mark.parametrize(("how", "moment"), [(signal.SIGKILL, 25), (signal.SIGKILL, -5), (signal.SIGINT, -5)])
def test_an_interrupted_job_loses_no_paid_result_and_the_same_command_resumes(asi, served, how, moment):
    """A positive moment counts all calls. A negative one counts those on held-out cases."""
    reached, carry_on = threading.Event(), threading.Event()

    def script(request):
        on_heldout = sum(text in heldout for text in desk.asked(model.requests))
        if moment in (len(model.requests), -on_heldout) and not reached.is_set():
            reached.set()
            carry_on.wait(60)
        return desk.answer(request)

    agent, model = served(script, desk.cases(100), limits={"concurrency": 1})
    heldout = desk.inputs(agent, "heldout")
    process = asi.fork("improve")
    assert reached.wait(60)
    process.send_signal(how)
    _, err = process.communicate(timeout=60)
    carry_on.set()
    assert (process.returncode, "Traceback" in err) == (-9 if how == signal.SIGKILL else 130, False)
    assert (agent.status.version, agent.audit.find_break()) == (1, None)

    resumed = asi.json("improve")
    verdict = "approved" if how == signal.SIGKILL else "review"
    assert (resumed["verdict"], resumed["evidence"]["attempt"], len(agent.proposals.list())) == (verdict, 1, 1)
    asked = Counter(request.messages for request in model.requests)
    repeats = [count for count in asked.values() if count > 1]
    assert repeats == [2]  # Only the call that was in flight.


@pytest.mark.slow
def test_the_demo_finds_its_gain_through_the_real_pipeline(asi, serve, tmp_path):
    def copies_the_nearest_example(request):
        answers = [turn.text for turn in request.messages if turn.role == "assistant"]
        return answers[-1] if answers else "Sorry to hear that."

    result = asi.json("demo", "--model", MODEL, "--base-url", serve(ScriptedModel(copies_the_nearest_example)).url)
    assert (result["verdict"], result["evidence"]["split"]) == ("approved", "heldout")
    assert result["before"][0] == result["rolled_back"][0] != result["after"][0]
    assert (tmp_path / "asi-demo" / "report.html").exists()
    assert Agent.open(tmp_path / "asi-demo").status.version == 1


@pytest.mark.slow
def test_the_demo_has_a_capable_writer_edit_the_prompt(asi, serve, tmp_path):
    with (demo.TASK / "tickets.csv").open(encoding="utf-8") as file:
        teams = dict(csv.reader(file)) | demo.NEW_TICKETS

    def capable(request):
        if request.model.endswith("writer"):
            return desk.editing(("backstory", demo.OUTDATED, ""))
        team, is_misled = teams[request.messages[-1].text], demo.OUTDATED.strip() in request.messages[0].text
        return {"returns": "shipping", "account": "technical"}.get(team, team) if is_misled else team

    models = "--model", MODEL, "--proposer-model", f"{MODEL}-writer"
    result = asi.json("demo", *models, "--base-url", serve(ScriptedModel(capable)).url)
    improved = Agent.open(tmp_path / "asi-demo").versions.get(result["version"])
    assert (improved.prompt.strip(), improved.examples) == ((demo.TASK / "prompt.txt").read_text().strip(), ())
    assert all(each["output"] == each["expected"] for each in result["after"])


@pytest.mark.slow
def test_retries_are_quiet_and_errors_cannot_pass_a_minimum_score(asi, served):
    def script(request):
        return HttpError(500, {}) if "billing" in request.messages[-1].text else desk.answer(request)

    served(script, desk.cases(5), desk.ALL_KNOWING, limits={"attempts": 2})
    _, err = asi("eval", "--min-score", 0.9, status=1)
    assert "could put the score under" in err
    assert "stamina" not in err
