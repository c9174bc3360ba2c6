"""A call that a user's program makes to its own wrapped function.

The run and the caller take turns: the run makes the prompts, the caller runs the function, and the run stores that.
"""

import asyncio
import inspect
import weakref
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Generator, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import AbstractContextManager, aclosing, asynccontextmanager, closing, contextmanager
from dataclasses import dataclass, field
from typing import Any, cast

from agent_self_improvement.contracts.errors import AgentFailure
from agent_self_improvement.contracts.runs import Run
from agent_self_improvement.user_code.entry import Pinned, Streamed
from agent_self_improvement.user_code.entry_calls import calling
from agent_self_improvement.user_code.streams import Stream, ascoped, scoped

CLOSING_SECONDS = 2
"""The garbage collector may close a stream on the run's own thread, where an endless wait would never end."""


@dataclass
class DirectCall:
    function: Callable[..., Any]
    pinned: Future[Pinned] = field(default_factory=Future)
    returned: Future[object] = field(default_factory=Future)
    run: Future[Run | None] = field(default_factory=Future)

    def __post_init__(self) -> None:
        for future in (self.pinned, self.returned):
            future.set_running_or_notify_cancel()  # So that neither side can cancel what the other will set.

    async def entry(self, run: Run, view: Pinned) -> object:
        """The run's side."""
        self.pinned.set_result(view)
        return await asyncio.wrap_future(self.returned)

    def wait_for_prompts(self) -> None:
        wait([cast(Any, self.pinned), self.run], return_when=FIRST_COMPLETED)
        self._require_prompts()

    async def await_prompts(self) -> None:
        either = [asyncio.wrap_future(cast(Any, future)) for future in (self.pinned, self.run)]
        try:
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        except asyncio.CancelledError:
            self.run.cancel()
            raise
        self._require_prompts()

    def calling(self) -> AbstractContextManager[None]:
        return calling(self.function, self.pinned.result())

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """Ends the run with whatever is raised inside."""
        try:
            yield
        except BaseException as error:
            self._fail(error)
            wait([self.run], CLOSING_SECONDS if isinstance(error, GeneratorExit) else None)
            raise

    @asynccontextmanager
    async def areporting(self) -> AsyncIterator[None]:
        try:
            yield
        except BaseException as error:
            self._fail(error)
            # Unlike asyncio's, this wait lasts until a cancelled run has been stored as such.
            await asyncio.to_thread(wait, [self.run], None if isinstance(error, Exception) else CLOSING_SECONDS)
            raise

    def finish(self, value: object) -> object:
        self.returned.set_result(value)
        return self._answer(value)

    async def afinish(self, value: object) -> object:
        self.returned.set_result(value)
        await asyncio.wait([asyncio.wrap_future(self.run)])
        return self._answer(value)

    def relay(self, stream: Any) -> Stream:
        """The same pieces. The run ends with the stream, and is cancelled if its reader leaves early."""
        relayed = self._arelay(stream) if inspect.isasyncgen(stream) else self._relay(stream)
        weakref.finalize(relayed, self.run.cancel)  # One that is never read has no `finally` to run.
        return relayed

    def _relay(self, stream: Generator[Any, Any, Any]) -> Generator[Any, None, None]:
        pieces = []
        with self.reporting(), closing(scoped(stream, self.calling)) as steps:
            for piece in steps:
                pieces.append(piece)
                yield piece
        self.finish(Streamed.of(pieces))

    async def _arelay(self, stream: AsyncGenerator[Any, Any]) -> AsyncGenerator[Any, None]:
        pieces = []
        async with self.areporting(), aclosing(ascoped(stream, self.calling)) as steps:
            async for piece in steps:
                pieces.append(piece)
                yield piece
        await self.afinish(Streamed.of(pieces))

    def _require_prompts(self) -> None:
        if not self.pinned.done():
            run = self.run.result()
            raise AgentFailure(run.error if run and run.error else "The run was stopped before it began.")

    def _fail(self, error: BaseException) -> None:
        if isinstance(error, Exception):
            self.returned.set_exception(error)
        else:
            self.run.cancel()

    def _answer(self, value: object) -> object:
        """Text may have been mended to a learned format. Anything else is the function's own object."""
        run = self.run.result()
        is_mended = run is not None and run.status == "completed" and isinstance(value, str) and run.output != value
        return run.output if run and is_mended else value
