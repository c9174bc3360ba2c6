"""Lets a job carry on with the last one's results of the user's code.

A job that was killed never ended, so the next one resumes it. After any other ending the user must ask, as they may
have changed something that their code reads.
"""

import os
import re
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import filterfalse
from pathlib import Path
from typing import Literal

from agent_self_improvement._util.git import Git
from agent_self_improvement.contracts.components.engine import Processes
from agent_self_improvement.contracts.components.persistence import Store
from agent_self_improvement.contracts.errors import StoreError
from agent_self_improvement.contracts.jobs import Job
from agent_self_improvement.contracts.records import digest
from agent_self_improvement.contracts.stored.state import LastJob

_OF_THE_TERMINAL = re.compile(
    r"_|SHLVL|(OLD)?PWD|COLUMNS|LINES|WINDOWID|DISPLAY|STY|GPG_TTY|SECURITYSESSIONID|INVOCATION_ID|JOURNAL_STREAM"
    r"|(I?TERM|TMUX|SSH|XDG_SESSION|DBUS|SYSTEMD|GNOME_TERMINAL|KITTY|VSCODE|WT)(_\w+)?"
)
"""A job is often killed with its terminal or connection, and these differ in the next."""
_NO_INPUT = re.compile(r"\..*|__pycache__|node_modules|.*\.(log|out)")


@dataclass(frozen=True)
class Resumption:
    store: Store
    processes: Processes
    environment: Mapping[str, str]
    folder: Path
    versioned: Collection[str]
    """The files that a result's key covers."""
    own_files: Callable[[], Collection[str]]
    """Stores, reports and case files in the folder."""

    @contextmanager
    def of(self, job: Job, slot: Literal["last_eval", "last_improve"], *, asked: bool) -> Iterator[Job]:
        checkout = Git(self.folder).checkout(self.versioned)
        variables = digest(sorted(it for it in self.environment.items() if not _OF_THE_TERMINAL.fullmatch(it[0])))
        with self.store.read() as uow:
            last: LastJob | None = getattr(uow.state.get(), slot)
        if job.record_id:  # A stored job is resumed by its own id.
            job = replace(job, resumes=digest(job.record_id, checkout))
        elif last and (asked or (last.owner and self.processes.has_ended(last.owner))):
            if changed := self._change_since(last, checkout, variables, asked=asked):
                job.announce(f"{changed} changed since the last job, so any code of yours runs again on every case.")
            else:
                job.announce("Resuming the last job.")
                job = replace(job, resumes=last.origin)
        own = LastJob(
            origin=job.origin, checkout=checkout, variables=variables, began=time.time(), owner=self.processes.name()
        )
        with self.store.write() as uow:
            uow.state.update(**{slot: own})
        try:
            yield job
        finally:
            with suppress(StoreError), self.store.write() as uow:
                if getattr(uow.state.get(), slot) == own:
                    uow.state.update(**{slot: own.model_copy(update={"owner": None})})

    def _change_since(self, last: LastJob, checkout: str, variables: str, *, asked: bool) -> str | None:
        if last.checkout != checkout:
            return "Files in git have"
        if asked:
            return None
        if last.variables != variables:
            return "Environment variables have"
        return next((f"{path} has" for path in self._written_since(last.began)), None)

    def _written_since(self, moment: float) -> Iterator[str]:
        """git does not see a new file, or a folder that is no repository. An empty file may be this job's stdout."""
        known = {*self.versioned, *self.own_files()}
        for place, folders, files in os.walk(self.folder):
            folders[:] = filterfalse(_NO_INPUT.fullmatch, folders)
            for file in (Path(place, name) for name in filterfalse(_NO_INPUT.fullmatch, files)):
                with suppress(OSError):
                    status, path = file.stat(), file.relative_to(self.folder).as_posix()
                    if status.st_mtime > moment and status.st_size and path not in known:
                        yield path
