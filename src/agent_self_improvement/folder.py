"""An agent's folder: `asi.toml`, `backstory.md`, `.env` and the store in `.asi/`."""

import os
import re
import tomllib
from dataclasses import dataclass
from functools import cached_property
from io import StringIO
from pathlib import Path
from typing import Any

from dotenv import dotenv_values
from pydantic import ValidationError

from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.contracts.records import explain
from agent_self_improvement.contracts.settings import Settings
from agent_self_improvement.support.files import read_text, write_text

SETTINGS_FILE = "asi.toml"
SQLITE = "sqlite:///"

_SECRET_NAME = re.compile(r".*(_KEY|_TOKEN|_SECRET|_PASSWORD)")
_COMMENTS = {
    "scorer": "exact, contains, regex, number, json, f1, calls, similar, judge, pytest or module:function",
    "tools": "built-in names, module:function or mcp:SERVER.TOOL",
}
_HEADER = """\
# The operator's settings. Nothing that the agent proposes can change them.
# Keys go in the environment or in .env, never here.

"""
_SUGGESTIONS = """
[limits]
# max_calls = 2000        # for one improve or propose
# max_usd = 1.00
# concurrency = 8

[gates]
# always_review = true    # even a proven change waits for `asi approve`
# max_cost_ratio = 2.0    # refuse a change that more than doubles an answer's cost
# forbidden = ["a phrase that no prompt may hold"]

[permissions]
# approve = ["refund"]    # each call to these waits for `asi answer`
# on_request = []         # what the agent may ask for; every built-in tool unless set

[http]
# allow = ["api.example.com"]    # the hosts that http_request may reach
"""


@dataclass(frozen=True)
class AgentFolder:
    path: Path

    @classmethod
    def find(cls, start: str | Path) -> "AgentFolder":
        """Looks upwards, as git does."""
        here = Path(start).expanduser().resolve()
        if not here.is_dir():
            raise InputError(f"There is no folder {start}. Check the path, or make an agent with `asi init`.")
        for folder in (here, *here.parents):
            if (folder / SETTINGS_FILE).is_file():
                return cls(folder)
        raise InputError(f"There is no {SETTINGS_FILE} in {here} or above it. Run `asi init`, or give -C DIR.")

    @property
    def settings_file(self) -> Path:
        return self.path / SETTINGS_FILE

    @property
    def backstory_file(self) -> Path:
        return self.path / "backstory.md"

    @property
    def rubric_file(self) -> Path:
        return self.path / "rubric.md"

    def read_settings(self) -> Settings:
        try:
            return checked(tomllib.loads(read_text(self.settings_file)))
        except tomllib.TOMLDecodeError as error:
            raise InputError(f"{self.settings_file} is not valid TOML: {error}. Correct that line.") from None
        except InputError as error:
            raise InputError(f"{self.settings_file}: {error}") from None

    def write_settings(self, settings: Settings) -> None:
        import tomlkit

        values = {"model": settings.model, "scorer": settings.scorer} | settings.model_dump(
            mode="json", exclude_defaults=True
        )
        for key in _COMMENTS.keys() & values.keys():
            values[key] = tomlkit.item(values[key]).comment(_COMMENTS[key])
        suggestions = "" if {"limits", "gates", "permissions", "http"} & values.keys() else _SUGGESTIONS
        write_text(self.settings_file, _HEADER + tomlkit.dumps(values) + suggestions)

    def database_url(self, settings: Settings) -> str:
        if settings.database is None:
            return self.own_database_url("store.db")
        if settings.database.startswith(SQLITE):
            return SQLITE + (self.path / settings.database.removeprefix(SQLITE)).as_posix()
        return settings.database

    def own_database_url(self, name: str) -> str:
        home = self.path / ".asi"
        if not home.is_dir():
            self.make(home.name)
            write_text(home / ".gitignore", "*\n")
        return SQLITE + (home / name).as_posix().replace("%", "%25").replace("?", "%3F")

    @cached_property
    def environment(self) -> dict[str, str]:
        """The process's own variables win over those in `.env`."""
        file = self.path / ".env"
        stored = dotenv_values(stream=StringIO(read_text(file))) if file.is_file() else {}
        return {name: value for name, value in (*stored.items(), *os.environ.items()) if value}

    def secrets(self, settings: Settings) -> list[str]:
        """The values to keep out of the store. A placeholder such as "ollama" is a word, not a secret."""
        named = {options.key_variable for options in settings.models.values()}
        named |= {server.token_variable for server in settings.mcp.values()}
        named.add(settings.webhook.secret_variable if settings.webhook else None)
        values = {
            value.strip() for name, value in self.environment.items() if name in named or _SECRET_NAME.fullmatch(name)
        }
        keys = (value for value in values if len(value) >= 20 or (len(value) >= 10 and re.search(r"\d|^sk-", value)))
        return sorted(
            (key for key in keys if re.fullmatch(r"[\w.+/=-]+", key) and not key.isdigit()), key=len, reverse=True
        )

    def make(self, inner: str = "") -> None:
        folder = self.path / inner
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"Cannot make the folder {folder}: {error.strerror}. Choose another place.") from None


def checked(values: dict[str, Any]) -> Settings:
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        raise InputError(f"{explain(error)}. Correct it, or move it under its [section].") from None
