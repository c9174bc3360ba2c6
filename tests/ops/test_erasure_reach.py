"""After an erasure, no file holds what was drawn from the user. Each test first finds the marker, as a control."""

import asyncio
import gzip
import json
import shutil
import sqlite3
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from agent_self_improvement import Agent
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.testing import ScriptedModel, call
from agent_self_improvement.transfer import copy_store, restore
from tests.helpers import desk, garden
from tests.helpers.flows import approve_last, by_input, reopen

MARK = "Zanzibar"
MINE = "Never recommend bleach."


def content(file):
    if file.suffix == ".xlsx":
        with zipfile.ZipFile(file) as book:
            return b"".join(map(book.read, book.namelist()))
    return gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()


def holding(folder, mark=MARK):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix() for path in files if mark.lower().encode() in content(path).lower()}


def quoting(request):
    """A writer that names the user whom it studied."""
    brief = request.messages[0].text
    if '"criteria"' in brief:
        return json.dumps({"criteria": [f"suits {MARK} gardens", f"is kind to {MARK}", "minds her illness"]})
    if '"edits"' in brief:
        return desk.editing(f"Give a step, as in {MARK}.")
    return garden.script()(request)


def traffic(agent, count=24):
    for number in range(count):
        run = agent.run(f"Why is {('fern', 'cactus')[number % 2]} {number} ill in {MARK}?", user="ann")
        agent.feedback(run.id, rating=float(garden.STEP in run.output), user="ann")


@pytest.fixture
def taught(make_agent, built_once):
    def teach():
        agent = make_agent(garden.PLAIN, script=quoting, proposers=["reflection"])
        (agent.folder / "rubric.md").write_text(garden.RUBRIC)
        traffic(agent)
        desk.approve(agent, agent.improve())
        agent.run("Why is my rose ill?", user="bob")

    return built_once(teach, ScriptedModel(quoting))[0]


@pytest.mark.slow
def test_a_rule_goes_from_every_file_that_was_written_from_the_store(taught, tmp_path):
    agent, folder = taught, taught.folder
    for name in ("report.html", "notes/report.md"):
        agent.reports.write(agent.reports.get(), folder / name)
    for name, kind in (("scores.xml", ".xml"), ("scores.md", ".md")):
        agent.reports.write_scores(agent.eval(version=1), folder / name, kind)
    (folder / "AGENTS.md").write_text(f"{MINE}\n")
    agent.memory.add("home", MARK, user="ann")
    agent.exports.skill(folder / "AGENTS.md")
    agent.exports.version(folder / "exported", with_users=True)
    agent.exports.store(tmp_path / "backup.jsonl.gz")
    shutil.copy(tmp_path / "backup.jsonl.gz", folder / "moved.jsonl.gz")
    shutil.copy(folder / "report.html", folder / "moved.html")
    with (folder / "notes/report.md").open("a") as report:
        report.write(f"\n{MINE}\n")
    written = {"backstory.md", "report.html", "moved.html", "notes/report.md", "scores.xml", "scores.md", "AGENTS.md"}
    written |= {"exported/backstory.md", "exported/memory.jsonl", "moved.jsonl.gz"}
    assert holding(tmp_path) >= {"backup.jsonl.gz", *(f"agent/{name}" for name in written)}

    erased = agent.erasure.erase("ann")
    assert holding(tmp_path) == set()
    written.add("exported/version.json")
    assert set(erased.files) == {str(tmp_path / "backup.jsonl.gz"), *(str(folder / name) for name in written)}
    assert holding(folder, MINE) == {"AGENTS.md", "notes/report.md"}
    assert (folder / "backstory.md").read_text() == (folder / "exported/backstory.md").read_text() == garden.PLAIN
    agent.exports.version(folder / "exported")  # The erasure is not taken for an edit that was never imported.
    restore(tmp_path / "backup.jsonl.gz", (copy := tmp_path / "copy").mkdir() or copy)
    restored = Agent.open(copy)
    assert ([run.user for run in restored.runs.list()], restored.audit.find_break()) == (["bob"], None)


