"""Reads cases for this agent, whether to store them or only to score them."""

from dataclasses import dataclass
from pathlib import Path

from agent_self_improvement.cases.own_files import with_files
from agent_self_improvement.contracts.cases import CaseContent
from agent_self_improvement.contracts.components.persistence import Store
from agent_self_improvement.contracts.evaluation import CaseFile, CaseReader, CaseSource, ReadOptions
from agent_self_improvement.contracts.overrides import NO_OVERRIDES
from agent_self_improvement.contracts.settings import Settings
from agent_self_improvement.versions.blueprints import Blueprints


@dataclass(frozen=True)
class CaseSources:
    reader: CaseReader
    store: Store
    blueprints: Blueprints
    folder: Path
    settings: Settings

    def read(self, source: CaseSource, options: ReadOptions) -> CaseFile:
        read = self.reader.read(source, options)
        if self.settings.runs_commands:  # Only then does the column `files` mean more than any other variable.
            beside = Path(source).parent if isinstance(source, str | Path) else None
            read = read.model_copy(update={"cases": tuple(with_files(case, beside) for case in read.cases)})
        if not any(case.brief and case.brief.system for case in read.cases):
            return read
        with self.store.read() as uow:
            # The first version's, so that a file is the same cases whenever it is imported.
            start = self.blueprints.numbered_in(uow, uow.versions.all()[0].number).own_text
        return read.model_copy(update={"cases": tuple(_without(start, case) for case in read.cases)})

    def files(self) -> tuple[str, ...]:
        """Those in the folder, by their paths from there. A command that searched its copy would find the answers."""
        with self.store.read() as uow:
            return uow.state.get().case_files

    def remember(self, source: CaseSource) -> None:
        if isinstance(source, str | Path) and (file := Path(source).expanduser().resolve()).is_relative_to(self.folder):
            with self.store.write() as uow:
                known = {*uow.state.get().case_files, file.relative_to(self.folder).as_posix()}
                uow.state.update(case_files=tuple(sorted(known)))


def _without(backstory: str, case: CaseContent) -> CaseContent:
    """A chat log repeats the agent's own prompt in every row. That is for the version to supply."""
    if not case.brief or case.brief.system.split() != backstory.split():
        return case
    brief = case.brief.model_copy(update={"system": ""})
    return case.model_copy(update={"brief": None if brief == NO_OVERRIDES else brief})
