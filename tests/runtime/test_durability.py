"""Real processes, killed with -9, and the worker that takes over from them."""

import json
import signal
import sys
from dataclasses import replace

import pytest

from agent_self_improvement import Agent
from agent_self_improvement.runtime.durability.leases import RunLease
from agent_self_improvement.testing import ScriptedModel, call
from tests.helpers import flows
from tests.helpers.cli import Cli
from tests.helpers.desk import adopt
from tests.helpers.flows import by_input, events, flow, spawn, trace, until, use

pytestmark = pytest.mark.slow

NAMES = [f"s{number}" for number in range(10)]
IDEMPOTENT = NAMES[1::3]
TEN_STEPS = flow(*(use("store" if name in IDEMPOTENT else "send", name) for name in NAMES))


@pytest.fixture
def shell(tmp_path, write_code):
    write_code("office.py", flows.OFFICE)

    def make(workflow=None, tools=(), **settings):
        agent = Agent.create(
            tmp_path / "agent",
            "openai-compatible:small",
            tools=[*flows.OFFICE_TOOLS, *tools],
            **{"base_url": "http://model.invalid/v1", **settings},
        )
        if workflow:
            adopt(agent, workflow=workflow)
        return agent, Cli(agent.folder)

    return make


@pytest.fixture
def workers():
    started = []

    def start(cli):
        started.append(cli.fork("worker"))
        assert "Ready" in started[-1].stderr.readline()
        return started[-1]

    yield start
    for worker in started:
        worker.kill()
        worker.communicate()


def done(agent):
    return [line.split()[1] for line in trace(agent)]


def status(agent, run_id):
    return agent.runs.get(run_id).status


@pytest.mark.parametrize("victim", NAMES)
def test_a_run_killed_at_any_step_finishes_and_no_finished_step_runs_twice(shell, victim):
    agent, cli = shell(TEN_STEPS)
    took_effect = NAMES.index(victim) % 2 == 0
    (agent.folder / f"kill-{'after' if took_effect else 'before'}-{victim}").touch()
    cli("run", "Go", status=-signal.SIGKILL)
    (killed,) = agent.runs.list()
    run = cli.json("runs", "resume", killed.id)
    if victim not in IDEMPOTENT:
        (question,) = run["questions"]
        assert (run["status"], question["kind"], question["step"]) == ("waiting", "in_doubt", victim)
        assert done(agent) == NAMES[: NAMES.index(victim) + took_effect]
        run = cli.json("answer", question["id"], "done" if took_effect else "retry")
    repeated = [victim] if victim in IDEMPOTENT and took_effect else []
    assert (run["status"], run["output"], done(agent)) == ("completed", "sent s9", sorted(NAMES + repeated))
    assert [event.step for event in events(agent.runs.get(killed.id), "step_finished")] == NAMES


def test_a_kill_inside_a_child_repeats_no_model_call_and_no_side_effect(shell, serve):
    scripts = {
        "Go": [call("send", what="a"), spawn("Child")],
        "Child": [call("send", what="b"), call("store", what="c")],
    }
    server = serve(ScriptedModel(by_input(scripts)))
    agent, cli = shell(tools=["spawn_and_await"], base_url=server.url)
    (agent.folder / "kill-before-c").touch()
    cli("run", "Go", status=-signal.SIGKILL)
    assert "left by a dead process" in cli("status")[0]
    run = cli.json("runs", "resume", agent.runs.list()[-1].id)
    assert (run["status"], done(agent), run["usage"]["calls"], len(server.bodies)) == ("completed", [*"abc"], 6, 6)


def test_a_branch_that_finished_is_on_disk_while_another_still_works(shell):
    agent, cli = shell(flow({"name": "both", "type": "parallel", "steps": [use("send", "a"), use("hold", "door")]}))
    process = cli.fork("run", "Go")
    until(lambda: agent.runs.list() and events(agent.runs.get(agent.runs.list()[0].id), "step_finished"))
    process.kill()
    process.communicate()
    assert [question["step"] for question in cli.json("runs", "resume", agent.runs.list()[0].id)["questions"]] == [
        "both/door"
    ]


