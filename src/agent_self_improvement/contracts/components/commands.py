"""Shell commands as the agent and as the scorer, and the clean copy of the folder that they run in."""

from collections.abc import Awaitable, Callable, Mapping
from pathlib import PureWindowsPath
from typing import Literal, Protocol, TypeVar

from agent_self_improvement.contracts.artifacts import Blueprint
from agent_self_improvement.contracts.cases import Case
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.contracts.jobs import Job
from agent_self_improvement.contracts.records import Record
from agent_self_improvement.text.formatting import as_text

Result = TypeVar("Result")

COMMAND_SCORER = "command:"
FILES_VARIABLE = "files"
"""The variable in which a case brings its own files, as texts by path."""
MOST_STDOUT_BYTES, MOST_STDERR_BYTES = 1_000_000, 100_000_000
LAST_CHARACTERS = 600


class CommandResult(Record):
    status: int | None
    """None if the command was stopped."""
    stopped: Literal["time", "output"] | None = None
    """The limit that it ran into."""
    stdout: str
    stderr: str


class FileChange(Record):
    path: str
    kind: Literal["added", "changed", "deleted"]
    diff: str = ""
    """Empty for a file that is binary or large. A long diff is cut short."""


class Workspace(Protocol):
    """A clean copy of the agent's folder, with one version's files and one case's."""

    async def run(
        self, command: str, stdin: str, texts: Mapping[str, str], seconds: float, *, answers: bool = False
    ) -> CommandResult:
        """Each of `texts` goes in a file, whose path is the environment variable of that name.

        Paths into the copy become relative in the output, but not in the stdout of a command that `answers`.
        Raises SetupError if there is no such command.
        """

    async def changes(self) -> tuple[FileChange, ...]:
        """What commands have done to the copy so far."""

    async def has_changed(self, path: str) -> bool:
        """Whether a command has edited or deleted a file that the copy began with."""


class Workspaces(Protocol):
    """Lends each case a workspace. A job sees the folder as it was when it first asked."""

    async def use(
        self,
        blueprint: Blueprint,
        files: Mapping[str, str],
        job: Job,
        work: Callable[[Workspace], Awaitable[Result]],
    ) -> Result:
        """Does the work in a workspace, and again if it may have seen what another case wrote.

        A case's `files` cannot replace the version's, which are what is being measured.
        """

    async def release(self, job: Job) -> None:
        """Deletes a job's copies now. Otherwise they go when the job is collected, or when the process exits."""


def require_inside(path: str) -> None:
    """Raises unless this is a plain path to a file below a folder, whichever system reads it."""
    parts = path.replace("\\", "/").split("/")
    if PureWindowsPath(path).drive or "\0" in path or {"", ".", "..", ".git", ".asi"} & {*map(str.lower, parts)}:
        raise InputError(
            f"{path!r} is not a file inside the folder. Give a relative path such as prompts/system.md, "
            "with no '..' in it, and outside .git and .asi.",
            code="path_outside_folder",
            path=path,
        )


def fault_of(result: CommandResult, seconds: float, setting: str) -> str:
    """How a command failed, as the rest of a sentence about it. `setting` is the one that gave it `seconds`."""
    if result.stopped == "time":
        return (
            f"was still running after {seconds:g} s, and was stopped. If it needs longer, raise {setting} in asi.toml."
        )
    if result.stopped == "output":
        return (
            f"wrote too much output, and was stopped. Keep stdout under {MOST_STDOUT_BYTES // 10**6} MB, "
            f"and stderr under {MOST_STDERR_BYTES // 10**6} MB."
        )
    status, last_words = result.status or 0, (result.stderr.strip() or result.stdout.strip())[-LAST_CHARACTERS:]
    ending = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
    if not last_words:
        return f"{ending}, and printed nothing."
    *earlier, last = last_words.splitlines()
    return f"{ending}: {last}" + (f"\n{last_words}" if earlier else "")


def files_of(case: Case) -> dict[str, str]:
    """Only the operator's cases bring files. An end user's variables could otherwise replace the agent's code."""
    given = case.variables.get(FILES_VARIABLE)
    if case.label or not isinstance(given, dict):
        return {}
    return {path: as_text(content) for path, content in given.items()}