@pytest.mark.slow
def test_the_operators_unproposed_edits_to_the_backstory_stay(taught):
    file = taught.folder / "backstory.md"
    file.write_text(f"{MINE}\nRemember {MARK}, and smile.\n{file.read_text()}")
    taught.erasure.erase("ann")
    assert reopen(taught) and file.read_text() == f"{MINE}\nRemember (erased), and smile.\n{garden.PLAIN}"


@pytest.mark.slow
def test_a_rule_that_the_operator_reworded_loses_only_the_users_words(taught):
    text = taught.versions.get().prompt.replace("Give a step,", "Give a step and a reason,")
    desk.adopt(taught, backstory=text)
    taught.erasure.erase("ann")
    assert holding(taught.folder) == set()
    assert "Give a step and a reason, as" in taught.versions.get().prompt


@pytest.mark.slow
@pytest.mark.parametrize("is_recorded", [True, False])
def test_a_drafted_rubric_loses_what_came_from_the_user_and_keeps_the_operators(make_agent, is_recorded):
    agent = make_agent(garden.PLAIN, script=quoting)
    traffic(agent)
    agent.improve()
    if not is_recorded:  # As the last release left it.
        with agent._runtime.store.write() as uow:
            uow.state.update(rubric_draft=None)
    file = agent.folder / "rubric.md"
    file.write_text(file.read_text().replace(f"to {MARK}", f"to {MARK} and brief") + f"- {MINE}\n")
    agent.rubric.confirm()
    agent.erasure.erase("bob")
    assert "rubric.md" in holding(agent.folder)

    agent.erasure.erase("ann")
    assert holding(agent.folder) == set()
    assert ("and brief" in agent.rubric.text, MINE in agent.rubric.text) == (True, True)
    assert ("illness" in agent.rubric.text) != is_recorded


@pytest.mark.slow
def test_a_rubric_with_nothing_left_is_drafted_again(make_agent):
    agent = make_agent(garden.PLAIN, script=quoting)
    traffic(agent)
    agent.improve()
    agent.rubric.confirm()
    agent.erasure.erase("ann")
    garden.traffic(agent, 24)
    assert "was drafted" in " ".join(agent.improve().reasons)


def test_an_approved_change_from_a_users_run_is_undone_in_every_version(office):
    original = "# Role\nBe a clerk.\n\n# Tone\nBe formal.\n"
    rewrite = call("write_backstory", section="Tone", content=f"Be warm to the widow of {MARK}.", reason=MARK)
    step = call("workflow_modify", action="add_node", params={"type": "model", "name": MARK, "prompt": f"Hail {MARK}"})
    agent, _ = office(
        by_input({f"I am from {MARK}": [rewrite], f"Hail {MARK}": [step], "Hello": [], "erased": []}),
        None,
        ["write_backstory", "workflow_modify"],
    )
    desk.adopt(agent, backstory=original)
    agent.run(f"I am from {MARK}", user="ann")
    approve_last(agent)
    desk.adopt(agent, backstory=f"{agent.versions.get().prompt}{MINE}\n")
    agent.run(f"Hail {MARK}", user="ann")
    approve_last(agent)
    agent.exports.version(agent.folder / "exported")
    assert {"backstory.md", "exported/workflow.yaml"} <= holding(agent.folder)

    assert agent.erasure.erase("ann").versions_to_check == (3, 5)
    assert holding(agent.folder) == set()
    assert (agent.versions.get().prompt, agent.versions.get(3).prompt) == (f"{original}{MINE}\n", original)
    assert (agent.run("Hello").status, agent.rollback().version, agent.audit.find_break()) == ("completed", 4, None)
    desk.adopt(agent, backstory="Be brief.")


