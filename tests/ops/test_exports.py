"""A version's folder, a skill, and the whole store."""

import gzip
import json
import shutil

import pytest
import yaml

from agent_self_improvement import Agent, transfer
from agent_self_improvement.contracts.errors import Conflict, InputError
from agent_self_improvement.ops import retention
from agent_self_improvement.testing import ScriptedModel
from tests.helpers import desk
from tests.helpers.cli import Cli
from tests.helpers.errors import raises_code

pytestmark = pytest.mark.slow

RULED = f"{desk.UNTAUGHT}\n## Learned rules\n- Be brief.\n- Be kind.\n"
TWO_STEPS = "steps:\n- name: agent\n  protected: true\n- name: shout\n  type: code\n  code: previous.upper()\n"


@pytest.fixture
def agent(make_agent, built_once):
    return built_once(lambda: make_agent(RULED, cases=desk.cases(60)).improve())[0]


@pytest.fixture
def folder(agent, tmp_path):
    agent.exports.version(tmp_path / "out")
    return tmp_path / "out"


def files_in(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_loaded_version_sends_the_same_prompt_and_writes_nothing(agent, model, tmp_path):
    desk.adopt(agent, workflow=TWO_STEPS, settings={"temperature": 0.5, "template": "Ticket: {{ input }}"})
    agent.memory.add("sales", "Notes about sales go to Priya.")
    agent.exports.version(folder := tmp_path / "out")
    before, other = files_in(folder), ScriptedModel(desk.answer)
    loaded = Agent.load(folder, clients={"test:agent": other})
    runs = [each.run("A note about sales", session="s") for each in (agent, loaded, agent, loaded)]
    assert {(run.output, run.version) for run in runs} == {("SALES_TEAM", 3)}
    assert [(it.messages, it.temperature) for it in other.requests] == [
        (it.messages, 0.5) for it in model.requests[-2:]
    ]
    assert files_in(folder) == before
    with pytest.raises(InputError, match="no store"):
        loaded.feedback(runs[1].id, rating=1)
    with pytest.raises(InputError, match=r"Agent\.load"):
        Agent.open(folder)


def test_a_loaded_version_forgets_old_runs(folder, model, monkeypatch):
    monkeypatch.setattr(retention, "BATCH", 5)
    monkeypatch.setattr(retention, "RUNS_IN_MEMORY", 10)
    loaded = Agent.load(folder, clients={"test:agent": model})
    for _ in range(40):
        loaded.run("Hello")
    assert len(loaded.runs.list(100)) == 10


def test_an_export_is_stable_and_unedited_is_no_proposal(agent, folder):
    before = files_in(folder)
    agent.exports.version(folder)
    assert (files_in(folder), agent.exports.propose(folder).verdict) == (before, "none")
    agent.exports.version(folder, 1)
    assert "examples.jsonl" not in files_in(folder)


def test_edits_become_one_proposal_and_nothing_is_run(agent, folder, model):
    hidden, calls = agent.cases.list("heldout")[0], len(model.requests)
    (folder / "backstory.md").write_bytes(RULED.replace("brief", "exact").replace("\n", "\r\n").encode("utf-8-sig"))
    with (folder / "examples.jsonl").open("a") as examples:
        examples.write(f"\n{json.dumps({'input': hidden.input, 'expected': hidden.expected})}\n")
    (folder / "written_tools").mkdir()
    (folder / "written_tools/twice.py").write_text("def twice(n: int):\n    'Doubles it.'\n    return 2 * n\n")
    with pytest.raises(Conflict, match="asi import"):
        agent.exports.version(folder)
    outcome = agent.exports.propose(folder)
    assert sorted(outcome.proposal.change.changes) == ["examples", "rule/0001", "rule/0003", "tool/twice"]
    assert (outcome.proposal.status, outcome.version, len(model.requests)) == ("pending", 2, calls)
    assert hidden.input in desk.inputs(agent, "learn")
    desk.approve(agent, outcome)
    assert agent.versions.get().examples[-1].id == hidden.id
    agent.exports.version(folder)


def test_an_old_export_does_not_bring_a_removed_case_back(agent, folder):
    agent.cases.remove((gone := agent.versions.get().examples[0]).id)
    assert agent.exports.propose(folder).verdict == "none"
    assert gone.input not in desk.inputs(agent, "learn")


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("examples.jsonl", '{"input": "a"}\n{"inptu": 1}', r"examples\.jsonl, line 2"),
        ("version.json", '{"format": 2, "number": 1, "id": "x"}', "newer release"),
        ("version.json", '{"number": 1, "id": "x", "parts": {"../x": {"kind": "settings"}}}', "cannot be of the kind"),
        ("workflow.yaml", "steps: !!python/object/apply:os.getcwd []", "tags"),
    ],
)
def test_a_bad_folder_is_refused_with_its_place(agent, folder, name, text, cause):
    (folder / name).write_text(text)
    with pytest.raises(InputError, match=cause):
        agent.exports.propose(folder)
    assert len(agent.proposals.list()) == 1


def test_no_link_is_followed_out_and_no_other_folder_is_overwritten(agent, folder, tmp_path):
    (tmp_path / "private.txt").write_text("Private")
    (folder / "template.jinja").symlink_to(tmp_path / "private.txt")
    with pytest.raises(InputError, match="leads out"):
        agent.exports.propose(folder)
    with pytest.raises(Conflict, match="new folder"):
        agent.exports.version(agent.folder)


