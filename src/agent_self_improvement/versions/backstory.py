"""Keeps `backstory.md` in step with the active version, without ever overwriting an unproposed edit."""

from collections.abc import Iterator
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
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.contracts.persistence import Store, UnitOfWork
from agent_self_improvement.contracts.records import digest
from agent_self_improvement.versions.blueprints import Blueprints


def changes_for(text: str, baseline: Blueprint, prompt: str | None = None) -> dict[str, Artifact | None]:
    """What must change for this text to be the main prompt, or a named one. A list that ends it is its rules."""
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

    def sync(self) -> None:
        """Safe at any moment, so a process that was killed before it is made good by the next."""
        with self.store.read() as uow:
            in_step = uow.state.get().backstory_written == _mark(self.blueprints.active_in(uow).prompt)
        if in_step and self.path.exists():
            return
        with self.store.write() as uow:
            state, active, held = uow.state.get(), self.blueprints.active_in(uow).prompt, self._held()
            if held in (None, state.backstory_written, state.backstory_proposed):
                write_text(self.path, active)
            elif held != _mark(active):
                return
            uow.state.update(backstory_written=_mark(active), backstory_proposed="")

    def note_proposed(self, text: str) -> None:
        """The store now has this text, so the file may be overwritten while it holds the same."""
        if _mark(text) == self._held():
            with self.store.write() as uow:
                uow.state.update(backstory_proposed=_mark(text))

    @contextmanager
    def keeping_its_standing(self, uow: UnitOfWork) -> Iterator[None]:
        """For an edit that is not the operator's, and so must not pass for an unproposed one."""
        state, before = uow.state.get(), self._held()
        yield
        marks = [name for name in ("backstory_written", "backstory_proposed") if getattr(state, name) == before]
        uow.state.update(**dict.fromkeys(marks, self._held()))

    @property
    def has_unproposed_edits(self) -> bool:
        with self.store.read() as uow:
            state = uow.state.get()
        return self._held() not in (None, state.backstory_written, state.backstory_proposed)

    @property
    def is_in_use(self) -> bool:
        return self._held() == _mark(self.blueprints.active().prompt)

    def _held(self) -> str | None:
        if not self.path.exists():
            return None
        try:
            return _mark(read_text(self.path))
        except InputError:
            return "unreadable, and so somebody's edit"


def _mark(text: str) -> str:
    return digest(text.strip().splitlines())
