"""Each name in released.toml still exists, and the released example plugin still works."""

import inspect
import re
import shutil
import sys
import tomllib
from importlib.metadata import entry_points
from operator import attrgetter
from pathlib import Path
from types import SimpleNamespace
from typing import get_args

import pytest
import typer

import agent_self_improvement
from agent_self_improvement import Agent, RunContext, letta
from agent_self_improvement.cli.app import app
from agent_self_improvement.contracts.settings import Settings
from agent_self_improvement.server.app import create_api
from tests.helpers import desk
from tests.helpers.forked import python

HERE = Path(__file__).parent
RELEASED = tomllib.loads((HERE / "released.toml").read_text())


def missing(section, find):
    """What the section lists under each key and `find(key)` lacks."""
    gone = {key: set(words.split()) - set(find(key)) for key, words in RELEASED[section].items()}
    return {key: names for key, names in gone.items() if names}


@pytest.mark.parametrize("module", RELEASED["imports"])
def test_imports(module):
    exec(f"from {module} import {', '.join(RELEASED['imports'][module].split())}", {})


def supports(owner, usage):
    awaited, name, arguments = re.fullmatch(r"(await )?(\w+)(?:\((.*)\))?", usage).groups()
    if not hasattr(owner, name):
        return name in getattr(owner, "__annotations__", ())
    if arguments is None:
        return True
    member, given = getattr(owner, name), re.findall(r"\w+=?", arguments)
    if inspect.isclass(owner) and inspect.isfunction(member):
        given.insert(0, "self")
    keywords = {each[:-1]: None for each in given if each.endswith("=")}
    try:
        inspect.signature(member).bind(*(each for each in given if not each.endswith("=")), **keywords)
    except TypeError:
        return False
    return inspect.iscoroutinefunction(member) == bool(awaited)


def test_python_members(make_agent):
    agent = make_agent(script=desk.answer, cases=desk.cases(10))
    objects = SimpleNamespace(package=agent_self_improvement, letta=letta, Agent=Agent, RunContext=RunContext)
    objects.agent, objects.run, objects.outcome = agent, agent.run("Hello"), agent.improve(dry_run=True)
    usages = [(owner, usage) for owner, usages in RELEASED["python"].items() for usage in usages]
    assert [(owner, usage) for owner, usage in usages if not supports(attrgetter(owner)(objects), usage)] == []
    assert not any(supports(agent, usage) for usage in ("walk", "run()", "run(text, mood=)", "await run(text)"))


def test_commands_and_flags():
    root = typer.main.get_command(app)

    def flags(path):
        command = root
        for name in path.split():
            command = command.commands[name]
        found = {flag for each in command.params for flag in (*each.opts, *each.secondary_opts)}
        assert {"-C", "--json"} <= found, path
        return found

    assert missing("commands", flags) == {}


def test_settings():
    def keys(section):
        kind = Settings.model_fields[section].annotation if section else Settings
        return next(each for each in (kind, *get_args(kind)) if hasattr(each, "model_fields")).model_fields

    assert missing("settings", keys) == {}


@pytest.mark.slow
def test_routes():
    paths = {re.sub(r"{\w+}", "{}", path): methods for path, methods in create_api().openapi()["paths"].items()}
    assert missing("routes", lambda method: [path for path in paths if method.lower() in paths[path]]) == {}


def test_built_in_plugins():
    assert missing("plugins", lambda group: entry_points(group=f"agent_self_improvement.{group}").names) == {}


def chatty(request):
    team = f"{desk.topic_of(request.messages[-1].text)}_team"
    return team if "at most" in request.messages[0].text else f"I would send this one to {team}"


@pytest.mark.slow
def test_the_released_plugin_passes_its_suites_and_improves_an_agent(tmp_path, make_agent, monkeypatch):
    """plugin/ is examples/plugin as it was released. It stands for other people's plugins, so it is never edited."""
    site = shutil.copytree(HERE / "plugin", tmp_path / "site")
    groups = tomllib.loads((site / "pyproject.toml").read_text())["project"]["entry-points"]
    lines = [f"[{group}]\n{name} = {target}\n" for group, names in groups.items() for name, target in names.items()]
    (metadata := site / "asi_brevity-1.0.dist-info").mkdir()
    (metadata / "METADATA").write_text("Name: asi-brevity\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text("".join(lines))

    monkeypatch.setenv("PYTHONPATH", str(site))
    assert " passed" in python("-m", "pytest", "-q", "contract_tests.py", cwd=site)

    monkeypatch.syspath_prepend(site)
    monkeypatch.delitem(sys.modules, "asi_brevity", raising=False)
    agent = make_agent(script=chatty, cases=desk.cases(80), scorer="brief", proposers=["brevity"], profile="terse")
    outcome = agent.improve()
    assert Path(sys.modules.pop("asi_brevity").__file__).parent == site
    assert (outcome.verdict, desk.gate(outcome, "short prompt").outcome) == ("approved", "pass")