def test_an_old_export_does_not_bring_a_withdrawn_rule_back(agent, folder):
    active = agent.versions.get()
    with agent._runtime.store.write() as uow:
        uow.versions.set_sources(active.artifacts["rule/0001"].id, [active.examples[0].ref])
    agent.cases.remove(active.examples[0].id)
    assert agent.exports.propose(folder).verdict == "none"
    agent.exports.version(folder)
    assert "Be brief" not in (folder / "backstory.md").read_text()


def test_nothing_of_the_users_own_is_overwritten(agent, folder, tmp_path):
    (folder / "asi.toml").write_text('model = "ollama:production"\n')
    agent.exports.version(folder)
    assert (
        "production" in (folder / "asi.toml").read_text(),
        "asi.toml" in agent.exports.propose(folder).reasons[-1],
    ) == (True, True)
    agent.cases.export(tmp_path / "cases.jsonl")
    with pytest.raises(Conflict, match="not an exported store"):
        agent.exports.store(tmp_path / "cases.jsonl")


def test_held_out_answers_and_secrets_stay_in(agent, tmp_path):
    hidden = agent.cases.list("heldout")[0]
    agent.feedback(agent.run(hidden.input).id, expected=hidden.expected)
    agent.exports.version(tmp_path / "out")
    assert hidden.input.encode() not in b"".join(files_in(tmp_path / "out").values())
    agent.cases.add([{"input": "My key is sk-" + "a1" * 20, "expected": "account_team"}])
    with raises_code("secret"):
        agent.cases.export(tmp_path / "cases.csv")


def test_users_memory_leaves_only_when_asked_for(agent, tmp_path):
    agent.memory.add("pet", "Ann has a parrot.", user="ann")
    agent.feedback(agent.run("My iguana", user="ann").id, correction="Mention lizards.")
    for with_users in (False, True):
        agent.exports.version(tmp_path / "out", with_users=with_users)
        text = b"".join(files_in(tmp_path / "out").values())
        assert [word in text for word in (b"parrot", b"iguana")] == [with_users] * 2


def test_a_skill_has_its_front_matter_and_a_section_leaves_the_rest_alone(agent, tmp_path):
    agent.memory.add("release", "Tag it.\n<!-- asi:end -->\nThen push.", kind="procedure")
    agent.exports.skill(skill := tmp_path / "skills/desk-rules/SKILL.md")
    _, front, body = skill.read_text().split("---\n", 2)
    assert (yaml.safe_load(front)["name"], "release" in yaml.safe_load(front)["description"]) == ("desk-rules", True)
    assert "- Be brief.\n" in body and "  Then push." in body
    with pytest.raises(InputError, match="lower-case"):
        agent.exports.skill(tmp_path / "My Skill/SKILL.md")

    (notes := tmp_path / "AGENTS.md").write_bytes(b"# Ours\r\n")
    agent.exports.skill(notes)
    notes.write_bytes(notes.read_bytes() + b"More of ours\r\n")
    agent.memory.forget("release")
    agent.exports.skill(notes)
    text = notes.read_bytes()
    assert (text.startswith(b"# Ours\r\n"), text.endswith(b"-->\r\nMore of ours\r\n")) == (True, True)
    assert (text.count(b"Be kind"), b"Tag it" in text, text.count(b"\n")) == (1, False, text.count(b"\r\n"))


def test_the_whole_store_goes_out_and_back_by_command(agent, tmp_path):
    agent.feedback(agent.run("Hello", user="ann").id, rating=1, user="ann")
    (agent.folder / "rubric.md").write_text("Be right.\n")
    Cli(agent.folder)("export", "--store", tmp_path / "all.jsonl.gz")
    (copy := tmp_path / "copy").mkdir()
    assert Cli(copy).json("import", tmp_path / "all.jsonl.gz")["tables"]["cases"] == 60
    Agent.open(copy).exports.store(tmp_path / "again.jsonl")
    assert (tmp_path / "again.jsonl").read_bytes() == gzip.decompress((tmp_path / "all.jsonl.gz").read_bytes())
    with pytest.raises(Conflict, match="already holds"):
        transfer.restore(tmp_path / "again.jsonl", copy)


@pytest.mark.parametrize(
    "damage",
    [
        lambda lines: lines[:-1],
        lambda lines: [*lines[:9], *lines[10:]],
        lambda lines: [*lines[:9], "{\n"],
        lambda lines: lines[1:],
    ],
)
def test_a_damaged_archive_imports_nothing(agent, tmp_path, damage):
    agent.exports.store(file := tmp_path / "all.jsonl")
    shutil.copy(file, tmp_path / "whole.jsonl")
    file.write_text("".join(damage(file.read_text().splitlines(keepends=True))))
    with pytest.raises(InputError, match=r"all\.jsonl"):
        transfer.restore(file, tmp_path / "copy")
    assert not (tmp_path / "copy/asi.toml").exists()
    assert transfer.restore(tmp_path / "whole.jsonl", tmp_path / "copy")["cases"] == 60


def test_an_archive_writes_only_its_own_files(agent, tmp_path):
    agent.exports.store(file := tmp_path / "all.jsonl")
    header, rest = file.read_text().split("\n", 1)
    name, files = json.loads(header)
    files |= {
        "../escaped.txt": "x",
        "tools.py": "x",
        "asi.toml": f'database = "sqlite:///../escaped.db"\n{files["asi.toml"]}',
    }
    file.write_text(f"{json.dumps([name, files])}\n{rest}")
    transfer.restore(file, tmp_path / "copy")
    assert (sorted(path.name for path in (tmp_path / "copy").iterdir()), list(tmp_path.glob("escaped*"))) == (
        [".asi", "asi.toml", "backstory.md"],
        [],
    )
