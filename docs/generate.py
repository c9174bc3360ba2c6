"""Writes commands.md and settings.md from the code. `make docs` runs it, and a test fails when they are behind."""

import ast
import inspect
import json
from itertools import pairwise
from pathlib import Path
from typing import get_args, get_origin

import typer

from agent_self_improvement.cli import app
from agent_self_improvement.contracts.records import Record
from agent_self_improvement.contracts.settings import Settings

NOTICE = "<!-- Written by `make docs`. -->"
COMMANDS = """Every command also takes `-C DIR` and `--json`. [The reference](reference.md) has the JSON
that each prints, and the exit statuses."""
SETTINGS = """`asi.toml` belongs to the operator. No proposal can change it, and it holds no secrets. Commit it
with `backstory.md`; `.asi/`, the store, ignores itself. In a clone with no store, the first command starts one from
`backstory.md`."""
EVERYWHERE = ("-C", "--json")
NAMED_BY = {"models": '"PROVIDER:NAME"'}


def commands_page():
    return page("Commands", COMMANDS, *command_blocks("asi", typer.main.get_command(app)))


def command_blocks(path, command):
    if hasattr(command, "commands"):
        for name, each in sorted(command.commands.items()):
            yield from command_blocks(f"{path} {name}", each)
        return
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    options = [each for each in command.params if each not in arguments and each.opts[0] not in EVERYWHERE]
    yield f"## `{' '.join([path, *map(placeholder, arguments)])}`"
    yield " ".join(command.help.split())
    rows = [(f"`{placeholder(each)}`", "", each.help) for each in arguments if each.help]
    rows += [(f"`{spelling(each)}`", shown(each.default or None), each.help or "") for each in options]
    if rows:
        yield table(("Option", "Default", "Meaning"), rows)


def placeholder(argument):
    name = (argument.metavar or argument.name.upper()).strip("[]")
    return name if argument.required else f"[{name}]"


def spelling(option):
    value = "" if option.is_flag else option.metavar or "VALUE"
    return f"{', '.join([*option.opts, *option.secondary_opts])} {value}".strip()


def settings_page():
    blocks = [SETTINGS, settings_table(Settings)]
    for name, field in Settings.model_fields.items():
        if section := section_of(field):
            key = f".{NAMED_BY.get(name, 'NAME')}" if get_origin(field.annotation) is dict else ""
            blocks += [f"## `[{name}{key}]`", *filter(None, [section.__doc__]), settings_table(section)]
    return page("Settings", *blocks)


def section_of(field):
    kinds = (field.annotation, *get_args(field.annotation))
    return next((kind for kind in kinds if inspect.isclass(kind) and issubclass(kind, Record)), None)


def settings_table(section):
    (definition,) = ast.parse(inspect.getsource(section)).body
    meanings = {
        field.target.id: " ".join(after.value.value.split())
        for field, after in pairwise(definition.body)
        if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr)
    }
    fields = {name: field for name, field in section.model_fields.items() if not section_of(field)}
    rows = [
        (f"`{name}`", "required" if it.is_required() else shown(it.default), meanings[name])
        for name, it in fields.items()
    ]
    return table(("Key", "Default", "Meaning"), rows)


def shown(value):
    return "" if value is None else f"`{json.dumps(value, default=str)}`"


def table(header, rows):
    lines = [header, ["---"] * len(header), *([cell.replace("|", "\\|") for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def page(title, *blocks):
    return "\n\n".join([f"# {title}", NOTICE, *blocks]) + "\n"


PAGES = {"commands.md": commands_page, "settings.md": settings_page}

if __name__ == "__main__":
    for name, write in PAGES.items():
        Path(__file__).with_name(name).write_text(write())
