"""A run that a request is waiting for, and its text as it comes. The run never waits for the reader."""

import asyncio
from collections.abc import AsyncIterator

from agent_self_improvement.agent import Agent
from agent_self_improvement.contracts.ids import RunId
from agent_self_improvement.contracts.llm import Delta, ignore_text
from agent_self_improvement.contracts.runs import Run, Task
from agent_self_improvement.entrypoints.web.common import carried_out


class LiveRun:
    def __init__(
        self, agent: Agent, task: Task, run_id: RunId, *, is_keyed: bool, is_watched: bool, version: int | None = None
    ) -> None:
        self._deltas, self._here = asyncio.Queue[Delta | None](), asyncio.get_running_loop()
        self._first: list[Delta | None] = []
        on_text = self._pass_on if is_watched else ignore_text
        work = agent.runs.perform(task, run_id, on_text=on_text, version=version, may_exist=is_keyed)
        self._running = asyncio.ensure_future(carried_out(work))
        self._running.add_done_callback(lambda _: self._deltas.put_nowait(None))

    async def has_begun(self) -> bool:
        """Waits for the first text. Until then, a refusal or a failure can still have a status of its own."""
        while (first := await self._deltas.get()) and not first.text:
            pass
        self._first = [first]
        return first is not None

    async def deltas(self) -> AsyncIterator[Delta]:
        while delta := self._first.pop() if self._first else await self._deltas.get():
            yield delta

    async def result(self) -> Run:
        return await self._running

    def _pass_on(self, delta: Delta) -> None:
        if not delta.is_aside:
            self._here.call_soon_threadsafe(self._deltas.put_nowait, delta)
