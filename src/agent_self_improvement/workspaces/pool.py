"""Lends each case a clean copy of the folder, and deletes the copies when their job is over."""

import asyncio
import os
import shlex
import shutil
import tempfile
import threading
import weakref
from collections.abc import AsyncIterator, Callable, Collection, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TypeVar

from agent_self_improvement._util.data_files import digest_of
from agent_self_improvement._util.git import REPOSITORY_VARIABLES
from agent_self_improvement._util.processes import OUR_OWN_ACCESS, LocalProcesses
from agent_self_improvement.contracts.artifacts import Blueprint
from agent_self_improvement.contracts.budget import Budget
from agent_self_improvement.contracts.commands import CommandResult, FileChange, Workspace
from agent_self_improvement.contracts.errors import InfrastructureError, SetupError
from agent_self_improvement.contracts.records import digest
from agent_self_improvement.contracts.text import shorten
from agent_self_improvement.workspaces.copies import Copy, remove
from agent_self_improvement.workspaces.shell import run_shell
from agent_self_improvement.workspaces.snapshot import COPY_PREFIX, Snapshot

Result = TypeVar("Result")

CANNOT_RUN = (126, 127)
"""A shell's statuses for a program that is not executable, or not there."""
OWNER = "owner"


@dataclass(frozen=True)
class FolderCopies:
    folder: Path
    environment: Mapping[str, str]
    files_of: Callable[[Blueprint], Mapping[str, str | None]]
    """The files that a version decides, by path. None is one that it does not have."""
    unhashed: Collection[str]
    left_out: Callable[[], Collection[str]]
    _jobs: weakref.WeakKeyDictionary[Budget, "_Copies"] = field(default_factory=weakref.WeakKeyDictionary)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def named_files(self, command: str) -> str:
        """A digest of the files that a command line names, such as its script."""
        named = [word for word in _words(command) if word not in self.unhashed]
        return digest([digest_of(self.folder / word) for word in named])

    async def fingerprint(self, budget: Budget) -> str:
        return (await self._copies(budget)).snapshot.fingerprint

    @asynccontextmanager
    async def open(self, blueprint: Blueprint, files: Mapping[str, str], budget: Budget) -> AsyncIterator[Workspace]:
        copies = await self._copies(budget)
        copy = await _in_a_thread(partial(copies.take, {**files, **self.files_of(blueprint)}))
        yield _Workspace(copy, self.environment)
        copies.idle.append(copy)

    @asynccontextmanager
    async def open_alone(self, blueprint: Blueprint) -> AsyncIterator[Workspace]:
        """For a live run, which is part of no job."""
        budget = Budget()
        try:
            async with self.open(blueprint, {}, budget) as workspace:
                yield workspace
        finally:
            await self.release(budget)

    async def release(self, budget: Budget) -> None:
        if copies := self._jobs.pop(budget.root, None):
            await _in_a_thread(copies.delete)

    async def _copies(self, budget: Budget) -> "_Copies":
        def look_up() -> _Copies:
            with self._lock:
                if budget.root not in self._jobs:
                    self._jobs[budget.root] = _Copies(
                        Snapshot(self.folder, self.left_out(), self.unhashed), self.folder
                    )
                return self._jobs[budget.root]

        return self._jobs.get(budget.root) or await _in_a_thread(look_up)


class _Copies:
    """One job's. There are at most as many as it runs cases at a time."""

    def __init__(self, snapshot: Snapshot, folder: Path) -> None:
        self.snapshot, self._name = snapshot, folder.name or "agent"
        self.idle: list[Copy] = []
        self._lock = threading.Lock()
        _delete_abandoned()
        self._home = Path(tempfile.mkdtemp(prefix=COPY_PREFIX)).resolve()
        self.delete = weakref.finalize(self, _delete, self._home)
        (self._home / OWNER).write_text(LocalProcesses().name())

    def take(self, files: Mapping[str, str | None]) -> Copy:
        with self._lock:  # One at a time is faster than threads that compete, and a copy may come free meanwhile.
            copy = self.idle.pop() if self.idle else None
            if copy is None or copy.root.is_symlink():
                copy = Copy(self.snapshot, Path(tempfile.mkdtemp(dir=self._home)) / self._name)
            for beside in {*copy.root.parent.iterdir()} - {copy.root}:
                remove(beside)
            copy.reset()
            copy.place(files)
        return copy


@dataclass(frozen=True)
class _Workspace:
    _copy: Copy
    _environment: Mapping[str, str]

    async def run(self, command: str, stdin: str, texts: Mapping[str, str], seconds: float) -> CommandResult:
        root, hidden = self._copy.root, (*OUR_OWN_ACCESS, *REPOSITORY_VARIABLES)
        environment = {
            name: it for name, it in {**os.environ, **self._environment}.items() if not name.startswith(hidden)
        }
        with _reporting_disk_errors(), tempfile.TemporaryDirectory(dir=root.parent) as scratch:
            for name, text in {**texts, "stdin": stdin}.items():
                Path(scratch, name).write_bytes(text.encode())
            environment |= {name: str(Path(scratch, name)) for name in texts} | {"PWD": str(root)}
            with Path(scratch, "stdin").open("rb") as file:
                result = await run_shell(command, root, file, environment, seconds)
        if result.status in CANNOT_RUN and not _is_a_program(command, root, environment):
            raise SetupError(
                f"The command {command!r} cannot be run: {shorten(result.stderr, 200)}. Install it or make it "
                "executable, or correct it in asi.toml. A relative path starts at the agent's folder.",
                code="missing_command",
                command=command,
            )
        return result

    async def changes(self) -> tuple[FileChange, ...]:
        return await _in_a_thread(self._copy.changes)


def _words(command: str) -> list[str]:
    try:
        return shlex.split(command)
    except ValueError:
        return command.split()


def _is_a_program(command: str, root: Path, environment: Mapping[str, str]) -> bool:
    program = next((word for word in _words(command) if "=" not in word), "")
    return bool(shutil.which(root / program if "/" in program else program, path=environment.get("PATH")))


async def _in_a_thread(work: Callable[[], Result]) -> Result:
    """Waits for the thread even when cancelled, or it would go on writing to a copy that is being deleted."""
    running = asyncio.ensure_future(asyncio.to_thread(work))
    try:
        with _reporting_disk_errors():
            return await asyncio.shield(running)
    except asyncio.CancelledError:
        await asyncio.gather(running, return_exceptions=True)
        raise


@contextmanager
def _reporting_disk_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InfrastructureError(
            f"The folder's copy could not be made or used: {error}. Check the room in {tempfile.gettempdir()}."
        ) from None


def _delete(home: Path) -> None:
    """The owner's name goes last, so that a deletion that is cut off is finished by the next job."""
    with suppress(OSError):
        for copy in {*home.iterdir()} - {home / OWNER}:
            remove(copy)
        remove(home)


def _delete_abandoned() -> None:
    """A process that was killed outright could not delete its own."""
    for home in Path(tempfile.gettempdir()).glob(f"{COPY_PREFIX}*"):
        with suppress(OSError, ValueError):
            if LocalProcesses().has_ended((home / OWNER).read_text()):
                _delete(home)
