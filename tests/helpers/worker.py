import asyncio
from contextlib import contextmanager

from agent_self_improvement._util import loop


@contextmanager
def working(agent):
    """Runs the agent's worker in this process, as `asi serve` does."""

    async def stop():
        stopping.set()

    work = loop.start(agent.worker.work(stopping := asyncio.Event()))
    try:
        yield
    finally:
        loop.wait_for(stop())
        work.result(60)
