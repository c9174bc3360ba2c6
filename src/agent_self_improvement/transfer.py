"""Exports and imports a version, a skill file or the whole store."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from agent_self_improvement._util.files import read_text, write_text
from agent_self_improvement.agent_folder.database_urls import SQLITE
from agent_self_improvement.agent_folder.folder import BACKSTORY_FILE, RUBRIC_FILE, SETTINGS_FILE, AgentFolder
from agent_self_improvement.agent_folder.settings_file import parse_settings, settings_text
from agent_self_improvement.composition_root.foundation import Foundation
from agent_self_improvement.contracts.components.persistence import Store, StoredRow
from agent_self_improvement.contracts.errors import Conflict, InputError
from agent_self_improvement.contracts.stored.memory import SHARED
from agent_self_improvement.ops.exports import archive, skill
from agent_self_improvement.ops.exports.version_folder import VersionFolders
from agent_self_improvement.proposals.outcome import Outcome
from agent_self_improvement.reports.redaction import KeyRemover

UNEXPORTED_SETTINGS = {"database", "webhook", "schedules", "cycles", "retention_days"}
OTHER_SETTINGS = "asi.imported.toml"
TEXT_FILES = BACKSTORY_FILE, RUBRIC_FILE


@dataclass(frozen=True)
class Exports:
    _base: Foundation
    _folders: VersionFolders

    def version(self, folder: str | Path, number: int | None = None, *, with_users: bool = False) -> list[str]:
        """Writes a version as a folder that `Agent.load` can run.

        Args:
            folder: The folder to write.
            number: A version's number. The default is the active one.
            with_users: Include end users' memory.

        Returns:
            The names of the files written.
        """
        base = self._base
        settings = settings_text(base.settings, without=UNEXPORTED_SETTINGS)
        blueprint = base.blueprints.numbered(number)
        files = self._folders.export(Path(folder), blueprint, settings, with_users=with_users)
        base.outputs.add("version", Path(folder))
        return files

    def skill(self, file: str | Path, number: int | None = None, *, with_users: bool = False) -> None:
        """Writes a version's rules and the shared memory as Markdown for a coding assistant.

        Args:
            file: A `SKILL.md` to write, or any other Markdown file to add a section to.
            number: A version's number. The default is the active one.
            with_users: Include shared facts that came from end users.
        """
        base = self._base
        with base.store.read() as uow:
            facts = [
                it for it in uow.memory.in_scope(SHARED) if not it.has_expired and (with_users or not it.heard_from)
            ]
        skill.export(Path(file), base.folder.path.name, base.blueprints.numbered(number), facts)
        base.outputs.add("skill", Path(file))

    def store(self, file: str | Path) -> int:
        """Writes the whole store to one file. It includes users' text, but no API keys.

        Args:
            file: The file to write.

        Returns:
            The number of rows.
        """
        base, home = self._base, self._base.folder.path
        files = {name: read_text(home / name) for name in TEXT_FILES if (home / name).exists()}
        files[SETTINGS_FILE] = settings_text(base.settings, without={"database"})
        for name, text in files.items():
            if kinds := base.validator.secrets_in(text):
                raise InputError(
                    f"{name} holds a secret ({', '.join(kinds)}). Move it to the environment first.", code="secret"
                )
        if Path(file).exists() and not archive.is_one(Path(file)):
            raise Conflict(f"{file} is there already, and is not an exported store. Give a new name.")
        base.outputs.add("store", Path(file))
        return archive.write(Path(file), map(KeyRemover(base.validator).from_row, base.store.dump()), files)

    def propose(self, folder: str | Path, reason: str = "") -> Outcome:
        """Turns the edits in an exported folder into a proposal. No code in the folder is run.

        Args:
            folder: A folder that `version` wrote.
            reason: Your reason, which is kept in the history.
        """
        return self._folders.propose(Path(folder), reason)


def restore(file: Path, folder: Path) -> dict[str, int]:
    """Restores into an empty store. An existing asi.toml is kept, and the imported one is saved beside it."""
    home = AgentFolder(folder.resolve())
    with archive.read(file) as (files, rows):
        texts = {name: str(files[name]) for name in (*TEXT_FILES, SETTINGS_FILE) if name in files}
        if home.settings_file.exists():
            settings = home.read_settings()
            if settings_text(settings, without={"database"}) != texts.get(SETTINGS_FILE):
                texts[OTHER_SETTINGS] = texts.get(SETTINGS_FILE, "")
        else:
            settings = parse_settings(texts.get(SETTINGS_FILE, ""), SETTINGS_FILE).model_copy(update={"database": None})
            texts[SETTINGS_FILE] = settings_text(settings)
        base = Foundation(home, settings, {})
        is_unedited = base.is_initialised() and not base.backstory.has_unproposed_edits
        counts = base.store.restore(rows)
    for name, text in texts.items():
        path = home.path / name
        if not path.is_symlink() and (not path.exists() or (path == home.backstory_file and is_unedited)):
            write_text(path, text, private=name in TEXT_FILES)
    return counts


def copy_store(folder: Path, url: str | None) -> dict[str, int]:
    """Copies the store to `url` and makes that the setting. With none, from `.asi/` to the database that is set."""
    home = AgentFolder.find(folder)
    settings = home.read_settings()
    here = home.database_url(settings) if url else home.own_database_url(create=False)
    there = home.resolved(url) if url else home.database_url(settings)
    if here == there or not (url or home.has_own_store):
        raise InputError("There is nothing to copy to or from. Give the new database's URL: asi store copy URL")
    factory = Foundation(home, settings, {}).family.persistence_factory
    with closing(factory.create_store(here)) as source, closing(factory.create_store(there)) as target:
        counts = target.restore(_while_unchanged(source))
    if here.startswith(SQLITE):
        Foundation(home, settings, {}).outputs.add("database", Path(unquote(here.removeprefix(SQLITE))))
    if url:
        home.set_database(url)
    return counts


def _while_unchanged(store: Store) -> Iterator[StoredRow]:
    def last_change() -> int:
        with store.read() as uow:
            uow.state.get()
            return uow.queries.last_change()

    before = last_change()
    yield from store.dump()
    if last_change() != before:
        raise Conflict(
            "The store was written to during the copy, so that was undone. Stop every server and worker first."
        )
