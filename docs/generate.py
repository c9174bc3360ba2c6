"""Writes four pages of docs/reference from the code. `make docs` runs it, and a test fails when they are out of date.

The pages are plain Markdown, so that they read as well in the repository as on the site.
"""

import ast
import inspect
import json
import re
import tempfile
import textwrap
from itertools import pairwise
from pathlib import Path
from typing import Union, get_args, get_origin

import docstring_parser
import typer

import agent_self_improvement as package
from agent_self_improvement import Agent, contracts, testing
from agent_self_improvement.cli.app import HELP_SECTIONS, app
from agent_self_improvement.contracts.records import Record
from agent_self_improvement.contracts.settings import Settings
from agent_self_improvement.contracts.trajectory import Trajectory
from agent_self_improvement.letta import ask_letta
from agent_self_improvement.proposals.outcome import Outcome
from agent_self_improvement.server.app import create_api

NOTICE = "<!-- Written by `make docs`. Edit the docstrings in the code, not this file. -->"
COMMANDS = "Every command also takes `-C DIR` and `--json`. See [JSON output and exit statuses](json.md)."
SETTINGS = """These are the keys of `asi.toml`. No proposal can change that file. Keep secrets out of it, and put
them in the environment or in `.env`. A blank default means that the key is not set."""
PYTHON = """Import these names from `agent_self_improvement`, unless a section says otherwise. Anything that is not
listed here or in the [plugin API](../extend/plugins.md) is internal.

Sync methods also work inside a running event loop, as in a notebook. To call an `async` method from sync code, use
`asyncio.run(...)`."""
HTTP = """`asi serve` answers these routes. [API conventions](api.md) covers tokens, paging, retries and errors.
A field in bold is required."""
EVERYWHERE = ("-C", "--json")
NAMED_BY = {"models": '"PROVIDER:NAME"'}
AGENT_METHODS = "create open load run arun feedback eval improve propose rollback"
AGENT_ATTRIBUTES = {
    "cases": "add list edit remove export",
    "scenarios": "draft",
    "rubric": "text is_draft draft confirm check_judge",
    "proposals": "list get approve reject",
    "reports": "get write write_transcripts",
    "versions": "get list",
    "runs": "list get trajectory enqueue import_file pause resume cancel settle",
    "insights": "find list get dismiss restore",
    "to_label": "list",
    "picks": "next pick weigh",
    "trends": "by_version by_day",
    "trials": "start stop latest latest_watch",
    "cycles": "list run_if_due",
    "memory": "add search list held approve forget revert",
    "files": "add list remove",
    "reflection": "run",
    "episodes": "search",
    "questions": "list answer",
    "confidence": "calibration",
    "workflows": "list text",
    "plans": "epics tasks add_epic add_task update",
    "worker": "work",
    "tokens": "create list revoke",
    "breakers": "list reset",
    "audit": "list",
    "upkeep": "tidy",
    "erasure": "erase erase_session",
    "exports": "version skill store propose",
}
RESULTS = {
    contracts.Run: "id status input output error cut_short user session variables version usage calls trajectory "
    "confidence took_shortcut dropped_settings",
    Trajectory: "steps model_calls tool_uses",
    Outcome: "verdict summary reasons proposal_id proposal version usage candidates woken",
    contracts.Scorecard: "score cases errors slices results version usage stopped",
    package.RunContext: "call_id",
    package.AsiError: "",
}


def commands_page():
    commands = typer.main.get_command(app).commands
    blocks = [COMMANDS]
    for title, names in HELP_SECTIONS.items():
        blocks.append(f"## {title}")
        for name in names.split():
            blocks += command_blocks(f"asi {name}", commands[name])
    return page("Commands", *blocks)


def command_blocks(path, command):
    if hasattr(command, "commands"):
        for name, each in command.commands.items():
            yield from command_blocks(f"{path} {name}", each)
        return
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    options = [each for each in command.params if each not in arguments and each.opts[0] not in EVERYWHERE]
    yield f"### `{' '.join([path, *map(placeholder, arguments)])}`"
    yield one_line(command.help)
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
            blocks += [f"## `[{name}{key}]`", one_line(section.__doc__), settings_table(section)]
    return page("Settings", *blocks)


def section_of(field):
    kinds = (field.annotation, *get_args(field.annotation))
    return next((kind for kind in kinds if inspect.isclass(kind) and issubclass(kind, Record)), None)


def settings_table(section):
    meanings = field_docstrings(section)
    rows = [
        (f"`{name}`", "required" if it.is_required() else shown(it.default), meanings[name])
        for name, it in section.model_fields.items()
        if not section_of(it)
    ]
    return table(("Key", "Default", "Meaning"), rows)


def field_docstrings(kind):
    (definition,) = ast.parse(inspect.getsource(kind)).body
    return {
        field.target.id: one_line(after.value.value)
        for field, after in pairwise(definition.body)
        if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr)
    }


def python_page():
    blocks = [PYTHON, "## Agent", *docstring_blocks(Agent)]
    for name in AGENT_METHODS.split():
        blocks += function_blocks(f"Agent.{name}", getattr(Agent, name))
    blocks.append("## Attributes of an agent")
    with tempfile.TemporaryDirectory() as folder:
        agent = Agent.create(folder, "test:model", clients={"test:model": testing.ScriptedModel([])}, embeddings=False)
        for attribute, names in AGENT_ATTRIBUTES.items():
            blocks += [f"### `agent.{attribute}`", members_table(getattr(agent, attribute), names.split())]
    blocks.append("## Decorators and helpers")
    for name in ("tool", "improvable", "pinned_prompt", "pinned_tools", "pinned_description", "in_experiment"):
        blocks += function_blocks(name, getattr(package, name))
    blocks += function_blocks("letta.ask_letta", ask_letta)
    blocks.append("## Results and errors")
    for kind, names in RESULTS.items():
        blocks += [f"### `{kind.__name__}`", *docstring_blocks(kind), attributes_table(kind, names.split())]
    blocks += ["## Testing", "Import these from `agent_self_improvement.testing`."]
    blocks += [*function_blocks("ScriptedModel", testing.ScriptedModel), *function_blocks("call", testing.call)]
    return page("Python API", *blocks)


