"""Several processes on one database."""

import asyncio
import json
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from agent_self_improvement import Agent, AsiError, transfer
from agent_self_improvement._util.loop import wait_for
from agent_self_improvement.contracts.errors import Conflict, SetupError, StoreError
from agent_self_improvement.contracts.jobs import Job
from agent_self_improvement.testing import ScriptedModel, samples
from tests.helpers import desk
from tests.helpers.cli import Cli
from tests.helpers.forked import WARM
from tests.helpers.postgres import PASSWORD
from tests.worker.chaos import Chaos


def test_nothing_is_lost_or_repeated_in_chaos(postgres, tmp_path):
    assert Chaos(postgres, tmp_path, tasks=150, kills=2, crashes=1).run()["failed"] > 0


def approve_at_the_signal(folder, proposal_id, start):
    agent = Agent.open(folder, clients={"test:agent": ScriptedModel(desk.answer)})
    start.wait()
    with suppress(AsiError):
        wait_for(agent.proposals.approve(proposal_id))


@pytest.mark.slow
def test_of_twenty_rival_approvals_one_activates(make_agent, database):
    agent = make_agent(database=database)
    rivals = [agent.propose(backstory=f"Be agent number {number}.").proposal_id for number in range(20)]
    start = WARM.Barrier(len(rivals))
    started = [WARM.Process(target=approve_at_the_signal, args=(agent.folder, each, start)) for each in rivals]
    for step in ("start", "join"):
        for process in started:
            getattr(process, step)()
    assert {process.exitcode for process in started} == {0}
    assert sorted(each.status for each in agent.proposals.list()) == ["approved", *["rejected"] * 19]
    assert ([move.version for move in agent.versions.activations()], agent.audit.find_break()) == ([1, 2], None)


WHERE = """
import os, signal
from agent_self_improvement import pinned_prompt

def route(text):
    with open(os.path.join(os.path.dirname(__file__), "pids.log"), "a") as log:
        log.write(f"{os.getpid()}\\n")
    if text == "fatal" and "asi" in os.environ.get("IS_A_WORKER", ""):
        os.kill(os.getpid(), signal.SIGKILL)
    topic = text.partition("about ")[2].partition(" ")[0]
    return f"{topic}_team" if topic in pinned_prompt().text else "no idea"
"""


def test_workers_share_a_jobs_cases_within_its_budget(postgres, tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(WHERE)
    settings = {
        "embeddings": False,
        "proposers": ["examples"],
        "cycles": {"enabled": False},
        "limits": {"concurrency": 2},
    }
    agent = Agent.create(tmp_path, "ollama:unused", entry="mine:route", database=postgres.new_database(), **settings)
    with monkeypatch.context() as patch:
        patch.setenv("IS_A_WORKER", "asi")
        workers = [Cli(tmp_path).fork("worker", "--log-json") for _ in range(2)]

    def pids():
        return [*map(int, (tmp_path / "pids.log").read_text().split())]

    try:
        assert [json.loads(worker.stderr.readline())["message"][:5] for worker in workers] == ["Ready"] * 2
        card = agent.eval(desk.cases(60, start=100), max_calls=25)
        assert (len(pids()), card.usage.calls, card.errors) == (25, 25, 35)
        agent.cases.add(desk.cases(60))
        assert (agent.improve().verdict, set(pids())) == ("approved", {worker.pid for worker in workers})

        agent.rollback()
        assert wait_for_worker(agent, agent.runs.enqueue("A note about sales")).version == 1

        card = agent.eval([{"input": "fatal", "expected": "_team"}], max_calls=3)
        assert (card.score, card.usage.calls, [worker.wait(10) for worker in workers]) == (1, 1, [-signal.SIGKILL] * 2)
    finally:
        for worker in workers:
            worker.kill()
            worker.communicate()


def wait_for_worker(agent, run):
    deadline = time.monotonic() + 30
    while (run := agent.runs.get(run.id)).status != "completed" and time.monotonic() < deadline:
        time.sleep(0.05)
    return run


def test_a_models_rate_limit_holds_across_agents_on_one_store(make_agent, model):
    moments = []
    timed = ScriptedModel(lambda request: moments.append(time.time()) or "Hi")
    first = make_agent(clients={"test:agent": timed}, limits={"requests_per_minute": 600})
    second, started = Agent.open(first.folder, clients={"test:agent": timed}), time.time()
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda agent: agent.run("Hello"), [first, second] * 3))
    assert all(moment - started >= 0.099 * number for number, moment in enumerate(moments))


