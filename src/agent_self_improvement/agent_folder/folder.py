"""An agent's folder: `asi.toml`, `backstory.md`, `.env` and the store in `.asi/`."""

import os
from dataclasses import dataclass
from functools import cached_property
from io import StringIO
from pathlib import Path
from urllib.parse import unquote

from dotenv import dotenv_values, set_key

from agent_self_improvement._util.files import make_folder, read_text, restrict, write_text
from agent_self_improvement.agent_folder import database_urls
from agent_self_improvement.agent_folder.database_urls import PASSWORD_VARIABLE, SQLITE, STORE, URL_VARIABLE, sqlite_url
from agent_self_improvement.agent_folder.settings_file import parse_settings, settings_text
from agent_self_improvement.contracts.components.persistence import IN_MEMORY
from agent_self_improvement.contracts.errors import InputError, NoAgent
from agent_self_improvement.contracts.settings import Settings
from agent_self_improvement.ops.exports.version_files import MANIFEST

SETTINGS_FILE, BACKSTORY_FILE, RUBRIC_FILE = "asi.toml", "backstory.md", "rubric.md"


@dataclass(frozen=True)
class AgentFolder:
    path: Path
    scratch_store: str | None = None
    """The URL of a store that stands in for the agent's own. Nothing is then written to the folder."""

    @classmethod
    def find(cls, start: str | Path) -> "AgentFolder":
        """Looks upwards, as git does."""
        here = Path(start).expanduser().resolve()
        if not here.is_dir():
            raise InputError(f"There is no folder {start}. Check the path, or make an agent with `asi init`.")
        for folder in (here, *here.parents):
            if (folder / SETTINGS_FILE).is_file():
                return cls(folder)
        raise NoAgent(f"There is no {SETTINGS_FILE} in {here} or above it. Run `asi init`, or give -C DIR.")

    @property
    def settings_file(self) -> Path:
        return self.path / SETTINGS_FILE

    @property
    def backstory_file(self) -> Path:
        return self.path / BACKSTORY_FILE

    @property
    def rubric_file(self) -> Path:
        return self.path / RUBRIC_FILE

    @property
    def is_export(self) -> bool:
        return (self.path / MANIFEST).is_file() and self.settings_file.is_file() and not (self.path / ".asi").exists()

    @property
    def keeps_history(self) -> bool:
        return not (self.is_export or self.scratch_store)

    @property
    def has_been_opened(self) -> bool:
        """False in a fresh clone."""
        return (self.path / ".asi").is_dir() or URL_VARIABLE in self.environment

    @cached_property
    def code(self) -> Path:
        """Where the user's modules and `.env` are. An export that is kept inside its agent's folder shares those."""
        above = (folder for folder in self.path.parents if self.is_export and (folder / SETTINGS_FILE).is_file())
        return next(above, self.path)

    def read_settings(self) -> Settings:
        return parse_settings(read_text(self.settings_file), str(self.settings_file))

    def write_settings(self, settings: Settings) -> None:
        public = settings.database and self._move_password_to_env(settings.database)
        write_text(self.settings_file, settings_text(settings.model_copy(update={"database": public})), private=False)

    def set_database(self, url: str) -> None:
        """The rest of asi.toml stays as it is, comments and all."""
        import tomlkit

        document = tomlkit.parse(read_text(self.settings_file))
        document["database"] = self._move_password_to_env(url)
        write_text(self.settings_file, tomlkit.dumps(document), private=False)

    def database_url(self, settings: Settings) -> str:
        if not self.keeps_history:
            return self.scratch_store or IN_MEMORY
        given = self.environment.get(URL_VARIABLE) or settings.database
        return self.resolved(given) if given else self.own_database_url()

    def resolved(self, url: str) -> str:
        if url.startswith(SQLITE):
            return SQLITE + (self.path / url.removeprefix(SQLITE)).as_posix()
        return database_urls.for_the_driver(url, self.environment.get(PASSWORD_VARIABLE))

    def store_files(self, url: str) -> set[str]:
        """Those that lie among the user's code, by their paths from there. A check's cache has several stores."""
        if not url.startswith(SQLITE):
            return set()
        store = Path(unquote(url.removeprefix(SQLITE)))
        stores = store.parent.glob("*.db") if self.scratch_store else [store]
        inside = (it.relative_to(self.code).as_posix() for it in stores if it.is_relative_to(self.code))
        return {path + ending for path in inside for ending in ("", "-wal", "-shm")}

    def queue_url(self, settings: Settings) -> str:
        """On SQLite the queue has a file of its own, beside the store. On PostgreSQL it has a schema."""
        store = self.database_url(settings)
        return f"{store.removesuffix('.db')}-queue.db" if store.startswith(SQLITE) else store

    @property
    def has_own_store(self) -> bool:
        return (self.path / ".asi" / STORE).is_file()

    def own_database_url(self, *, create: bool = True) -> str:
        if create:
            self.make_private_folder()
        return sqlite_url(self.path / ".asi" / STORE)

    @property
    def outputs_file(self) -> Path | None:
        return self.path / ".asi" / "outputs" if self.keeps_history else None

    def make_private_folder(self) -> None:
        if not (home := self.path / ".asi").is_dir():
            make_folder(home, private=True)
            write_text(home / ".gitignore", "*\n")
        restrict(home)

    def _move_password_to_env(self, url: str) -> str:
        """asi.toml is for committing, so a password goes to `.env`, which git is told to ignore."""
        public, password = database_urls.without_password(url)
        if password:
            (file := self.path / ".env").touch(mode=0o600)
            restrict(file)
            set_key(file, PASSWORD_VARIABLE, password)
            ignored = read_text(rules) if (rules := self.path / ".gitignore").exists() else ""
            if not {".env", "/.env"} & {*ignored.splitlines()}:
                write_text(rules, f"{ignored.rstrip()}\n.env\n".lstrip(), private=False)
        return public

    @cached_property
    def dotenv(self) -> dict[str, str]:
        file = self.code / ".env"
        text = read_text(file) if file.is_file() else ""
        literal = dotenv_values(stream=StringIO(text), interpolate=False)  # A password may well hold a ${.
        stored = dotenv_values(stream=StringIO(text)) | {PASSWORD_VARIABLE: literal.get(PASSWORD_VARIABLE)}
        return {name: value for name, value in stored.items() if value}

    @cached_property
    def environment(self) -> dict[str, str]:
        """The process's own variables win over those in `.env`."""
        return self.dotenv | {name: value for name, value in os.environ.items() if value}
