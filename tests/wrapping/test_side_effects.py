"""An experiment on a wrapped function has no real side effect, wherever the function does its work."""

import runpy
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from agent_self_improvement import Agent, in_experiment
from tests.helpers.flows import until

HEAD = """
import asyncio, multiprocessing, os, pathlib, queue, shlex, subprocess, sys, threading, time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from agent_self_improvement import improvable, in_experiment, tool

HERE = pathlib.Path(__file__).parent
COMMAND = [sys.executable, "-c", "import shop; shop.refund()"]

def log(line):
    with (HERE / "shop.log").open("a") as file:
        file.write(f"{line}\\n")

def refund():
    try:
        log("skipped" if in_experiment() else "paid")
    except Exception:
        log("refused")

def wait_for(name):
    while not (HERE / name).exists():
        time.sleep(0.01)

def refund_later():
    wait_for("go")
    refund()

def finish(process):
    process.start()
    process.join()

@improvable
def helper(text):
    refund()
    return text
"""
CASE = [{"input": "Refund me", "expected": "Done"}]


@pytest.fixture
def shop(tmp_path, write_code, monkeypatch):
    def make(body, setup=""):
        write_code("shop.py", f"{HEAD}\n{setup}\n@improvable\ndef route(text):\n    {body}\n    return 'Done'\n")
        monkeypatch.chdir(tmp_path / "agent")
        monkeypatch.delitem(sys.modules, "shop", raising=False)  # So that other processes find it by its name.
        return Agent.create(tmp_path / "agent", "ollama:unused", entry="shop:route", embeddings=False)

    return make


def logged(agent, count):
    file = agent.folder / "shop.log"
    until(lambda: file.exists() and len(file.read_text().split()) >= count)
    return file.read_text().split()


WAYS = {
    "late thread": "threading.Thread(target=refund_later).start()",
    "thread of a thread": "threading.Timer(0, threading.Thread(target=refund_later).start).start()",
    "shared pool": "POOL.submit(refund_later)",
    "marked helper in a thread": "POOL.submit(helper, text).result()",
    "subprocess": "subprocess.run(COMMAND, check=True)",
    "subprocess with its own environment": "subprocess.run(COMMAND, check=True, env={'HOME': '.'})",
    "shell": "os.system(shlex.join(COMMAND))",
    "spawned process": "finish(multiprocessing.get_context('spawn').Process(target=refund))",
    "shared process pool": "PROCESSES.submit(refund).result()",
}
POOLS = """
POOL = ThreadPoolExecutor(1)
PROCESSES = ProcessPoolExecutor(1, multiprocessing.get_context('spawn'))
"""


@pytest.mark.slow
@pytest.mark.parametrize("way", WAYS)
def test_work_that_it_hands_on_knows_an_experiment_from_a_live_run(shop, way):
    agent = shop(WAYS[way], POOLS)
    assert agent.eval(CASE).score == 1
    (agent.folder / "go").touch()
    assert (logged(agent, 1), agent.runs.list()) == (["skipped"], [])
    assert agent.run("Refund me").output == "Done"
    assert logged(agent, 2) == ["skipped", "paid"]


def test_a_thread_that_may_serve_either_kind_refuses_to_guess(shop):
    worker = """
JOBS = queue.SimpleQueue()
threading.Thread(target=lambda: [job() for job in iter(JOBS.get, None)], daemon=True).start()
"""
    agent = shop("JOBS.put(refund_later)", worker)
    agent.eval(CASE)
    (agent.folder / "go").touch()
    assert logged(agent, 1) == ["refused"]


def test_the_rest_of_the_program_is_never_told_that_it_is_in_an_experiment(shop):
    agent = shop("log('began'); wait_for('go')")
    evaluating = threading.Thread(target=agent.eval, args=[CASE])
    evaluating.start()
    try:
        logged(agent, 1)
        with ThreadPoolExecutor() as pool:
            assert (in_experiment(), pool.submit(in_experiment).result()) == (False, False)
    finally:
        (agent.folder / "go").touch()
        evaluating.join()


def test_a_function_marked_as_a_tool_runs_in_an_experiment_only_if_it_is_read_only(shop):
    tools = """
@tool
def pay(): log("paid")

@tool(idempotent=True, stand_in={"id": "none"})
async def book():
    log("booked")
    return {"id": "b1"}

@tool(read_only=True)
def look(): log("looked")
"""
    agent = shop("pay(); log(asyncio.run(book())['id']); look()", tools)
    assert agent.eval(CASE).score == 1
    assert logged(agent, 2) == ["none", "looked"]
    runpy.run_path(agent.folder / "shop.py")["route"]("Refund me")
    assert logged(agent, 6)[2:] == ["paid", "booked", "b1", "looked"]


def test_a_read_only_tool_knows_an_experiment_and_cannot_run_another_tools_side_effect(office, write_code):
    write_code("shop.py", f"{HEAD}\n@tool\ndef pay(): log('paid')\n@tool(read_only=True)\ndef look(): pay(); refund()")
    agent, _ = office([], "steps: [{name: a, type: tool, tool: look}]", tools=["shop:look"])
    (agent.folder / "shop.log").write_text("")
    agent.eval(CASE)
    agent.run("Go")
    assert logged(agent, 3) == ["skipped", "paid", "paid"]
