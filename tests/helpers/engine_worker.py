"""A worker with nothing behind it. It prints each call as a JSON line, and stops when its input is closed."""

import asyncio
import json
import os
import sys

import psutil

from agent_self_improvement.contracts.components.engine import RUNS, Consumer, WorkerSpec
from agent_self_improvement.contracts.settings import Schedule
from agent_self_improvement.workflows.engine.dbos_engine import DbosEngine


def say(*event):
    print(json.dumps(event), flush=True)


async def work(url, tickets=(), seconds=0, cron=None):
    async def advance(run_id):
        say("advance", run_id)
        await asyncio.sleep(seconds)
        if run_id == "broken":
            raise RuntimeError("private words")

    async def fire(name, moment):
        say("fire", moment.timestamp())

    schedules = {"tick": Schedule(cron=cron, input="Report.")} if cron else {}
    consumers = {RUNS: Consumer(advance, 4)}
    spec = WorkerSpec(str(os.getpid()), consumers, schedules, fire, lambda pid: not psutil.pid_exists(int(pid)))
    async with DbosEngine(url).open(spec) as queue:
        say("ready", len(psutil.Process().net_connections()))
        await asyncio.to_thread(sys.stdin.readline)
        input_closed = asyncio.create_task(asyncio.to_thread(sys.stdin.read))
        while not input_closed.done():
            await queue.put(RUNS, {f"ticket-{run_id}": run_id for run_id in tickets})
            await queue.recover()
            await asyncio.sleep(0.05)


if __name__ == "__main__":
    asyncio.run(work(**json.loads(sys.argv[1])))
