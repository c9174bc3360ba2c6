"""Files in the user's repository as the agent's prompts."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_self_improvement import Agent
from agent_self_improvement._util.loop import wait_for
from agent_self_improvement.contracts.artifacts import Blueprint, ChangeSet, SystemMessage
from agent_self_improvement.contracts.improvement import Submission, TextEdit
from agent_self_improvement.contracts.proposals import AGENT
from agent_self_improvement.optimize.file_edits import with_body
from agent_self_improvement.optimize.texts import Texts
from agent_self_improvement.testing import ScriptedModel
from agent_self_improvement.text.front_matter import body_of, split_front_matter
from tests.helpers import desk
from tests.helpers.cli import Cli
from tests.helpers.errors import raises_code
from tests.helpers.repository import Repository

HEAD = "\ufeff---\r\nname: fruit\r\ndescription: Knows fruit.\r\n---\r\n"
SKILL = f"{HEAD}# Fruit\r\n\r\nHelp {{{{ who }}}}.  \r\n\r\n- Know pears.\r\n\r\n## Safety [locked]\r\nBe kind."
FILES = {"skills/SKILL.md": SKILL, "AGENTS.md": "Say nothing of plums.\n"}


def knows(request):
    system, thing = request.messages[0].text, request.messages[-1].text.split()[0]
    return thing if f"Know {thing}" in system else "no idea"


@pytest.fixture
def repository(tmp_path):
    return Repository.holding(tmp_path / "repository", FILES)


@pytest.fixture
def create(repository):
    def make(files=(*FILES,), writer=(), **settings):
        make.model = ScriptedModel(knows)
        clients = {"test:agent": make.model, "test:writer": ScriptedModel(writer)}
        settings = {"embeddings": False, "proposer_model": "test:writer", **settings}
        return Agent.create(repository.path, "test:agent", files=files, clients=clients, **settings)

    return make


def test_the_files_are_the_prompt_in_their_order_and_nothing_copies_them(create, repository):
    (agent := create()).run("pears", variables={"who": "Ann"})
    system = create.model.requests[0].messages[0].text
    assert agent.versions.get().prompt.replace("{{ who }}", "Ann") == system  # What a plugin's gate reads.
    assert (
        system == "# Fruit\n\nHelp Ann.  \n\n- Know pears.\n\n## Safety [locked]\nBe kind.\n\nSay nothing of plums.\n"
    )
    assert repository.git("status", "--porcelain") == "?? asi.toml\n"


@pytest.mark.slow
def test_a_proven_change_to_two_files_is_written_in_place_and_can_be_undone(create, repository, tmp_path):
    edits = ("file/skills/SKILL.md", "", "Know apples."), ("file/AGENTS.md", "Say nothing of plums.", "Know plums.")
    agent = create(writer=lambda _: desk.editing(*edits))
    (repository.path / "AGENTS.md").chmod(0o755)
    repository.commit()
    agent.cases.add([{"input": f"{it} lot{n}", "expected": it} for it in ("apples", "plums") for n in range(25)])
    outcome = agent.improve()

    improved = {
        "skills/SKILL.md": SKILL.replace("pears.\r\n", "pears.\r\n- Know apples.\r\n"),
        "AGENTS.md": "Know plums.\n",
    }
    assert (outcome.verdict, {*outcome.proposal.change.changes}) == ("approved", {f"file/{it}" for it in FILES})
    assert {name: repository.read(name) for name in FILES} == improved == agent.versions.get().files
    assert repository.git("diff", "--numstat", "--summary") == "1\t1\tAGENTS.md\n1\t0\tskills/SKILL.md\n"

    for name in ("change.patch", "change.md"):
        agent.reports.write(agent.reports.get(), tmp_path / name)
    assert "+- Know apples." in (tmp_path / "change.md").read_text()
    agent.rollback()
    assert repository.git("status", "--porcelain") == ""
    repository.git("apply", tmp_path / "change.patch")
    assert {name: repository.read(name) for name in FILES} == improved


def test_a_patch_applies_from_the_top_when_the_agent_is_in_a_subfolder(tmp_path):
    repository = Repository.holding(tmp_path / "repository", {'my bot/a "b".md': "One\x0c\nTwo"})
    agent = Agent.create(repository.path / "my bot", "ollama:small", files=['a "b".md'])
    repository.write({'my bot/a "b".md': "One\x0c\nThree"})
    agent.reports.write(agent.reports.get(agent.propose().proposal_id), tmp_path / "change.patch")
    repository.git("checkout", ".")
    repository.git("apply", tmp_path / "change.patch")
    assert repository.read('my bot/a "b".md') == "One\x0c\nThree"


@pytest.mark.parametrize("edit", [b"My own words\n", b"caf\xe9", b"Two\r\n", None])
def test_an_edit_that_was_not_proposed_is_never_overwritten(create, repository, edit):
    agent, file = create(), repository.path / "AGENTS.md"
    repository.write({"AGENTS.md": "Two\n", "skills/SKILL.md": SKILL + " Always."})
    desk.adopt(agent)
    file.write_bytes(edit) if edit else file.unlink()
    agent.rollback()
    assert (file.read_bytes() if file.exists() else None, repository.read("skills/SKILL.md")) == (edit, SKILL)
    assert (agent.unwritten_files, agent.status.unproposed_edits) == (["AGENTS.md"], True)


def test_a_file_that_was_left_alone_is_written_only_when_asked(create, repository):
    agent = create()
    repository.write({"AGENTS.md": "Two\n"})
    desk.adopt(agent)
    repository.write({"AGENTS.md": "Mine\n"})
    agent.rollback()
    with raises_code("conflict", paths=["AGENTS.md"]):
        agent.restore()
    repository.write({"AGENTS.md": "Two\n"})
    assert (Agent.open(agent.folder).versions.get().number, repository.read("AGENTS.md")) == (1, "Two\n")
    assert (agent.restore(), repository.read("AGENTS.md")) == (["AGENTS.md"], FILES["AGENTS.md"])


def test_a_write_that_a_crash_cut_off_is_finished_on_opening(create, repository):
    agent = create()
    repository.write({"AGENTS.md": "Two\n"})
    desk.adopt(agent)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(type(agent._runtime.prompt_files), "sync", lambda self: None)
        agent.rollback()
    assert repository.read("AGENTS.md") == "Two\n"
    Agent.open(agent.folder)
    assert repository.read("AGENTS.md") == FILES["AGENTS.md"]


def test_a_search_does_not_start_from_a_text_that_has_been_edited(create, repository):
    agent = create()
    agent.cases.add([{"input": f"apples {n}", "expected": "known"} for n in range(30)])
    repository.write({"AGENTS.md": "Mine\n"})
    assert (agent.improve().usage.calls, repository.read("AGENTS.md")) == (0, "Mine\n")


@pytest.mark.parametrize(("files", "name"), [(["AGENTS.md"], "AGENTS.md"), ([], "backstory.md")])
def test_an_evaluation_scores_the_files_as_they_stand(create, repository, files, name):
    agent, cases = create(files), [{"input": "figs", "expected": "figs"}]
    assert (agent.eval(cases).version, agent.eval(cases).edited) == (1, ())
    repository.write({name: "Know figs.\n"})
    edited, stored = agent.eval(cases), agent.eval(cases, version=1)
    assert (edited.score, edited.version, edited.edited, stored.score) == (1, None, (name,), 0)
    assert desk.adopt(agent).version == agent.eval(cases).version == 2


@pytest.mark.parametrize(
    ("given", "code"),
    [
        ("logo.png", "binary_file"),
        ("latin.md", "binary_file"),
        ("missing.md", "missing_file"),
        ("skills", "missing_file"),
        ("../outside.md", "path_outside_folder"),
        ("link.md", "path_outside_folder"),
        (".git/config", "path_outside_folder"),
    ],
)
def test_a_file_that_cannot_be_tracked_leaves_no_agent(create, repository, tmp_path, given, code):
    repository.write({"logo.png": b"PNG\0", "latin.md": b"caf\xe9", "../outside.md": "Text"})
    (repository.path / "link.md").symlink_to(tmp_path / "outside.md")
    with raises_code(code):
        create([given])
    assert not (repository.path / "asi.toml").exists() and not (repository.path / ".asi").exists()


def test_a_link_within_the_folder_is_followed_and_one_that_later_leads_out_is_not(create, repository, tmp_path):
    (repository.path / "CLAUDE.md").symlink_to("AGENTS.md")
    agent = create(["CLAUDE.md", "./AGENTS.md"])
    repository.write({"CLAUDE.md": "Two\n", "../outside.md": "Two\n"})
    assert [*desk.adopt(agent).proposal.change.changes] == ["file/AGENTS.md"]
    (repository.path / "AGENTS.md").unlink()
    (repository.path / "AGENTS.md").symlink_to(tmp_path / "outside.md")
    agent.rollback()
    assert (tmp_path / "outside.md").read_text() == "Two\n"


@pytest.mark.parametrize(
    ("path", "text", "code"),
    [
        ("skills/SKILL.md", SKILL.replace("name: fruit", "allowed-tools: Bash"), "protected_file"),
        ("check.sh", "exit 0", "protected_file"),
        ("skills/SKILL.md", SKILL.replace("kind", "rude"), "locked_section"),
        ("skills/SKILL.md", SKILL.replace("{{ who }}", "all"), "lost_part"),
    ],
)
def test_a_plugin_cannot_change_what_must_survive(create, path, text, code):
    runtime = create()._runtime
    change = ChangeSet(changes={f"file/{path}": SystemMessage(text=text)})
    proposal = runtime.pipeline.submit(
        Submission(change=change, author="plugin", rationale="A try."), runtime.blueprints.active()
    )
    assert code in [gate.code for gate in proposal.verdict.gates if gate.outcome == "fail"]


def edited(text, old, new):
    texts = Texts(Blueprint({"file/a.md": SystemMessage(text=text)}))
    return texts.changes_for(TextEdit(part="file/a.md", old=old, new=new))["file/a.md"].text


@pytest.mark.parametrize(
    ("text", "old", "new", "result"),
    [
        ("A\r\nB\r\nC\r\n", "B", "", "A\r\nC\r\n"),
        ("A\r\nB\nC\r\nD\r\n", "C", "X\nY", "A\r\nB\nX\r\nY\r\nD\r\n"),
        ("Text\n", "", "More", "Text\n\nMore\n"),
        ("* One", "", "Two", "* One\n* Two"),
        ("---\na: b\n---", "", "Text", "---\na: b\n---\nText\n"),
        ("---\na: Text\n---\nText\n", "Text", "New", "---\na: Text\n---\nNew\n"),
    ],
)
def test_an_edit_changes_only_its_own_lines(text, old, new, result):
    assert edited(text, old, new) == result


@pytest.mark.parametrize("old", ["name: fruit", "Help {{ who }}.", "Use $ARGUMENTS."])
def test_an_edit_cannot_reach_front_matter_or_drop_a_placeholder(old):
    with raises_code("invalid_input"):
        edited(f"{SKILL}\r\nUse $ARGUMENTS.", old, "Gone")


@given(st.lists(st.sampled_from(["---", "+++", "a: b", "\n", "\r\n", "\r", "\ufeff", " ", "\x0c"])).map("".join))
def test_any_file_is_written_back_byte_for_byte(text):
    assert "".join(split_front_matter(text)) == with_body(text, body_of(text)) == text


@pytest.mark.slow
def test_a_function_reads_the_versions_files_and_one_that_reads_the_disk_is_refused(create, repository):
    source = 'from agent_self_improvement import pinned_prompt\ndef answer(_): return pinned_prompt("AGENTS.md").text'
    repository.write({"own.py": source})
    agent, cases = create(entry="own:answer"), [{"input": "Hi", "expected": "Two"}]
    repository.write({"AGENTS.md": "Two\n"})
    assert (agent.eval(cases).score, agent.eval(cases, version=1).score) == (1, 0)
    repository.write({"own.py": 'def answer(text):\n    return open("AGENTS.md").read()\n'})
    with raises_code("files_not_read"):
        Agent.open(agent.folder, clients={"test:agent": create.model}).eval(cases)


@pytest.mark.parametrize(
    ("reading", "passes"),
    [("pinned_prompt('AGENTS.md').text", True), ("pinned_prompt().text", True), ("OPENED", False), ("kept()", False)],
)
def test_a_check_passes_only_if_the_function_was_given_the_edit(create, repository, reading, passes):
    source = f"""
