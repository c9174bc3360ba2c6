"""A run that a request is waiting for, and its text as it comes. The run never waits for the reader."""

import asyncio
from collections.abc import AsyncIterator

from agent_self_improvement.agent import Agent
from agent_self_improvement.contracts.ids import RunId
from agent_self_improvement.contracts.llm import Delta, ignore_text
from agent_self_improvement.contracts.runs import Run, Task

under_way: set[asyncio.Future[Run]] = set()


class LiveRun:
    """A run on the server's own event loop. On a second thread, a third of the time would go to contention.

    The run continues if the client disconnects.
    """

    def __init__(
        self, agent: Agent, task: Task, run_id: RunId, *, is_keyed: bool, is_watched: bool, version: int | None = None
    ) -> None:
        self._deltas = asyncio.Queue[Delta | None]()
        self._first: list[Delta | None] = []
        on_text = self._pass_on if is_watched else ignore_text
        work = agent.runs.perform(task, run_id, on_text=on_text, version=version, may_exist=is_keyed)
        self._running = asyncio.ensure_future(work)
        under_way.add(self._running)
        self._running.add_done_callback(under_way.discard)
        self._running.add_done_callback(lambda _: self._deltas.put_nowait(None))

    async def has_begun(self) -> bool:
        """Waits for the first text. Until then, an error can still be sent with its own HTTP status."""
        while (first := await self._deltas.get()) and not first.text:
            pass
        self._first = [first]
        return first is not None

    async def deltas(self) -> AsyncIterator[Delta]:
        while delta := self._first.pop() if self._first else await self._deltas.get():
            yield delta

    async def result(self) -> Run:
        return await asyncio.shield(self._running)

    def _pass_on(self, delta: Delta) -> None:
        if not delta.is_aside:
            self._deltas.put_nowait(delta)
