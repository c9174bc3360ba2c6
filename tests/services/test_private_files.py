"""What holds users' text is for its owner alone, and no export holds a key."""

import os
import stat

import pytest

from agent_self_improvement import Agent
from agent_self_improvement.implementations.workflow.queue_database import open_engine
from tests.helpers import desk
from tests.helpers.flows import reopen


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def open_to_others(folder):
    paths = (path for path in folder.rglob("*") if stat.S_IMODE(path.stat().st_mode) & 0o077)
    return {path.relative_to(folder).as_posix() for path in paths}


def write_everything(agent):
    folder = agent.folder
    agent.run("My bill is wrong", user="ann")
    agent.reports.write(agent.reports.get(agent.improve().proposal_id), folder / "report.html")
    agent.reports.write_scores(agent.eval(), folder / "scores.xml", ".xml")
    agent.exports.store(folder / "store.jsonl.gz")
    agent.exports.version(folder / "exported", with_users=True)
    with open_engine(agent._runtime.folder.queue_url(agent._runtime.settings)).connect() as queue:
        queue.exec_driver_sql("CREATE TABLE tickets (id)")


@pytest.mark.parametrize("store", [None, "sqlite:///elsewhere.db"])
def test_all_but_the_settings_is_private(make_agent, store):
    agent = make_agent(cases=desk.cases(60), database=store)
    (agent.folder / "cases.csv").write_text("An earlier export, open to all")
    write_everything(agent)
    for name in ("cases.csv", "cases.xlsx"):
        agent.cases.export(agent.folder / name)
    assert open_to_others(agent.folder) == {"asi.toml"}


def test_what_an_earlier_release_wrote_is_made_private_on_opening(make_agent):
    write_everything(agent := make_agent(cases=desk.cases(60)))
    (agent.folder / ".asi" / "outputs").unlink()
    for name in (".env", "notes.md"):
        (agent.folder / name).write_text("")
    for path in agent.folder.rglob("*"):
        path.chmod(0o755 if path.is_dir() else 0o644)
    reopen(agent)
    assert open_to_others(agent.folder) == {"asi.toml", "notes.md"}

    (agent.folder / "report.html").chmod(0o644)
    assert Agent.open(agent.folder) and "report.html" in open_to_others(agent.folder)  # That was the operator's choice.
