"""Reads and writes the text of `asi.toml`."""

import tomllib
from collections.abc import Collection
from typing import Any

from pydantic import ValidationError

from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.contracts.records import explain
from agent_self_improvement.contracts.settings import Settings

_COMMENTS = {
    "scorer": "exact, contains, regex, number, json, f1, calls, state, similar, judge, pytest, "
    "command:CMD or module:function",
    "entry": "your own agent function, which answers in the model's place",
    "command": "the agent: it runs with your permissions, in a copy of this folder",
    "files": "the prompts, which are improved in place",
    "tools": "built-in names, module:function or mcp:SERVER.TOOL",
}
_HEADER = """\
# The operator's settings. Nothing that the agent proposes can change them.
# Keys go in the environment or in .env, never here.

"""
_WRITER_SUGGESTION = '# proposer_model = "PROVIDER:NAME"    # a stronger model to write the edits; it gets few calls\n'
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


def parse_settings(text: str, name: str) -> Settings:
    try:
        return checked(tomllib.loads(text))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{name} is not valid TOML: {error}. Correct that line.") from None
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def settings_text(settings: Settings, without: Collection[str] = ()) -> str:
    import tomlkit

    chosen = settings.model_dump(mode="json", exclude_defaults=True, exclude={*without})
    values = {"model": settings.model, "scorer": settings.scorer} | chosen
    for key in _COMMENTS.keys() & values.keys():
        values[key] = tomlkit.item(values[key]).comment(_COMMENTS[key])
    suggestions = "" if without or {"limits", "gates", "permissions", "http"} & values.keys() else _SUGGESTIONS
    writer = "" if without or settings.proposer_model else _WRITER_SUGGESTION
    # Above the first table, where the line still means the same once its # is gone.
    tables = {key: values.pop(key) for key in [*values] if isinstance(values[key], dict)}
    return _HEADER + tomlkit.dumps(values) + writer + ("\n" + tomlkit.dumps(tables) if tables else "") + suggestions


def checked(values: dict[str, Any]) -> Settings:
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        raise InputError(f"{explain(error)}. Correct it, or move it under its [section].") from None
