"""What a release stored still opens."""

import gzip
import json
import shutil
from datetime import datetime, timedelta
from pathlib import Path
from types import SimpleNamespace

import pytest

from agent_self_improvement import Agent, transfer
from agent_self_improvement._util.loop import wait_for
from agent_self_improvement.contracts import records
from agent_self_improvement.storage import schema
from agent_self_improvement.testing import ScriptedModel
from tests.compatibility import make_store

FORMATS = sorted(Path(__file__).with_name("formats").iterdir())


def seen_in(fixture):
    return json.loads(gzip.decompress((fixture / "seen.json.gz").read_bytes()))


@pytest.fixture(params=FORMATS, ids=lambda path: path.name)
def fixture(request, monkeypatch):
    """With the clock set back to when it was made, since facts expire and tasks fade."""
    made_at = max(datetime.fromisoformat(entry["at"]) for entry in seen_in(request.param)["audit"])
    age = records.now() - made_at - timedelta(minutes=1)
    monkeypatch.setattr(records, "datetime", SimpleNamespace(now=lambda zone: datetime.now(zone) - age))
    return request.param


def test_every_format_has_a_fixture():
    assert tuple(path.name for path in FORMATS) == schema.REVISIONS


def cut_down_to(old, new):
    """Without the fields that have been added since."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {name: cut_down_to(old[name], new[name]) for name in old if name in new}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        is_one_set = all(isinstance(each, str) for each in (*old, *new)) and sorted(old) == sorted(new)
        return old if is_one_set else list(map(cut_down_to, old, new))
    return new


def check_whole(folder, fixture):
    agent, then = make_store.open_with_its_model(folder), seen_in(fixture)
    assert cut_down_to(then, make_store.seen_through_the_api(agent)) == then
    assert agent.audit.find_break() is None
    assert agent.memory.search("When do you open?")[0].value == "We open at ten."
    assert wait_for(agent.questions.answer(agent.questions.list()[0].id, "Blue")).output == "Told: Blue"
    assert (
        wait_for(agent.runs.settle(next(run.id for run in agent.runs.list() if run.status == "queued"))).output
        == "billing_team"
    )
    assert agent.rollback().version == 2


@pytest.mark.slow
def test_its_store_opens_whole_and_its_waiting_run_goes_on(fixture, tmp_path):
    shutil.copy(fixture / "settings.toml", tmp_path / "asi.toml")
    (tmp_path / ".asi").mkdir()
    (tmp_path / ".asi/store.db").write_bytes(gzip.decompress((fixture / "store.db.gz").read_bytes()))
    check_whole(tmp_path, fixture)


@pytest.mark.slow
def test_its_whole_export_imports_into_either_database(fixture, tmp_path, database, monkeypatch):
    monkeypatch.setenv("ASI_DATABASE_URL", database or "")
    transfer.restore(fixture / "store.jsonl.gz", tmp_path)
    check_whole(tmp_path, fixture)


def test_its_exported_version_loads(fixture):
    run = Agent.load(fixture / "exported", clients={"test:agent": ScriptedModel(make_store.script)}).run(
        "A note about sales"
    )
    assert (run.output, run.version) == ("sales_team", 3)
