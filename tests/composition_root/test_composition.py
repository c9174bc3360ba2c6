"""Profiles, factories, plugins and the agent's folder."""

import re
import subprocess
import sys
from dataclasses import fields

import pytest

from agent_self_improvement import Agent, composition_root, profiles
from agent_self_improvement.contracts.errors import InputError, SetupError
from agent_self_improvement.plugins import installed as plugins
from agent_self_improvement.testing import call
from tests.helpers import desk

PLUGIN = """
from agent_self_improvement.contracts.artifacts import ChangeSet
from agent_self_improvement.contracts.evaluation import Score, Scorer
from agent_self_improvement.contracts.improvement import Draft, GateResult
from agent_self_improvement.profiles import DEFAULT

PROFILE = DEFAULT.model_copy(update={"gates": ("friday",)})

class Team(Scorer):
    async def score(self, case, run, context):
        return Score(value=run.output.endswith("_team"))

class Lister:
    async def propose(self, workbench):
        change = ChangeSet(changes=workbench.blueprint.with_rules(["billing shipping returns account sales"]))
        right = sum(graded.evaluation.passed for graded in await workbench.score(change, workbench.study_cases[:5]))
        return [Draft(change=change, rationale=f"List the teams, which got {right} of 5.")]

class Friday:
    def check(self, dossier):
        return dossier.experiment and GateResult(gate="friday", outcome="review", reason="Not on a Friday.")
"""
ENTRY_POINTS = """
[agent_self_improvement.profiles]
cautious = desk_plugin:PROFILE
[agent_self_improvement.scorers]
team = desk_plugin:Team
[agent_self_improvement.proposers]
lister = desk_plugin:Lister
[agent_self_improvement.gates]
friday = desk_plugin:Friday
"""