import functools
from agent_self_improvement import pinned_prompt
OPENED = open({str(repository.path / "AGENTS.md")!r}).read()
kept = functools.cache(lambda: pinned_prompt("AGENTS.md").text)
def answer(_):
    return pinned_prompt({next(it for it in FILES if it != "AGENTS.md")!r}).text + {reading}
"""
    repository.commit({"reads.py": source})
    agent = create(entry="reads:answer")
    repository.write({"AGENTS.md": "Two\n"})
    shortfall = agent.eval([{"input": "Hi", "expected": "No"}], against="main").shortfall(None)
    assert shortfall is None if passes else "No case read AGENTS.md" in shortfall


def test_an_export_holds_the_files_exactly(create, tmp_path):
    (agent := create()).exports.version(tmp_path / "exported")
    assert Agent.load(tmp_path / "exported").versions.get().files == FILES
    assert agent.exports.propose(tmp_path / "exported").proposal is None
    with raises_code("exported_version"):
        Agent.load(tmp_path / "exported", clients={"test:agent": create.model}).eval([{"input": "a"}], against="main")


def test_erasing_a_user_takes_their_words_out_of_a_tracked_file(create, repository):
    agent = create()
    run, runtime = agent.run("I am Zebulon Quixley of Marmalade Lane", user="zeb"), agent._runtime
    file = SystemMessage(text=FILES["AGENTS.md"] + "Greet Zebulon Quixley.\n", position=1)
    change, told = ChangeSet(changes={"file/AGENTS.md": file}), {"run_id": run.id, "heard_from": "zeb"}
    filed = runtime.pipeline.submit(
        Submission(change=change, author=AGENT, rationale="Greet.", **told), agent.versions.get()
    )
    wait_for(agent.proposals.approve(filed.id))
    assert "Quixley" in repository.read("AGENTS.md")
    agent.erasure.erase("zeb")
    assert {name: repository.read(name) for name in FILES} == FILES == agent.versions.get().files


def test_a_prompt_with_front_matter_is_exported_as_that_skill(make_agent, tmp_path):
    own = "---\nname: fruit\ndescription: Knows fruit.\n---\n# Fruit\n"
    make_agent(f"{own}\n## Learned rules\n- Know figs.\n").exports.skill(skill := tmp_path / "fruit/SKILL.md")
    assert (
        skill.read_text().startswith(own) and skill.read_text().count("---") == 2 and "Know figs." in skill.read_text()
    )


@pytest.mark.slow
def test_an_approval_names_the_files_to_commit(repository):
    asi = Cli(repository.path)
    asi("init", "--model", "ollama:small", "--file", *FILES)
    (repository.path / "AGENTS.md").write_text("Know plums.\n")
    waiting = asi.json("propose")["proposal_id"]
    assert "The change is in AGENTS.md, for you to commit." in asi("approve", waiting)[0]


def test_a_logged_copy_of_a_tracked_file_does_not_stand_before_the_prompt(create, tmp_path):
    turns = [("system", f"{FILES['AGENTS.md']}It is Monday."), ("user", "pears"), ("assistant", "no idea")]
    (log := tmp_path / "log.jsonl").write_text(json.dumps({"messages": [{"role": r, "content": c} for r, c in turns]}))
    agent = create(files=["AGENTS.md"])
    agent.runs.import_file(log)
    (run,) = agent.runs.list()
    assert agent.runs.get(run.id).brief.system == "It is Monday."
