"""Runs one shell command within limits on time and output, and leaves none of its processes behind."""

import asyncio
import os
import secrets
import signal
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen
from typing import IO, Literal

import psutil

from agent_self_improvement.contracts.components.commands import CommandResult
from agent_self_improvement.workspaces.faults import MOST_STDERR_BYTES, MOST_STDOUT_BYTES

STDERR_BYTES_KEPT = 8000
DRAIN_SECONDS = 2
MARK = "ASI_COMMAND_ID"
"""Every process that a command starts inherits this variable, even one that leaves its process group."""


class _Listener(asyncio.SubprocessProtocol):
    def __init__(self) -> None:
        self.stdout, self.stderr, self._stderr_bytes = bytearray(), bytearray(), 0
        self.is_flooded = False
        self.must_end, self.closed = asyncio.Event(), asyncio.Event()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 1:
            self.stdout += b"" if self.is_flooded else data
        else:
            self.stderr, self._stderr_bytes = (self.stderr + data)[-STDERR_BYTES_KEPT:], self._stderr_bytes + len(data)
        if len(self.stdout) > MOST_STDOUT_BYTES or self._stderr_bytes > MOST_STDERR_BYTES:
            self.is_flooded = True
            self.must_end.set()

    def process_exited(self) -> None:
        """Waiting for the pipes to close would mean waiting for whatever it left running in the background."""
        self.must_end.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set()


async def run_shell(
    command: str, folder: Path, stdin: IO[bytes], environment: Mapping[str, str], seconds: float
) -> CommandResult:
    mark, older = secrets.token_hex(8), {*psutil.pids()}
    stopped: Literal["time", "output"] | None = None
    try:
        transport, heard = await asyncio.get_running_loop().subprocess_shell(
            _Listener,
            command,
            cwd=folder,
            env={**environment, MARK: mark},
            stdin=stdin,
            stdout=PIPE,
            stderr=PIPE,
            start_new_session=True,
        )
    except asyncio.CancelledError:
        _kill_marked(mark, older)
        raise
    try:
        with _killed_if_we_die(transport.get_pid()):
            await asyncio.wait_for(heard.must_end.wait(), seconds)
    except TimeoutError:
        stopped = "time"
    finally:
        with suppress(OSError, AttributeError):  # Windows has no process groups.
            os.killpg(transport.get_pid(), signal.SIGKILL)
        _kill_marked(mark, older)
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(heard.closed.wait(), DRAIN_SECONDS)
        finally:
            transport.close()
    stopped = "output" if heard.is_flooded else stopped
    return CommandResult(
        status=None if stopped else transport.get_returncode(),
        stopped=stopped,
        stdout=_as_text(heard.stdout[:STDERR_BYTES_KEPT] if stopped else heard.stdout),
        stderr=_as_text(heard.stderr),
    )


@contextmanager
def _killed_if_we_die(group: int) -> Iterator[None]:
    """A closed terminal, a second Ctrl-C or `kill` lets us clean nothing up. But it closes the watcher's stdin."""
    if os.name != "posix":
        yield
        return
    watch = f"read -r _; kill -s KILL -- -{group}"
    with Popen(["/bin/sh", "-c", watch], stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL, start_new_session=True) as watcher:
        try:
            yield
        finally:
            watcher.kill()


def _kill_marked(mark: str, older: set[int]) -> None:
    """Goes round again after a kill, as that process may just have started another."""
    seen, has_killed = older.copy(), True
    while has_killed:
        new, has_killed = {*psutil.pids()} - seen, False
        seen |= new
        for pid in new:
            with suppress(psutil.Error, OSError):
                if (process := psutil.Process(pid)).environ().get(MARK) == mark:
                    process.kill()
                    has_killed = True


def _as_text(output: bytearray) -> str:
    return output.decode("utf-8-sig", "replace").replace("\0", "\ufffd")