def function_blocks(name, function):
    lines = textwrap.wrap(signature(name, function), 100, subsequent_indent="    ")
    return [f"### `{name}`", code("\n".join(lines)), *docstring_blocks(function)]


def signature(name, function):
    found = inspect.signature(function)
    parameters = [
        each.replace(annotation=each.empty, default=plain(each.default))
        for each in found.parameters.values()
        if each.name != "self"
    ]
    prefix = "async " if inspect.iscoroutinefunction(function) else ""
    result = "" if inspect.isclass(function) or found.return_annotation is found.empty else found.return_annotation
    return f"{prefix}{name}{inspect.Signature(parameters)}" + (f" -> {type_name(result)}" if result else "")


def plain(default):
    """Hides a default whose `repr` would differ between processes or mean nothing to a reader."""
    is_plain = default is inspect.Parameter.empty or isinstance(default, str | int | float | tuple | None)
    return default if is_plain else Unspecified()


class Unspecified:
    def __repr__(self):
        return "..."


def type_name(annotation):
    if get_origin(annotation) is Union:  # Python 3.14 writes it with bars.
        return " | ".join("None" if each is type(None) else type_name(each) for each in get_args(annotation))
    text = annotation if isinstance(annotation, str) else inspect.formatannotation(annotation)
    return re.sub(r"\b(?:[a-z_]\w*\.)+", "", text)


def docstring_blocks(thing):
    text, *examples = re.split(r"^Examples?:\n", written_docstring(thing), maxsplit=1, flags=re.MULTILINE)
    parsed = docstring_parser.parse(text, docstring_parser.DocstringStyle.GOOGLE)
    blocks = [parsed.short_description, parsed.long_description]
    if parsed.params:
        rows = [(f"`{each.arg_name}`", one_line(each.description)) for each in parsed.params]
        blocks.append(table(("Name", "Meaning"), rows))
    blocks += [f"Returns: {one_line(each.description)}" for each in parsed.many_returns]
    blocks += [f"Raises `{each.type_name}`: {one_line(each.description)}" for each in parsed.raises]
    return blocks + [code(re.sub(r"```\w*", "", textwrap.dedent(example)).strip()) for example in examples]


def written_docstring(thing):
    """A dataclass with no docstring is given its signature as one."""
    text = inspect.cleandoc(thing.__doc__ or "")
    return "" if text.startswith(f"{thing.__name__}(") else text


def members_table(owner, names):
    rows = []
    for name in names:
        member = getattr(type(owner), name, None) or getattr(owner, name)
        spelled = signature(name, member) if callable(member) else name
        rows.append((f"`{spelled}`", first_paragraph(member.__doc__)))
    return table(("Member", "Meaning"), rows)


def attributes_table(kind, names):
    types, meanings = {}, {}
    for base in reversed(kind.__mro__):
        if base.__module__.startswith(package.__name__):
            types |= inspect.get_annotations(base)
            meanings |= field_docstrings(base)
    for name in names:
        if isinstance(member := getattr(kind, name, None), property):
            types[name], meanings[name] = member.fget.__annotations__["return"], first_paragraph(member.__doc__)
    rows = [(f"`{name}`", f"`{type_name(types[name])}`", meanings.get(name, "")) for name in names]
    return table(("Attribute", "Type", "Notes"), rows) if rows else ""


def http_page():
    api = create_api().openapi()
    groups = {}
    for path, methods in api["paths"].items():
        for method, route in methods.items():
            meaning = first_paragraph(route.get("description")) or f"{route['summary'].capitalize()}."
            row = (f"`{method.upper()} {path}`", meaning, ", ".join(route_fields(route, api["components"]["schemas"])))
            groups.setdefault("/".join(path.split("/")[: 3 if path.startswith("/api") else 2]), []).append(row)
    header = ("Route", "Meaning", "Query or body fields")
    return page("HTTP routes", HTTP, *(f"## `{name}`\n\n{table(header, rows)}" for name, rows in groups.items()))


def route_fields(route, schemas):
    required = {each["name"]: each["required"] for each in route.get("parameters", ()) if each["in"] == "query"}
    body = route.get("requestBody", {}).get("content", {}).get("application/json", {})
    for reference in re.findall(r"#/components/schemas/([\w-]+)", json.dumps(body)):
        schema = schemas[reference]
        required |= {name: name in schema.get("required", ()) for name in schema.get("properties", ())}
    return [f"**`{name}`**" if is_required else f"`{name}`" for name, is_required in required.items()]


def one_line(text):
    return " ".join((text or "").split())


def first_paragraph(text):
    return one_line((text or "").partition("\n\n")[0])


def shown(value):
    return "" if value is None else f"`{json.dumps(value, default=str)}`"


def code(text):
    return f"```python\n{text}\n```"


def table(header, rows):
    lines = [header, ["---"] * len(header), *([cell.replace("|", "\\|") for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def page(title, *blocks):
    return "\n\n".join([f"# {title}", NOTICE, *filter(None, blocks)]) + "\n"


PAGES = {
    "reference/cli.md": commands_page,
    "reference/settings.md": settings_page,
    "reference/python.md": python_page,
    "reference/http.md": http_page,
}

if __name__ == "__main__":
    for name, write in PAGES.items():
        (Path(__file__).parent / name).write_text(write())
