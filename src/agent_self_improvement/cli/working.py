"""Runs a worker as this process's one job, until a signal stops it."""

import asyncio
import signal
import sys
import time

from agent_self_improvement._util.processes import exit_within
from agent_self_improvement.agent import Agent
from agent_self_improvement.cli.app import open_agent
from agent_self_improvement.contracts.errors import StoreUnreachable
from agent_self_improvement.contracts.jobs import Progress
from agent_self_improvement.worker.worker import LONGEST_STOP_SECONDS

SIGNALS = (signal.SIGINT, signal.SIGTERM)
SECONDS_BETWEEN_TRIES = 1


def work(progress: Progress, *, until_idle: bool) -> None:
    """Once it is ready, a worker waits out an outage by itself. Until then, this starts it again."""
    fault = ""
    while True:
        stop = asyncio.Event()
        try:
            return asyncio.run(_work(open_agent(), stop, progress, until_idle))
        except StoreUnreachable as error:
            if stop.is_set():
                raise
            for number in SIGNALS:
                signal.signal(number, lambda *details: sys.exit(0))
            if fault != (fault := str(error)):
                progress.note(f"Waiting for the database. {fault}", event="store_failed")
        time.sleep(SECONDS_BETWEEN_TRIES)


async def _work(agent: Agent, stop: asyncio.Event, progress: Progress, until_idle: bool) -> None:
    loop = asyncio.get_running_loop()

    def wind_down(*details: object) -> None:
        exit_within(LONGEST_STOP_SECONDS, progress.note)
        loop.call_soon_threadsafe(stop.set)
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A second Ctrl-C does not wait.

    for number in SIGNALS:
        signal.signal(number, wind_down)
    await agent.worker.work(stop, until_idle=until_idle, progress=progress)
