"""Steps through a user's generator, sync or async."""

import asyncio
import inspect
import threading
from collections.abc import AsyncGenerator, Callable, Generator
from contextlib import AbstractContextManager, aclosing, closing
from typing import Any

from agent_self_improvement.user_code.calling import call_user_code

Stream = Generator[Any, Any, Any] | AsyncGenerator[Any, None]
Scope = Callable[[], AbstractContextManager[object]]

_END = object()


def is_stream(value: object) -> bool:
    return inspect.isgenerator(value) or inspect.isasyncgen(value)


def scoped(stream: Generator[Any, Any, Any], scope: Scope) -> Generator[Any, None, None]:
    """The scope holds while the generator's own code runs. A `with` round a `yield` would reach its reader's too."""
    try:
        while True:
            with scope():
                piece = next(stream, _END)
            if piece is _END:
                return
            yield piece
    finally:
        with scope():
            stream.close()


async def ascoped(stream: AsyncGenerator[Any, Any], scope: Scope) -> AsyncGenerator[Any, None]:
    try:
        while True:
            with scope():
                piece = await anext(stream, _END)
            if piece is _END:
                return
            yield piece
    finally:
        with scope():
            await stream.aclose()


async def drain(stream: Stream, on_piece: Callable[[object], None]) -> None:
    """Calls `on_piece` on this event loop. A sync generator gets a thread, and stops if this is cancelled."""
    if isinstance(stream, AsyncGenerator):
        async with aclosing(stream):
            async for piece in stream:
                on_piece(piece)
        return
    loop, abandoned = asyncio.get_running_loop(), threading.Event()

    def read() -> None:
        with closing(stream):
            for piece in stream:
                if abandoned.is_set():
                    return
                loop.call_soon_threadsafe(on_piece, piece)

    try:
        await call_user_code(read)
    finally:
        abandoned.set()