@pytest.mark.parametrize("runs_have_expired", [False, True])
def test_shared_procedures_and_habits_lose_the_words_of_each_user_behind_them(make_depot, runs_have_expired):
    depot = make_depot(reflection={"procedure_runs": 3, "habit_runs": 3})
    agent = depot.agent
    for number, user in enumerate(("ann", "bob", "cyd")):
        depot.run(f"{MARK} parcel {number}", call("pack"), call("ship"), user=user)
    depot.reflect()
    agent.memory.approve(agent.memory.held()[0].id)
    approve_last(agent)
    agent.exports.version(agent.folder / "exported")
    agent.exports.skill(agent.folder / "packing" / "SKILL.md")
    if runs_have_expired:
        agent = reopen(agent, (), ("model = ", "retention_days = 1e-9\nmodel = "))
        assert agent.upkeep.tidy().runs_deleted
    agent.erasure.erase("dan")
    exported = {"exported/memory.jsonl", "exported/workflows/habit_pack_ship.yaml", "packing/SKILL.md"}
    assert exported <= holding(agent.folder)

    agent.erasure.erase("ann")
    (habit,) = agent.versions.get().saved_workflows.values()
    assert (agent.memory.list(), habit.description) == ([], "Calls pack, then ship, where it fits.")
    assert {name for name in holding(agent.folder) if not (name.startswith(".asi") and not runs_have_expired)} == set()


def test_what_the_agent_repeated_to_another_user_goes_from_their_run(office):
    keep = call("memory_write", key="best beach", value=f"{MARK} has it", reason="Told", scope="shared")
    scripts = {f"The best beach is {MARK}": [keep], "Which beach is best?": [f"Go to {MARK} in May."]}
    agent, _ = office(by_input(scripts), None, ["memory_write"])
    agent.run(f"The best beach is {MARK}", user="ann")
    agent.memory.approve(agent.memory.held()[0].id)
    theirs = agent.run("Which beach is best?", user="bob")
    agent.erasure.erase("ann")
    assert holding(agent.folder) == set()
    assert (agent.runs.get(theirs.id).input, agent.runs.get(theirs.id).output) == (
        theirs.input,
        "Go to (erased) in May.",
    )


@pytest.mark.parametrize("name", ["cases.csv", "cases.jsonl", "cases.xlsx"])
def test_a_users_cases_go_from_an_export_of_the_cases(make_agent, name):
    agent = make_agent(cases=desk.cases(5))
    agent.feedback(agent.run(f"My bill from {MARK}", user="ann").id, expected="billing")
    agent.cases.export(agent.folder / name, with_users=True)
    assert name in holding(agent.folder)
    agent.erasure.erase("ann")
    assert (holding(agent.folder), make_agent(folder="other").cases.add(agent.folder / name).added) == (set(), 5)


def test_the_operators_own_files_and_another_agents_backup_are_left_alone(make_agent):
    agent, other = make_agent(), make_agent(folder="other")
    for each in (agent, other):
        each.run(f"I am from {MARK}", user="ann")
    (agent.folder / "diary.md").write_text(f"I am from {MARK}")
    other.exports.store(agent.folder / "other.jsonl")
    assert agent.erasure.erase("ann").files == ()
    assert holding(agent.folder) == {"diary.md", "other.jsonl"}


def test_a_damaged_backup_is_named_and_the_rest_is_erased(make_agent):
    agent = make_agent()
    agent.run(f"I am from {MARK}", user="ann")
    agent.exports.store(file := agent.folder / "backup.jsonl")
    file.write_text("".join(file.read_text().splitlines(keepends=True)[:-1]))
    with pytest.raises(InputError, match=r"backup\.jsonl.*delete it, and erase again"):
        agent.erasure.erase("ann")
    assert holding(agent.folder) == {"backup.jsonl"}


def test_the_copy_from_before_a_migration_goes_while_another_process_has_the_store_open(make_agent):
    agent = make_agent(database="sqlite:///kept.db")
    agent.run(f"I am from {MARK}", user="ann")
    agent._runtime.store._database.back_up("format-0001")
    assert "kept.db.format-0001.bak" in holding(agent.folder)
    with closing(sqlite3.connect(agent.folder / "kept.db")) as other:
        other.execute("SELECT count(*) FROM agent_runs").fetchall()
        agent.erasure.erase("ann")
        assert holding(agent.folder) == set()


