"""Tasks on three workers, while workers are killed, PostgreSQL crashes and a fifth of model calls fail.

python -m tests.worker.chaos [TASKS]
"""

import random
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from agent_self_improvement import Agent
from agent_self_improvement.contracts.errors import StoreError
from agent_self_improvement.contracts.events import StepFinished
from agent_self_improvement.contracts.ids import RunId
from agent_self_improvement.contracts.runs import ENDED, Task
from agent_self_improvement.testing import ScriptedModel
from tests.helpers import desk
from tests.helpers.cli import Cli
from tests.helpers.postgres import PASSWORD, Postgres
from tests.helpers.servers import HttpError, Server

WORKERS, RUNS_A_WORKER = 3, 16
FAILURE_RATE = 0.2
SHARE_OF_THE_CALLS = 0.9
"""The day's budget is too small for every task, so that it is really reached. Failed calls count against it."""
TOOL = """
import pathlib, time
from agent_self_improvement import RunContext, tool

@tool(idempotent=True)
def ship(what: str, context: RunContext):
    with pathlib.Path(__file__).with_name("shipped.log").open("a") as log:
        log.write(f"{context.run_id} {time.time()}\\n")
    return what
"""
WORKFLOW = """
steps:
- {name: think, type: model, prompt: "{{ input }}"}
- {name: ship, type: tool, tool: ship, arguments: {what: "{{ previous }}"}}
"""


@dataclass
class Chaos:
    postgres: Postgres
    folder: Path
    tasks: int
    kills: int
    crashes: int
    answered: list = field(default_factory=list)
    refused: int = 0
    dice: random.Random = field(default_factory=lambda: random.Random(0))

    def run(self):
        """Raises AssertionError if a promise was broken, and gives the figures otherwise."""
        model = Server(ScriptedModel(self._flaky))
        self.budget, self.workers = int(self.tasks / (1 - FAILURE_RATE) * SHARE_OF_THE_CALLS), []
        self.agent = self._create(model.url)
        try:
            self.workers += [self._start_worker() for _ in range(WORKERS)]
            (sender := threading.Thread(target=self._submit_all, daemon=True)).start()
            self._do_harm()
            sender.join()
            return self._check(self._wait_for_the_end())
        finally:
            for worker in self.workers:
                worker.kill()
                worker.wait()
            model.stop()

    @property
    def _requests(self):
        return len(self.answered) + self.refused

    def _flaky(self, request):
        if self.dice.random() < FAILURE_RATE:
            self.refused += 1
            return HttpError(500, {"error": {"message": "Try again."}})
        self.answered.append((request.trace_id, time.time()))
        return request.messages[-1].text

    def _create(self, url):
        (self.folder / "depot.py").write_text(TOOL)
        settings = {
            "database": self.postgres.new_database(),
            "limits": {"runs_a_worker": RUNS_A_WORKER, "concurrency": RUNS_A_WORKER},
            "breakers": {"calls_a_day": self.budget, "failures": self.tasks},
        }
        agent = Agent.create(
            self.folder, "openai-compatible:x", base_url=url, tools=["depot:ship"], embeddings=False, **settings
        )
        desk.adopt(agent, workflow=WORKFLOW)
        return agent

    def _start_worker(self):
        with (self.folder / "workers.log").open("a") as log:
            return Cli(self.folder).fork("worker", "--log-json", stdout=log, stderr=log)

    def _submit_all(self):
        """It keeps only a little ahead of the workers, so that it meets the crashes too."""
        self.acknowledged = []
        while (number := len(self.acknowledged)) < self.tasks:
            with suppress(StoreError):
                if number < len(self.answered) + self.tasks // 4:
                    self.acknowledged.append(self.agent.runs.submit(Task(input=f"Task {number}"), RunId.of(number)).id)
                    continue
            time.sleep(0.05)

    def _do_harm(self):
        harms = [self._kill_a_worker] * self.kills
        for number in range(self.crashes):
            harms.insert((number + 1) * len(harms) // (self.crashes + 1), self._crash_the_database)
        for number, harm in enumerate(harms, 1):
            self._until(lambda number=number: self._requests >= number * self.budget // (len(harms) + 1))
            harm()

    def _kill_a_worker(self):
        (victim := self.workers.pop(0)).kill()
        victim.wait()
        self.workers.append(self._start_worker())

    def _crash_the_database(self):
        self.postgres.stop()
        time.sleep(1)
        self.postgres.start()

    def _until(self, is_so, seconds=150):
        deadline = time.monotonic() + seconds
        while not is_so():
            assert time.monotonic() < deadline, (self.folder / "workers.log").read_text()[-3000:]
            time.sleep(0.05)

    def _wait_for_the_end(self):
        for run_id in self.acknowledged:
            self._until(lambda run_id=run_id: self.agent.runs.get(run_id).status in ENDED)
        return [self.agent.runs.get(run_id) for run_id in self.acknowledged]

    def _check(self, runs):
        shipped = [
            (run_id, float(at)) for run_id, at in map(str.split, (self.folder / "shipped.log").read_text().splitlines())
        ]
        finishes = [
            ((run.id, it.step), it.at.timestamp()) for run in runs for it in run.events if isinstance(it, StepFinished)
        ]
        finished, log = dict(finishes), (self.folder / "workers.log").read_text()
        acts = [
            ((run_id, step), at) for step, done in (("think", self.answered), ("ship", shipped)) for run_id, at in done
        ]
        statuses = Counter(run.status for run in runs)

        assert len(self.agent.runs.list(2 * self.tasks)) == len(runs) == self.tasks
        assert all(run.output == run.input for run in runs if run.status == "completed")
        assert all("calls_a_day" in run.error or "Try again" in run.error for run in runs if run.status != "completed")
        assert len(finished) == len(finishes), "a step finished twice"
        assert [key for key, at in acts if at > finished.get(key, at)] == [], "a finished step was repeated"
        assert statuses["completed"] <= len(self.answered) <= self._requests <= self.budget
        assert (
            statuses["completed"] >= self.budget - self.refused - (self.kills + self.crashes * WORKERS) * RUNS_A_WORKER
        )
        assert self.agent.audit.find_break() is None
        assert [worker.returncode for worker in self.workers] == [None] * WORKERS
        assert PASSWORD not in log
        in_flight = len(acts) - len(dict(acts))
        return {
            **statuses,
            "budget": self.budget,
            "model replies": len(self.answered),
            "model failures": self.refused,
            "calls in flight made again": in_flight,
        }


if __name__ == "__main__":
    server, started = Postgres(durable=True), time.monotonic()
    try:
        with tempfile.TemporaryDirectory() as scratch:
            figures = Chaos(server, Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 5000, kills=9, crashes=2).run()
    finally:
        server.remove()
    print(figures, f"in {time.monotonic() - started:.0f} s")
