"""Lends each case a clean copy of the folder, and deletes the copies when their job is over."""

import asyncio
import os
import re
import shlex
import shutil
import tempfile
import threading
import weakref
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterator, Mapping
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from queue import Empty, LifoQueue
from typing import TypeVar

from agent_self_improvement._util.git import REPOSITORY_VARIABLES
from agent_self_improvement._util.logs import WORK
from agent_self_improvement._util.processes import OUR_OWN_ACCESS, LocalProcesses
from agent_self_improvement.contracts.artifacts import Blueprint
from agent_self_improvement.contracts.budget import Budget
from agent_self_improvement.contracts.components.commands import CommandResult, FileChange, Workspace
from agent_self_improvement.contracts.errors import InfrastructureError, SetupError
from agent_self_improvement.contracts.jobs import Job
from agent_self_improvement.text.formatting import shorten
from agent_self_improvement.workspaces import python_hook
from agent_self_improvement.workspaces.copies import Copy, remove
from agent_self_improvement.workspaces.shared_files import SharedFiles
from agent_self_improvement.workspaces.shell import run_shell
from agent_self_improvement.workspaces.snapshot import COPY_PREFIX, Snapshot

Result = TypeVar("Result")

CANNOT_RUN = (126, 127)
"""A shell's statuses for a program that is not executable, or not there."""
OWNER = "owner"
NOTICEABLE_BYTES = 5_000_000


@dataclass(frozen=True)
class FolderCopies:
    folder: Path
    dotenv: Mapping[str, str]
    files_of: Callable[[Blueprint], Mapping[str, str | None]]
    """The files that a version decides, by path. None is one that it does not have."""
    left_out: Callable[[], Collection[str]]
    linked: Collection[str]
    _jobs: weakref.WeakKeyDictionary[Budget, "_Copies"] = field(default_factory=weakref.WeakKeyDictionary)
    _idle_for_live_runs: list[SharedFiles] = field(default_factory=list)
    """A server must not copy the dependencies for each request."""
    _lock: threading.Lock = field(default_factory=threading.Lock)

    async def use(
        self,
        blueprint: Blueprint,
        files: Mapping[str, str],
        job: Job,
        work: Callable[[Workspace], Awaitable[Result]],
    ) -> Result:
        copies, prompts = await self._copies(job), self.files_of(blueprint)
        while True:
            copy = await copies.take({**files, **prompts})
            result = await work(_Workspace(copy, prompts, self.dotenv, copies.scanner))
            changed = await _in_a_thread(copy.to_unshare, copies.scanner)
            copies.unshared |= changed
            copies.idle.put(copy)
            if not changed:
                return result

    @asynccontextmanager
    async def open_alone(self, blueprint: Blueprint) -> AsyncIterator[Workspace]:
        """For a live run. Unlike a case, it cannot be repeated, so it shares no file with a run beside it."""

        def begin() -> tuple[_Copies, SharedFiles | None]:
            snapshot = self._snapshot()
            shared = self._lend_dependencies(snapshot) if snapshot.shared_bytes else None
            return _Copies(snapshot, shared), shared

        copies, shared = await _in_a_thread(begin)
        try:
            prompts = self.files_of(blueprint)
            yield _Workspace(await copies.take(prompts), prompts, self.dotenv, copies.scanner)
        finally:
            await _in_a_thread(copies.delete)
            if shared:
                self._idle_for_live_runs.append(shared)

    def _lend_dependencies(self, snapshot: Snapshot) -> SharedFiles:
        with suppress(IndexError):
            return self._idle_for_live_runs.pop()
        _require_room(snapshot)
        _explain_the_wait(snapshot, WORK.warning)
        weakref.finalize(self, _delete, home := _new_home())
        return SharedFiles(home)

    async def release(self, job: Job) -> None:
        if copies := self._jobs.pop(job.budget.root, None):
            await _in_a_thread(copies.delete)

    async def _copies(self, job: Job) -> "_Copies":
        def look_up() -> _Copies:
            with self._lock:
                if job.budget.root not in self._jobs:
                    _require_room(snapshot := self._snapshot())
                    self._jobs[job.budget.root] = _Copies(snapshot)
                return self._jobs[job.budget.root]

        copies = self._jobs.get(job.budget.root) or await _in_a_thread(look_up)
        _explain_the_wait(copies.snapshot, job.announce)
        return copies

    def _snapshot(self) -> Snapshot:
        return Snapshot(self.folder, self.left_out(), self.linked)


def _explain_the_wait(snapshot: Snapshot, say: Callable[[str], None]) -> None:
    if (size := snapshot.shared_bytes.total()) > NOTICEABLE_BYTES:
        folders = [folder for folder, _ in snapshot.shared_bytes.most_common()]
        say(
            f"Copying {shorten(', '.join(folders), 200)} ({size / 10**6:,.0f} MB), so that no command can change "
            f"yours. If none writes to {folders[0]}, {_linking(folders[0])} to save the wait."
        )


def _require_room(snapshot: Snapshot) -> None:
    if snapshot.shared_bytes.total() > shutil.disk_usage(temporary := tempfile.gettempdir()).free:
        ((largest, size),) = snapshot.shared_bytes.most_common(1)
        raise SetupError(
            f"{temporary} has no room for a copy of {largest} ({size / 10**9:.1f} GB). Set TMPDIR to a larger "
            f"disk. Or, if no command writes to that folder, {_linking(largest)}.",
            code="no_room_for_copy",
            folder=largest,
        )


def _linking(folder: str) -> str:
    return f'add `linked = ["{folder}"]` to asi.toml'


