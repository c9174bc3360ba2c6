"""Keeps `backstory.md` in sync with the active version, without ever overwriting an unproposed edit."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from agent_self_improvement._util.files import read_text, write_text
from agent_self_improvement.contracts.artifacts import (
    BACKSTORY,
    PROMPT_PREFIX,
    RULES_HEADING,
    Artifact,
    Blueprint,
    SystemMessage,
)
from agent_self_improvement.contracts.components.persistence import Store, UnitOfWork
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.contracts.records import digest
from agent_self_improvement.versions.blueprints import Blueprints


def changes_for(text: str, baseline: Blueprint, prompt: str | None = None) -> dict[str, Artifact | None]:
    """The changes that make `text` the main prompt, or a named one. A final rules section becomes rules."""
    backstory, heading, listed = text.rpartition(f"\n{RULES_HEADING}\n")
    lines = [line.strip() for line in listed.splitlines() if line.strip()]
    if heading and lines and all(line.startswith(("- ", "* ")) for line in lines):
        backstory, rules = backstory.rstrip() + "\n", [line[2:].strip() for line in lines]
    else:
        backstory, rules = text, []
    changes = baseline.with_rules(rules, prompt)
    if backstory.strip() != (baseline.prompts.get(prompt, "") if prompt else baseline.backstory).strip():
        changes[PROMPT_PREFIX + prompt if prompt else BACKSTORY] = SystemMessage(text=backstory)
    return changes


@dataclass(frozen=True)
class BackstoryFile:
    path: Path
    store: Store
    blueprints: Blueprints
    is_optional: bool = False
    """The agent's prompts are in other files, or its command has its own."""
    tracked: Collection[str] = ()

    def shows(self, blueprint: Blueprint) -> bool:
        """Whether this version has a backstory.md. An empty one is not written beside the user's own files."""
        return not self.is_optional or (
            bool(blueprint.backstory_with_rules.strip()) and self.path.name not in self.tracked
        )

    def sync(self) -> None:
        """Writes the active prompt to the file. It is idempotent, and also runs on opening, in case of a crash."""
        with self.store.read() as uow:
            version = self.blueprints.active_in(uow)
            in_sync = uow.state.get().backstory_written == _hash(version.backstory_with_rules)
        if (in_sync and self.path.exists()) or not self.shows(version):
            return
        with self.store.write() as uow:
            state, active, on_disk = (
                uow.state.get(),
                self.blueprints.active_in(uow).backstory_with_rules,
                self._file_hash(),
            )
            if on_disk in (None, state.backstory_written, state.backstory_proposed):
                write_text(self.path, active)
            elif on_disk != _hash(active):
                return
            uow.state.update(backstory_written=_hash(active), backstory_proposed="")

    def note_proposed(self, text: str) -> None:
        """Records that a proposal holds the file's text, which makes it safe to overwrite."""
        if _hash(text) == self._file_hash():
            with self.store.write() as uow:
                uow.state.update(backstory_proposed=_hash(text))

    @contextmanager
    def automatic_edit(self, uow: UnitOfWork) -> Iterator[None]:
        """Wraps an edit that we make to the file, so that it is not mistaken for the operator's."""
        state, before = uow.state.get(), self._file_hash()
        yield
        fields = [name for name in ("backstory_written", "backstory_proposed") if getattr(state, name) == before]
        uow.state.update(**dict.fromkeys(fields, self._file_hash()))

    @property
    def has_unproposed_edits(self) -> bool:
        with self.store.read() as uow:
            state, is_shown = uow.state.get(), self.shows(self.blueprints.active_in(uow))
        return is_shown and self._file_hash() not in (None, state.backstory_written, state.backstory_proposed)

    @property
    def is_in_use(self) -> bool:
        return not self.shows(active := self.blueprints.active()) or self._file_hash() == _hash(
            active.backstory_with_rules
        )

    def _file_hash(self) -> str | None:
        if not self.path.exists():
            return None
        try:
            return _hash(read_text(self.path))
        except InputError:
            return "unreadable"  # It matches no hash, so it counts as an edit.


def _hash(text: str) -> str:
    return digest(text.strip().splitlines())