async def test_a_live_run_goes_ahead_of_waiting_experiments(make_agent):
    order, gate = [], asyncio.Event()

    class Slow(ScriptedModel):
        async def complete(self, request):
            order.append(request.messages[-1].text)
            await gate.wait()
            return await super().complete(request)

    agent = make_agent(clients={"test:agent": Slow(desk.answer)}, models={"test:agent": {"concurrency": 1}})
    runtime = agent._runtime

    grades = [runtime.evaluator.grade(agent.versions.get(), samples.case(f"Case {n}", "x"), Job()) for n in range(6)]
    waiting = asyncio.gather(*grades)
    await asyncio.sleep(0.1)
    live = asyncio.create_task(agent.arun("Live"))
    await asyncio.sleep(0.1)
    gate.set()
    await asyncio.gather(waiting, live)
    assert order.index("Live") == 2


def test_one_command_moves_the_store_and_no_file_to_commit_holds_the_password(make_agent, postgres, model):
    agent = make_agent(cases=desk.cases(60))
    agent.improve()
    agent.memory.add("sales", "Notes about sales go to Priya.")
    run, url = agent.run("Hello", user="ann"), postgres.new_database()
    out, err = Cli(agent.folder)("store", "copy", url)
    assert "verified" in out and PASSWORD not in out + err + (agent.folder / "asi.toml").read_text()

    moved = Agent.open(agent.folder, clients={"test:agent": model})
    assert (moved.runs.get(run.id), moved.status, moved.audit.find_break()) == (
        agent.runs.get(run.id),
        agent.status,
        None,
    )
    assert [fact.key for fact in moved.memory.search("Who gets sales?")] == ["sales"]
    assert (moved.run("A note about billing").output, moved.rollback().version) == ("billing_team", 1)
    assert (len(agent.runs.list()), agent.status.version) == (1, 2)
    with pytest.raises(Conflict, match="already holds"):
        transfer.copy_store(agent.folder, None)
    assert moved.erasure.erase("ann").runs == 1


def test_setting_the_database_first_does_not_start_a_second_agent(make_agent, postgres, monkeypatch):
    agent = make_agent(cases=desk.cases(3))
    monkeypatch.setenv("ASI_DATABASE_URL", postgres.new_database())
    with pytest.raises(SetupError, match="asi store copy"):
        Agent.open(agent.folder)
    transfer.copy_store(agent.folder, None)
    assert len(Agent.open(agent.folder).cases.list()) == 3


@pytest.mark.parametrize("fault", ["wrong-{}", "{}@nowhere"])
def test_a_wrong_password_is_named_and_not_shown(postgres, tmp_path, fault):
    url = postgres.new_database().replace(PASSWORD, fault.format("hunter2"))
    with pytest.raises(StoreError, match="authentication failed") as raised:
        Agent.create(tmp_path, "ollama:x", database=url)
    assert "hunter2" not in str(raised.value) and raised.value.__cause__ is None


def test_the_backup_recipe_restores_it_all(make_agent, postgres, monkeypatch):
    agent = make_agent(cases=desk.cases(60), database=(url := postgres.new_database()))
    agent.improve()
    run, restored = agent.run("Hello"), postgres.new_database()
    postgres.run("pg_dump", "--format=custom", "--exclude-schema=dbos", "--file=agent.dump", url.rpartition("/")[2])
    postgres.run(
        "pg_restore", "--single-transaction", "--no-owner", f"--dbname={restored.rpartition('/')[2]}", "agent.dump"
    )
    monkeypatch.setenv("ASI_DATABASE_URL", restored)
    copy = Agent.open(agent.folder)
    assert (copy.runs.get(run.id), copy.status, copy.audit.find_break()) == (agent.runs.get(run.id), agent.status, None)
