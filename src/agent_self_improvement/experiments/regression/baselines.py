"""Finds the baseline of a regression check: a stored version, or the prompt files at a git ref."""

import re
import tomllib
from contextlib import suppress
from dataclasses import dataclass

from agent_self_improvement._util.files import require_inside
from agent_self_improvement._util.git import Git
from agent_self_improvement.contracts.artifacts import Blueprint
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.versions.blueprints import Blueprints
from agent_self_improvement.versions.prompt_files import PromptFiles, as_prompt, change_to

_VERSION_NUMBER = re.compile(r"[0-9]{1,6}")
"""git shortens a commit's id to seven characters or more, which may all be digits."""


@dataclass(frozen=True)
class Baselines:
    files: PromptFiles
    blueprints: Blueprints
    settings_file: str
    has_history: bool
    is_export: bool

    def find(self, against: str | int) -> tuple[Blueprint, str]:
        """The baseline, and its name for a person."""
        if self.is_export:
            raise InputError(
                "An exported version has parts that are not prompt files, and the check would miss a change to those. "
                "Run it in the agent's own folder.",
                code="exported_version",
            )
        if not _VERSION_NUMBER.fullmatch(ref := str(against).strip()):
            return self._at(ref)
        if not self.has_history:
            raise InputError(
                f"There is no store here, and so no version {ref}. Compare with a git ref, such as main.",
                code="not_found",
            )
        return self.blueprints.numbered(int(ref)), f"version {int(ref)}"

    def _at(self, ref: str) -> tuple[Blueprint, str]:
        """The active version with the ref's files. It lacks any that is new since then."""
        git, active, backstory = Git(self.files.folder), self.blueprints.active(), self.files.backstory
        commit = git.commit(ref)

        def read(path: str) -> str | None:
            require_inside(path)
            return None if (content := git.read(commit, path)) is None else as_prompt(content, f"{path} at {ref}")

        paths = dict.fromkeys((*_tracked_in(git.read(commit, self.settings_file)), *self.files.paths))
        texts = {path: text for path in paths if (text := read(path)) is not None}
        own = read(backstory.path.name) if backstory.shows(active) else None
        if own is None and backstory.shows(active) and backstory.path.exists():
            own = ""
        change = change_to(active, texts, own and own.removeprefix("\ufeff").replace("\r\n", "\n"))
        return self.blueprints.changed(active, change), commit[:7] if commit.startswith(
            ref
        ) else f"{ref} ({commit[:7]})"


def _tracked_in(settings: bytes | None) -> list[str]:
    """A branch may have stopped tracking a file. The baseline still has it."""
    with suppress(ValueError):
        listed = tomllib.loads((settings or b"").decode("utf-8-sig")).get("files")
        return [*map(str, listed)] if isinstance(listed, list) else []
    return []
