"""One `eval` on one worker and on four, with a model that takes 200 ms."""

import time

from agent_self_improvement import Agent
from benchmarks.team import rig
from tests.helpers.cli import Cli

CASES, CONCURRENCY, MODEL_SECONDS = 400, 4, 0.2


def seconds_on(count, folder, cases):
    workers = [Cli(folder).start("worker") for _ in range(count)]
    with rig.stopping(*workers):
        assert all("Ready" in worker.stderr.readline() for worker in workers)
        agent = Agent.open(folder)
        agent.eval(cases[: 8 * count], use_cache=False)  # A worker imports its model's SDK at its first case.
        started = time.perf_counter()
        card = agent.eval(cases, use_cache=False)
        assert (card.score, card.usage.calls) == (1, CASES)
        return time.perf_counter() - started


def speed_up(folder, postgres):
    database = postgres and postgres.new_database()
    rig.make_agent(folder, rig.start_model(MODEL_SECONDS), database, limits={"concurrency": CONCURRENCY})
    cases = [{"input": f"Ticket {number}", "expected": "billing"} for number in range(CASES)]
    one, four = (seconds_on(count, folder, cases) for count in (1, 4))
    print(f"One worker: {one:.1f} s. Four: {four:.1f} s, which is {one / four:.2f} times as fast.")
