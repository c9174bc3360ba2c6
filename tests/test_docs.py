"""The docs stay in step with the product."""

import re
import runpy
import tomllib
from pathlib import Path

import pytest
import typer

from agent_self_improvement.cli.app import app
from agent_self_improvement.composition_root.plugins import EntryPointRegistry
from agent_self_improvement.contracts import settings
from agent_self_improvement.experiments import statistics
from tests.helpers import desk, flows

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "examples/README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def page(name):
    return (ROOT / "docs" / name).read_text()


def blocks(name, language):
    return re.findall(rf"```{language}\n(.*?)```", page(name), re.DOTALL)


def test_the_generated_references_are_current():
    for name, write in runpy.run_path(ROOT / "docs/generate.py")["PAGES"].items():
        assert page(name) == write(), "Run `make docs`."


def test_every_command_is_documented():
    assert [name for name in typer.main.get_command(app).commands if f"`{name}" not in page("reference.md")] == []


@pytest.mark.parametrize("source", PAGES, ids=lambda path: str(path.relative_to(ROOT)))
def test_every_link_leads_somewhere(source):
    targets = re.findall(r"\]\((?!https:)([^)#]+)", source.read_text())
    assert [target for target in targets if not (source.parent / target).exists()] == []


def test_the_ledgers_table_is_right():
    rows = re.findall(r"^\| (\d+) \| ([\d,]+) \| (\d+) \|$", page("evidence.md"), re.MULTILINE)
    assert len(rows) == 4
    for attempt, wealth, fixes in rows:
        goal = statistics.threshold(int(attempt))
        assert (f"{goal:,.0f}", statistics.fixes_needed(goal)) == (wealth, int(fixes))


def test_the_scripted_model_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(blocks("reference.md", "python")[-1], names := {})
    assert len(names["model"].requests) == 1


def test_the_workflow_example_runs(make_agent):
    agent = make_agent(script=["other", "Hello", "refund", "It is on its way"])
    desk.adopt(agent, workflow=blocks("workflows.md", "yaml")[0])
    assert [agent.run(text).status for text in ("Hi", "Money back")] == ["completed", "waiting"]
    assert flows.answer(agent, "yes").output == "It is on its way"


def test_every_type_of_step_is_documented_with_its_keys():
    plugins = EntryPointRegistry()
    for name in plugins.names("nodes"):
        keys = re.search(rf"^\| `{name}` \|(.*?)\|", page("workflows.md"), re.MULTILINE)[1]
        assert set(re.findall(r"`(\w+)`", keys)) - {"steps"} == set(plugins.load("nodes", name).model_fields)


@pytest.mark.parametrize("name", ["tools.md", "runs.md", "guidance.md", "models.md"])
def test_the_settings_examples_are_valid(name):
    for block in blocks(name, "toml"):
        assert settings.Settings(model="test:agent", **tomllib.loads(block)).model_fields_set != {"model"}
