"""Shell commands as the agent and as the scorer, and the clean copy of the folder that they run in."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Literal, Protocol, TypeVar

from agent_self_improvement.contracts.artifacts import Blueprint
from agent_self_improvement.contracts.jobs import Job
from agent_self_improvement.contracts.records import Record

Result = TypeVar("Result")

COMMAND_SCORER = "command:"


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

    def prompts_read(self) -> tuple[str, ...]:
        """The version's files that commands have read so far, as far as access times show."""

    async def undo(self, chosen: Callable[[str, bool], bool]) -> list[str]:
        """Undoes what commands did to the chosen files, and returns their paths.

        `chosen` is given each file's path, and whether the file is new.
        """

    def path_of(self, given: str) -> str:
        """The path from the top of the copy, of one that a command line gives."""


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