def test_a_worker_takes_over_from_a_killed_command_and_from_a_killed_worker(shell, workers):
    agent, cli = shell(TEN_STEPS)
    for marker in ("kill-before-s1", "kill-before-s4", "kill-after-s6"):
        (agent.folder / marker).touch()
    cli("run", "Go", status=-signal.SIGKILL)
    for _ in range(2):
        assert workers(cli).wait(30) == -signal.SIGKILL
    workers(cli)
    until(agent.questions.list)
    assert (flows.answer(agent, "done").status, done(agent)) == ("completed", NAMES)


def test_a_call_that_keeps_killing_its_worker_is_given_up(shell):
    agent, cli = shell(flow(use("store", "a")), breakers={"identical_calls": 1})
    run = agent.runs.enqueue("Go")
    for _ in range(2):
        (agent.folder / "kill-before-a").touch()
        cli("worker", "--until-idle", status=-signal.SIGKILL)
    (agent.folder / "kill-before-a").touch()
    cli("worker", "--until-idle")
    assert "identical_calls" in agent.runs.get(run.id).error


def test_a_run_that_keeps_dying_with_no_progress_is_given_up(shell):
    agent, _ = shell(flow(use("send", "a")))
    run, runner = agent.runs.enqueue("Go"), agent._runtime.runner
    for _ in range(5):  # Each time, it is taken up and then heard from no more.
        with runner.store.write() as uow:
            runner._take_up(
                uow,
                uow.runs.get(run.id),
                uow.runs.state(run.id),
                RunLease(runner.store, run.id, runner.processes.name()),
            )
            uow.runs.set_state(run.id, replace(uow.runs.state(run.id), lease=0))
    assert ("died 5 times" in flows.resume(agent, run).error, trace(agent)) == (True, [])


def test_two_workers_share_a_queue_and_run_each_task_once(shell, workers):
    agent, cli = shell(flow({"name": "mail", "type": "tool", "tool": "send", "arguments": {"what": "{{ input }}"}}))
    workers(cli), workers(cli)
    assert cli.json("run", "0", "--queue")["status"] == "queued"
    for number in range(1, 40):
        agent.runs.enqueue(str(number))
    until(lambda: {run.status for run in agent.runs.list()} == {"completed"})
    assert sorted(map(int, done(agent))) == list(range(40))


def test_a_stopped_worker_finishes_the_call_in_flight_and_hands_the_run_back(shell, workers):
    agent, cli = shell(flow(use("hold", "door"), use("send", "b")))
    worker, run = workers(cli), agent.runs.enqueue("Go")
    until(lambda: trace(agent))
    worker.terminate()
    assert "Stopping" in worker.stderr.readline()
    (agent.folder / "release-door").touch()
    assert (worker.wait(30), status(agent, run.id), len(trace(agent))) == (0, "queued", 2)
    cli("worker", "--until-idle")
    assert (status(agent, run.id), trace(agent)[2:]) == ("completed", ["sent b"])


def test_a_schedule_starts_runs_once_each_however_many_workers_there_are(shell, workers):
    agent, cli = shell(
        flow(use("send", "tick")), schedules={"often": {"cron": "* * * * * *", "input": "Secret words", "user": "ann"}}
    )
    workers(cli), workers(cli)
    until(lambda: len(trace(agent)) >= 3)
    runs = agent.runs.list()
    assert {(run.input, run.user) for run in runs} == {("Secret words", "ann")}
    assert len(runs) <= (runs[0].started_at - runs[-1].started_at).total_seconds() + 2.5
    assert not any(b"Secret words" in file.read_bytes() for file in (agent.folder / ".asi").glob("queue*"))