def test_runtime_family_factory_creates_complete_family():
    family = composition_root.create_runtime_family("sqlite_gemini_flash_lite_default")
    assert len(fields(family)) == 9
    assert all(getattr(family, field.name) is not None for field in fields(family))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"factories": {"llm_factory": "providers"}}, "Add or remove: context_factory"),
        (
            {"factories": profiles.DEFAULT.factories | {"tool_factory": "sql"}},
            "tool_factory, which needs: create_sandbox, create_registry",
        ),
        ({"model": "nobody:serves-this"}, "does not serve its model"),
    ],
)
def test_an_incomplete_or_mismatched_family_fails_fast(change, message):
    with pytest.raises(SetupError, match=message):
        composition_root.create_runtime_family(profiles.DEFAULT.model_copy(update=change))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"profile": "sqlite_locl"}, "Did you mean 'sqlite_local'.*Choices: default, "),
        ({"scorer": "Exact"}, "Did you mean 'exact'.*calls, contains.*module:name"),
        ({"model": "gpt-5"}, "PROVIDER:NAME.*anthropic, .*gemini"),
        ({"model": "opnai:gpt-5"}, "Did you mean 'openai'"),
        ({"model": "openai-compatible:x"}, "`base_url=`"),
        ({"base_url": "localhost:8000"}, "not an address"),
        ({"model": None}, "`model=`"),
        ({"proposers": ["genetic"]}, "Choices: descriptions, examples"),
        ({"tools": ["refund"]}, "module:function"),
        ({"tools": ["absent:refund"]}, "no module 'absent'"),
        ({"tools": ["json:absent"]}, "does not define 'absent'"),
        ({"limits": {"concurrency": 0}}, "limits.concurrency"),
        ({"backstory": "Use sk-proj-" + "a1" * 20}, "holds a secret"),
    ],
)
def test_a_wrong_setting_names_the_choices_and_creates_nothing(tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        Agent.create(tmp_path / "agent", **{"model": "ollama:small", **settings})
    assert list(tmp_path.iterdir()) == []


def test_a_plugin_adds_a_profile_scorer_proposer_and_gate_through_entry_points(make_agent, tmp_path, monkeypatch):
    package = tmp_path / "site" / "desk_plugin-1.0.dist-info"
    package.mkdir(parents=True)
    (package / "METADATA").write_text("Metadata-Version: 2.1\nName: desk-plugin\nVersion: 1.0\n")
    (package / "entry_points.txt").write_text(ENTRY_POINTS)
    (package.parent / "desk_plugin.py").write_text(PLUGIN)
    monkeypatch.syspath_prepend(package.parent)
    outcome = make_agent(cases=desk.cases(60), profile="cautious", scorer="team", proposers=["lister"]).improve()
    assert (outcome.verdict, outcome.proposal.rationale) == ("review", "List the teams, which got 5 of 5.")
    assert [result.gate for result in outcome.proposal.verdict.gates][::6] == ["safety", "friday"]


def test_packages_are_read_again_for_a_new_package_and_not_for_a_new_folder(tmp_path, monkeypatch):
    scans, read = [], plugins.entry_points
    assert "team" not in plugins.EntryPointRegistry().names("scorers")
    monkeypatch.setattr(plugins, "entry_points", lambda: scans.append("scan") or read())
    monkeypatch.syspath_prepend(tmp_path)
    plugins.EntryPointRegistry()
    assert scans == []

    (package := tmp_path / "desk_plugin-1.0.dist-info").mkdir()
    (package / "METADATA").write_text("Metadata-Version: 2.1\nName: desk-plugin\nVersion: 1.0\n")
    (package / "entry_points.txt").write_text(ENTRY_POINTS)
    assert ("team" in plugins.EntryPointRegistry().names("scorers"), scans) == (True, ["scan"])


def test_a_profile_supplies_the_model_when_none_is_given(tmp_path):
    assert (
        Agent.create(tmp_path, profile="sqlite_gemini_flash_lite_default").status.model
        == "gemini:gemini-3.5-flash-lite"
    )


def test_two_agents_in_one_process_each_get_their_own_tools_module(make_agent, tmp_path):
    for name in ("north", "south"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "own_tools.py").write_text(f"def where(): return {name!r}\n")
        agent = make_agent(
            folder=name,
            tools=["own_tools:where"],
            script=lambda r: r.messages[-1].text if r.messages[-1].answers else call("where"),
        )
        assert agent.run("Where?").output == name


def test_an_agent_is_found_from_below_and_keeps_its_folders_files(tmp_path):
    (tmp_path / "deep" / "er").mkdir(parents=True)
    (tmp_path / "backstory.md").write_text("Already here.")
    Agent.create(tmp_path, "ollama:small")
    assert Agent.open(tmp_path / "deep" / "er").versions.get().prompt == "Already here."
    with pytest.raises(InputError, match="already holds an agent"):
        Agent.create(tmp_path, "ollama:small")


@pytest.mark.parametrize("name", ["what?", "50% off", "übung #1"])
def test_any_folder_name_holds_its_own_store(tmp_path, name):
    Agent.create(tmp_path / name, "ollama:small")
    assert [path.relative_to(tmp_path).as_posix() for path in tmp_path.rglob("store.db")] == [f"{name}/.asi/store.db"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('model = "a:b"\nscorer = exact', "line 2"),
        ('modle = "a:b"', "modle: no such key"),
        ('model = "a:b"\n[gates]\nalways_review = 7', "gates.always_review"),
    ],
)
def test_malformed_settings_name_the_place(tmp_path, text, message):
    (tmp_path / "asi.toml").write_text(text)
    with pytest.raises(InputError, match=f"asi.toml.*{message}"):
        Agent.open(tmp_path)


def test_the_suggestions_in_a_new_settings_file_work_when_uncommented(tmp_path):
    Agent.create(tmp_path, "ollama:small")
    file = tmp_path / "asi.toml"
    file.write_text(re.sub(r"^# (\[|\w+ =)", r"\1", file.read_text(), flags=re.MULTILINE))
    assert Agent.open(tmp_path)._runtime.settings.gates.always_review


def test_importing_the_package_and_asking_for_help_load_nothing_heavy():
    script = "import sys, agent_self_improvement.cli\n"
    script += "print({'pydantic', 'sqlalchemy', 'numpy', 'rich'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "set()\n"
