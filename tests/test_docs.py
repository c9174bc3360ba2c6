"""The docs stay in step with the product."""

import json
import re
import runpy
import shlex
import tomllib
from pathlib import Path

import pytest
import typer

from agent_self_improvement.cli.app import app
from agent_self_improvement.contracts import errors, settings
from agent_self_improvement.experiments import statistics
from agent_self_improvement.plugins.installed import EntryPointRegistry
from agent_self_improvement.testing import call
from tests.helpers import desk, flows

ROOT = Path(__file__).parents[1]
MANUAL = sorted(ROOT.glob("docs/**/*.md"))
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", ROOT / "examples/README.md", *MANUAL]
CLI = typer.main.get_command(app)


def page(name):
    return (ROOT / "docs" / name).read_text()


def blocks(name, language):
    """Those with no title. One with a title is a file."""
    return re.findall(rf"```{language}\n(.*?)```", page(name), re.DOTALL)


def files(name):
    return dict(re.findall(r'```\w+ title="(.*?)"\n(.*?)```', page(name), re.DOTALL))


@pytest.mark.slow
def test_the_generated_references_are_current():
    for name, write in runpy.run_path(ROOT / "docs/generate.py")["PAGES"].items():
        assert page(name) == write(), "Run `make docs`."


def test_every_command_is_in_a_guide_and_has_its_json_documented():
    guides = "\n".join(path.read_text() for path in MANUAL if path.parent.name != "reference")
    first_column = "\n".join(re.findall(r"^\| `.*? \|", page("reference/json.md"), re.MULTILINE))
    names = [*CLI.commands, "cas", "evaluate"]  # The last two are controls.
    assert [name for name in names if not re.search(rf"\basi {name}\b", guides)] == ["cas", "evaluate"]
    assert [name for name in names if not re.search(rf"`{name}[` ]", first_column)] == ["cas", "evaluate"]


def broken_links(text, folder):
    targets = re.findall(r"\]\((?!https:)([^)#]+)", text)
    return [target for target in targets if not (folder / target).exists()]


@pytest.mark.parametrize("source", PAGES, ids=lambda path: str(path.relative_to(ROOT)))
def test_every_link_leads_somewhere(source):
    control = "[A missing page](missing.md#part)"
    assert broken_links(source.read_text() + control, source.parent) == ["missing.md"]


def unknown_words(line):
    """The command, or else the options, that this `asi` command line has and the product lacks."""
    _, name, *words = shlex.split(line, comments=True)
    if not (command := CLI.commands.get(name)):
        return [name]
    choices = getattr(command, "commands", {"": command})
    meant = [choices[words[0]]] if words and words[0] in choices else choices.values()
    known = {flag for each in meant for option in each.params for flag in (*option.opts, *option.secondary_opts)}
    return [word for word in words if word.startswith("--") and word not in known]


def test_every_command_line_uses_real_commands_and_options():
    text = "\n".join(path.read_text() for path in PAGES if path.name != "cli.md")
    lines = re.findall(r"^(?:\$ )?(asi [a-z].*)", text, re.MULTILINE) + re.findall(r"`(asi [a-z][^`]*)`", text)
    assert len(lines) > 100
    controls = ["asi cases add --doubted", "asi optimise"]
    assert [word for line in lines + controls for word in unknown_words(line)] == ["--doubted", "optimise"]


def test_every_general_error_code_is_documented():
    codes = {kind.code for kind in vars(errors).values() if isinstance(kind, type) and hasattr(kind, "code")}
    rows = re.findall(r"^\| `.*? \|", page("reference/errors.md"), re.MULTILINE)
    assert set(re.findall(r"`(\w+)`", "".join(rows))) == codes


def test_the_error_budgets_table_is_right():
    rows = re.findall(r"^\| (\d+) \| ([\d,]+) \| (\d+) \|$", page("reference/statistics.md"), re.MULTILINE)
    assert len(rows) == 4
    for attempt, e_value, fixes in rows:
        goal = statistics.threshold(int(attempt))
        assert (f"{goal:,.0f}", statistics.fixes_needed(goal)) == (e_value, int(fixes))


def test_the_scripted_model_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(blocks("extend/testing.md", "python")[0], names := {})
    assert len(names["model"].requests) == 1