@pytest.mark.parametrize("others", [0, 3])
def test_postgresql_keeps_no_dead_row_and_the_file_that_was_left_behind_is_erased(make_agent, postgres, others):
    agent = make_agent()
    for user in [*[MARK] * 5, *["bob"] * others]:
        agent.run(f"I am {user}", user=user)
    copy_store(agent.folder, url := postgres.new_database())

    with postgres.connect(url) as connection:
        connection.execute("CREATE VIEW dashboard AS SELECT status FROM agent_runs")

    def in_the_servers_files():
        with postgres.connect(url) as connection:
            connection.execute("CHECKPOINT")
            (number,) = connection.execute("SELECT oid FROM pg_database WHERE datname = current_database()").fetchone()
        return holding(postgres.folder / "data" / "base" / str(number))

    assert in_the_servers_files() and holding(agent.folder)
    assert reopen(agent).erasure.erase(MARK).runs == 5
    assert (in_the_servers_files(), holding(agent.folder)) == (set(), set())


def test_a_fact_that_was_added_under_a_name_with_a_space_goes_too(make_agent):
    agent = make_agent()
    agent.memory.add("home", MARK, user="dave ")
    assert holding(agent.folder)
    assert (agent.erasure.erase("dave").facts, holding(agent.folder)) == (1, set())


def test_the_operators_shared_correction_is_not_cut_out_of_other_users_answers(make_agent):
    agent = make_agent(script=["No idea", "Ask the treasury."])
    run = agent.run(f"Who refunds trips to {MARK}?", user="ann")
    agent.feedback(run.id, correction="Ask the treasury", share=True)
    theirs = agent.run("Who refunds trips?", user="bob")
    agent.erasure.erase("ann")
    assert (holding(agent.folder), agent.runs.get(theirs.id).output) == (set(), "Ask the treasury.")


class Quoting(ScriptedModel):
    """Repeats its input. While `holding` is set, a reply waits."""

    def __init__(self):
        super().__init__(lambda request: request.messages[-1].text)
        self.holding, self.reached = threading.Event(), threading.Event()

    async def complete(self, request):
        while self.holding.is_set():
            self.reached.set()
            await asyncio.sleep(0.01)
        return await super().complete(request)


@pytest.mark.slow
@pytest.mark.parametrize("job", ["improve", "eval"])
def test_a_job_that_is_under_way_stores_nothing_of_theirs_afterwards(make_agent, job):
    agent = make_agent(clients={"test:agent": (model := Quoting())})
    for case in desk.cases(20):
        agent.feedback(agent.run(f"{case['input']} in {MARK}", user="ann").id, expected=case["expected"])
    assert holding(agent.folder)
    model.holding.set()
    with ThreadPoolExecutor() as pool:
        running = pool.submit(getattr(agent, job))
        try:
            assert model.reached.wait(30)
            agent.erasure.erase("ann")
        finally:
            model.holding.clear()
    assert ("an end user was erased" in str(running.exception())) == (job == "improve")
    with closing(sqlite3.connect(agent.folder / ".asi/store.db")) as store:
        assert MARK not in "".join(store.iterdump())


def test_a_session_with_no_user_can_be_erased(make_agent):
    agent = make_agent(script=lambda request: "Noted")
    for session, place in (("one", MARK), ("two", "Tromso")):
        run = agent.run(f"My fern in {place} is ill", session=session)
        agent.feedback(run.id, expected=f"Ferns hate {place}", correction=f"Mind the heat in {place}")
        agent.memory.add("town", place, session=session)
    named = agent.run("Hello", user="bob", session="one")
    assert holding(agent.folder)
    erased = agent.erasure.erase_session("one")
    assert (erased.runs, erased.cases, holding(agent.folder)) == (1, 1, set())
    assert [case.expected for case in agent.cases.list()] == ["Ferns hate Tromso"]
    assert agent.runs.get(named.id).input == "Hello"
