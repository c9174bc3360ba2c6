"""Cases go to workers through the engine's queues."""

import json
import os
import sqlite3
from contextlib import closing

import pytest

from agent_self_improvement import Agent
from tests.helpers.cli import Cli

SAYS_WHERE = "import os\n\ndef route(text):\n    return str(os.getpid())\n"


@pytest.fixture
def start_worker(tmp_path):
    workers = []

    def start():
        workers.append(worker := Cli(tmp_path).fork("worker", "--log-json"))
        assert json.loads(worker.stderr.readline())["message"].startswith("Ready")
        return worker

    yield start
    for worker in workers:
        worker.kill()
        worker.communicate()


@pytest.mark.slow
def test_only_a_worker_with_the_same_set_up_grades_a_case_and_the_queue_holds_no_text(tmp_path, start_worker):
    def graded_by():
        cases = [{"input": f"Private words {number}", "expected": "x"} for number in range(12)]
        card = Agent.open(tmp_path).eval(cases, use_cache=False)
        return {int(result.evaluation.output) for result in card.results}

    (tmp_path / "mine.py").write_text(SAYS_WHERE)
    Agent.create(tmp_path, "ollama:unused", entry="mine:route", embeddings=False, cycles={"enabled": False})
    outdated = start_worker()
    assert graded_by() == {outdated.pid}

    (tmp_path / "mine.py").write_text(SAYS_WHERE.replace("str(", "repr("))
    assert graded_by() == {os.getpid()}
    current = start_worker()
    assert graded_by() == {current.pid}

    with closing(sqlite3.connect(tmp_path / ".asi/store-queue.db")) as queue:
        takers = queue.execute("SELECT DISTINCT executor_id FROM workflow_status WHERE status = 'SUCCESS'").fetchall()
    assert {int(name.split("/")[-2]) for (name,) in takers} == {outdated.pid, current.pid}
    assert not any(b"Private words" in file.read_bytes() for file in (tmp_path / ".asi").glob("store-queue.db*"))
