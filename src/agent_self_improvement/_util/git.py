"""Asks git about the user's repository. Nothing here changes it, or reaches a remote."""

import hashlib
import os
import subprocess
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from agent_self_improvement.contracts.errors import InputError

REPOSITORY_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX")
"""A hook gets these, and they would point git at the user's repository from any folder."""
_FILE_MODES = (b"100644", b"100755")


@dataclass(frozen=True)
class Git:
    folder: Path

    def ignored(self) -> set[str]:
        """The ignored files and folders, without what is inside those. Outside a repository there are none."""
        listed = self._ask("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory") or b""
        return {os.fsdecode(path).removesuffix("/") for path in listed.split(b"\0") if path}

    def checkout(self, apart_from: Collection[str]) -> str:
        """A digest of the whole repository's tracked files as they stand."""
        paths = "--", ":/", *(f":(exclude,literal){path}" for path in apart_from)
        staged, edits = self._ask("ls-files", "--stage", *paths), self._ask("diff-files", "-p", "--full-index", *paths)
        return hashlib.sha256((staged or b"") + (edits or b"")).hexdigest()

    def prefix(self) -> str:
        """The folder's path from the top of the repository, ending in a slash unless it is the top."""
        return os.fsdecode(self._ask("rev-parse", "--show-prefix") or b"").rstrip("\n")

    def commit(self, ref: str) -> str:
        """The commit that a branch, tag or revision names. A clone may know a branch only as `origin/NAME`."""
        if (shallow := self._ask("rev-parse", "--is-shallow-repository")) is None:
            raise InputError(
                f"git finds no repository at {self.folder}, so it cannot read {ref!r}. "
                "Check that `git status` works there, or compare with a version's number.",
                code="no_repository",
            )
        for name in (ref, f"origin/{ref}"):
            if found := self._ask("rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}"):
                return found.decode().strip()
        if shallow.strip() == b"true":
            raise InputError(
                f"This clone is shallow, and does not have {ref!r}. Fetch a branch with `git fetch --depth=1 origin "
                "NAME:refs/remotes/origin/NAME`, or the history with `git fetch --unshallow`.",
                code="shallow_clone",
                ref=ref,
            )
        raise InputError(
            f"git does not know {ref!r}. Give a branch, a tag or a commit, and fetch it if it is new.",
            code="unknown_ref",
            ref=ref,
        )

    def read(self, commit: str, path: str) -> bytes | None:
        """The file as a checkout would write it, line ends included. None if the commit does not have it."""
        entry = self._ask("--literal-pathspecs", "ls-tree", commit, "--", path)
        if entry == b"":
            return None
        is_a_file = entry is not None and entry.startswith(_FILE_MODES)
        content = self._ask("cat-file", "--filters", f"--path={self.prefix()}{path}", f"{commit}:./{path}")
        if content is None or not is_a_file:
            raise InputError(
                f"{path} cannot be read at {commit[:12]}, where it may be a link or a folder. Choose another ref.",
                code="unreadable_at_ref",
                path=path,
            )
        return content

    def _ask(self, *arguments: str) -> bytes | None:
        """None if git fails, or is not installed."""
        environment = {name: value for name, value in os.environ.items() if name not in REPOSITORY_VARIABLES}
        try:
            done = subprocess.run(
                ["git", *arguments], cwd=self.folder, env=environment, stdin=subprocess.DEVNULL, capture_output=True
            )
        except (OSError, ValueError):
            return None
        return None if done.returncode else done.stdout