class _Copies:
    """One job's. There are at most as many as it runs cases at a time."""

    def __init__(self, snapshot: Snapshot, shared: SharedFiles | None = None) -> None:
        self.snapshot, self._name = snapshot, snapshot.folder.name or "agent"
        self.idle: LifoQueue[Copy] = LifoQueue()
        self.unshared: frozenset[str] = frozenset()
        """The shared files and folders that a command has written to. From then on, each copy has its own."""
        # One at a time is faster than threads that compete.
        self._maker, self.scanner = ThreadPoolExecutor(1), ThreadPoolExecutor(1)
        self._patience = 0.0
        self._home = _new_home()
        self.delete = weakref.finalize(self, _delete, self._home)
        self._shared = shared or SharedFiles(self._home)

    async def take(self, files: Mapping[str, str | None]) -> Copy:
        abandoned = threading.Event()
        return await _in_a_thread(partial(self._prepare, files, abandoned), self._maker, abandoned)

    def _prepare(self, files: Mapping[str, str | None], abandoned: threading.Event) -> Copy:
        try:
            copy = self.idle.get(timeout=0 if abandoned.is_set() else self._patience)
        except Empty:
            copy = None
        # A new copy costs several times what reading the folder did. So it pays to wait that long for a used one.
        self._patience = self.snapshot.seconds_to_read
        if copy is None or copy.root.is_symlink():
            copy = Copy(self.snapshot, self._shared, Path(tempfile.mkdtemp(dir=self._home)) / self._name)
        for beside in {*copy.root.parent.iterdir()} - {copy.root}:
            remove(beside)
        copy.reset(self.unshared, abandoned)
        copy.place(files)
        return copy


@dataclass(frozen=True)
class _Workspace:
    _copy: Copy
    _prompts: Collection[str]
    _dotenv: Mapping[str, str]
    _scanner: Executor

    async def run(
        self, command: str, stdin: str, texts: Mapping[str, str], seconds: float, *, answers: bool = False
    ) -> CommandResult:
        root, hidden = self._copy.root, (*OUR_OWN_ACCESS, *REPOSITORY_VARIABLES)
        # With the user's virtual environment activated, PATH would lead `pip install` to it.
        moved = partial(self._copy.snapshot.moved_to, root)
        given = os.environ | {name: it for name, it in self._dotenv.items() if not os.environ.get(name)}
        environment = {name: moved(it) for name, it in given.items() if not name.startswith(hidden)}
        self._copy.will_change()
        with _reporting_disk_errors(), tempfile.TemporaryDirectory(dir=root.parent) as scratch:
            for name, text in {**texts, "stdin": stdin}.items():
                Path(scratch, name).write_bytes(text.encode())
            environment |= {name: str(Path(scratch, name)) for name in texts} | {"PWD": str(root)}
            environment |= self._with_python_hook(scratch, environment.get("PYTHONPATH"))
            with Path(scratch, "stdin").open("rb") as file:
                result = await run_shell(moved(command), root, file, environment, seconds)
        plain = partial(_without_temporary_paths, root, scratch)
        stdout = result.stdout if answers and result.status == 0 else plain(result.stdout)
        result = result.model_copy(update={"stdout": stdout, "stderr": plain(result.stderr)})
        if result.status in CANNOT_RUN and not _is_a_program(command, root, environment):
            raise SetupError(
                f"The command {command!r} cannot be run: {shorten(result.stderr, 200)}. Install it or make it "
                "executable, or correct it in asi.toml. A relative path starts at the agent's folder.",
                code="missing_command",
                command=command,
            )
        return result

    def _with_python_hook(self, scratch: str, python_path: str | None) -> dict[str, str]:
        shutil.copyfile(python_hook.__file__, Path(scratch, "sitecustomize.py"))
        return {
            "PYTHONPATH": os.pathsep.join(filter(None, (scratch, python_path))),
            python_hook.FOLDER: str(self._copy.snapshot.folder.resolve()),
            python_hook.COPY: str(self._copy.root),
        }

    async def changes(self) -> tuple[FileChange, ...]:
        return await _in_a_thread(self._copy.changes, self._scanner)

    def prompts_read(self) -> tuple[str, ...]:
        return tuple(filter(self._copy.was_read, self._prompts))

    async def undo(self, chosen: Callable[[str, bool], bool]) -> list[str]:
        return await _in_a_thread(partial(self._copy.undo, chosen), self._scanner)

    def path_of(self, given: str) -> str:
        root = self._copy.root
        return Path(os.path.relpath(root / self._copy.snapshot.moved_to(root, given), root)).as_posix()


def _without_temporary_paths(root: Path, scratch: str, output: str) -> str:
    """They differ from case to case, and are gone by the time that anyone reads of them."""
    plain = {f"{scratch}{os.sep}": "$", f"{root}{os.sep}": "", str(root): "."}
    return re.sub("|".join(map(re.escape, plain)), lambda found: plain[found[0]], output)


def _is_a_program(command: str, root: Path, environment: Mapping[str, str]) -> bool:
    try:
        words = shlex.split(command)
    except ValueError:
        words = command.split()
    program = next((word for word in words if "=" not in word), "")
    return bool(shutil.which(root / program if "/" in program else program, path=environment.get("PATH")))


async def _in_a_thread(
    work: Callable[[], Result], executor: Executor | None = None, abandoned: threading.Event | None = None
) -> Result:
    """Waits for the thread even when cancelled, or it would go on writing to a copy that is being deleted."""
    running = asyncio.get_running_loop().run_in_executor(executor, work)
    try:
        with _reporting_disk_errors():
            return await asyncio.shield(running)
    except asyncio.CancelledError:
        if abandoned:
            abandoned.set()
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


def _new_home() -> Path:
    _delete_abandoned()
    home = Path(tempfile.mkdtemp(prefix=COPY_PREFIX)).resolve()
    (home / OWNER).write_text(LocalProcesses().name())
    return home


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