@pytest.mark.parametrize(
    ("wrong", "message"), [({"cron": "soon"}, "nightly"), ({"workflow": "absent"}, "saved workflow")]
)
def test_a_wrong_schedule_stops_the_worker_from_starting(shell, wrong, message):
    _, cli = shell(schedules={"nightly": {"cron": "0 3 * * *", "input": "Go", **wrong}})
    assert message in cli("worker", "--until-idle", status=2)[1]


def test_a_dead_mcp_server_is_told_to_the_model_and_found_by_the_doctor(shell, serve):
    server = serve(ScriptedModel(by_input({"Go": [call("add", a=1)], "Say OK.": ["OK"]})))
    broken = {"mcp": {"sums": {"command": ["./absent"]}}, "schedules": {"odd": {"cron": "soon", "input": "Go"}}}
    agent, cli = shell(tools=["mcp:sums.add"], base_url=server.url, embeddings=False, **broken)
    assert "The MCP server sums did not start" in agent.run("Go").output
    failed = [check["name"] for check in cli.json("doctor", status=1)["checks"] if check["outcome"] == "fail"]
    assert [name for name in failed if not name.startswith("openai-compatible")] == ["mcp:sums.add", "schedules"]


def test_a_live_mcp_tool_is_under_the_same_permissions(shell, serve, tmp_path):
    (tmp_path / "agent/sums.py").write_text(
        "from mcp.server import MCPServer\nserver = MCPServer('sums')\n"
        "@server.tool()\ndef add(a: int, b: int) -> int:\n    return a + b\n"
        "@server.tool()\ndef wipe() -> str:\n    return 'wiped'\nserver.run()"
    )
    server = serve(ScriptedModel(by_input({"Go": [call("wipe"), call("add", a=1, b=2)]})))
    sums = {"mcp": {"sums": {"command": [sys.executable, "sums.py"]}}, "permissions": {"approve": ["add"]}}
    agent, _ = shell(tools=["mcp:sums.add"], base_url=server.url, **sums)
    assert agent.run("Go").status == "waiting"
    assert (flows.outcomes(run := flows.answer(agent, "yes")), run.output) == (["denied", "ran"], "3")


def test_a_person_can_steer_a_run_from_the_command_line(shell):
    agent, cli = shell()
    (agent.folder / "flow.yaml").write_text(
        flow({"name": "ask", "type": "question", "question": "How [bold]many?", "options": [1]})
    )
    cli("approve", cli.json("propose", "--workflow", "flow.yaml", "--name", "count")["proposal_id"])
    assert ("count" in cli("workflows")[0], "How [bold]many?" in cli("workflows", "count")[0]) == (True, True)
    out, _ = cli("run", "Go", "--workflow", "count")
    (question,) = cli.json("questions")
    assert f"asi answer {question['id']} TEXT   options: 1" in out
    assert cli.json("runs", "pause", question["run_id"])["status"] == "paused"
    assert cli.json("answer", question["id"], "-5")["status"] == "paused"
    assert cli("runs", "resume", question["run_id"])[0] == "-5\n"
    assert "was told" in cli("runs", question["run_id"])[0]
    assert "ended as completed" in cli("runs", "cancel", question["run_id"], status=2)[1]


def test_plans_and_breakers_are_on_the_command_line(shell):
    _, cli = shell()
    epic = cli.json("epics", "add", "Launch", "--max-calls", "9")["id"]
    first = cli.json("tasks", "add", "Draft", "--epic", epic)["id"]
    assert "blocked" in cli("tasks", "add", "Check", "--epic", epic, "--after", first)[0]
    cli("tasks", "edit", first, "--status", "Done")
    assert [task["status"] for task in cli.json("tasks")] == ["ready", "done"]
    assert "1 done, 1 ready" in cli("epics")[0]
    assert "0 of 20" in cli("breakers")[0]
    assert "Did you mean 'failures'" in json.loads(cli("breakers", "reset", "failure", "--json", status=2)[0])["error"]