def test_the_workflow_example_runs(make_agent):
    agent = make_agent(script=["other", "Hello", "refund", "It is on its way"])
    desk.adopt(agent, workflow=blocks("agents/workflows.md", "yaml")[0])
    assert [agent.run(text).status for text in ("Hi", "Money back")] == ["completed", "waiting"]
    assert flows.answer(agent, "yes").output == "It is on its way"


def test_every_type_of_step_is_documented_with_its_keys():
    plugins = EntryPointRegistry()
    for name in plugins.names("nodes"):
        keys = re.search(rf"^\| `{name}` \|(.*?)\|", page("reference/workflows.md"), re.MULTILINE)[1]
        assert set(re.findall(r"`(\w+)`", keys)) - {"steps"} == set(plugins.load("nodes", name).model_fields)


def test_the_settings_examples_are_valid():
    examples = [tomllib.loads(block) for path in MANUAL for block in blocks(path, "toml")]
    assert len(examples) > 15
    for example in examples:
        assert settings.Settings(**{"model": "test:agent"} | example).model_fields_set >= example.keys()


@pytest.fixture
def agent_from(make_agent, write_code):
    """Makes an agent with a page's Python files, and the settings in one of its TOML blocks."""

    def make(name, block=0, **options):
        for file, text in files(name).items():
            write_code(file, text)
        return make_agent(**tomllib.loads(blocks(name, "toml")[block]), **options)

    return make


def test_the_scorer_function_example_runs(agent_from):
    agent = agent_from("evaluate/scorers.md", script=["Lima.", "Lima. " * 50])
    assert [agent.eval([{"input": text, "expected": "Lima"}]).score for text in ("Peru?", "Go on.")] == [1, 0]


def test_the_scorer_and_gate_plugins_run(agent_from):
    agent = agent_from("extend/plugins.md", script=["It is Lima."])
    assert agent.eval([{"input": "Peru?", "expected": "Lima"}]).score == 1
    gates = agent.propose(backstory="Be brief. " * 500).proposal.verdict.gates
    assert [gate.gate for gate in gates if gate.outcome == "fail"] == ["short prompt"]


def test_the_proposer_plugin_runs(agent_from):
    def model(request):
        return "yes" if "one sentence" in request.messages[0].text else "Let me think about it."

    cases = [{"input": f"Is {n} a number?", "expected": "yes"} for n in range(20)]
    agent = agent_from("extend/plugins.md", 1, script=model, cases=cases)
    assert agent.improve().proposal.rationale == "Ask for short replies."


def test_the_optimizer_example_runs(agent_from):
    assert agent_from("extend/optimizer.md", cases=desk.cases(60)).improve().verdict == "approved"


def test_the_architecture_page_names_every_package_and_only_real_files():
    source, text = ROOT / "src/agent_self_improvement", page("project/architecture.md")
    rows = "".join(re.findall(r"^\| `.*? \|", text.split("## Packages")[1].split("##")[0], re.MULTILINE))
    parts = {path.name for path in source.iterdir() if path.suffix == ".py" or (path / "__init__.py").exists()}
    assert set(re.findall(r"`(.*?)`", rows)) == parts - {"__init__.py", "__main__.py"}
    paths = re.findall(r"`(\w+/[\w/]+\.py)`", text + "`runtime/missing.py`")
    assert [path for path in paths if not (source / path).exists()] == ["runtime/missing.py"]


def test_the_conversation_example_gets_the_recorded_result(make_agent, write_code):
    def model(request):
        seen.append(request.messages[-1].text)
        return "Done." if len(seen) > 1 else call("refund", order=7, reason="damaged")

    seen = []
    write_code("shop.py", (ROOT / "examples/refund_agent/shop.py").read_text())
    agent = make_agent(script=model, tools=["shop:refund", "shop:track"], scorer="calls")
    assert agent.eval([json.loads(blocks("evaluate/tool-calls.md", "json")[0])]).score == 1
    assert seen[-1] == "Refunded 12.50."


def test_the_log_example_imports(make_agent, tmp_path):
    (log := tmp_path / "chats.jsonl").write_text(files("production/logs.md")["chats.jsonl"])
    (agent := make_agent()).runs.import_file(log)
    assert {run.user for run in agent.runs.list()} == {"u1", "u2"}
