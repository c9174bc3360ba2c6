import shutil
import sqlite3
from contextlib import closing
from itertools import count
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import create_engine

from agent_self_improvement import Agent
from agent_self_improvement.agent_folder.database_urls import for_the_driver
from agent_self_improvement.composition_root import create_runtime_family
from agent_self_improvement.contracts.errors import InputError, StoreError
from agent_self_improvement.storage import schema, tables
from agent_self_improvement.testing.suites import (
    CopyingContract,
    LiveStoreContract,
    MemoryStoreContract,
    RatingRepositoryContract,
    SchemaManagerContract,
    ServingContract,
    StoreContract,
    WorkersContract,
)
from tests.helpers import desk
from tests.helpers.forked import Forked

FACTORY = create_runtime_family("default").persistence_factory
MIGRATIONS = Path(schema.__file__).with_name("migrations")


@pytest.fixture
def url(tmp_path):
    return f"sqlite:///{tmp_path}/store.db"


class TestEachDatabase(
    CopyingContract,
    WorkersContract,
    LiveStoreContract,
    MemoryStoreContract,
    RatingRepositoryContract,
    SchemaManagerContract,
    ServingContract,
    StoreContract,
):
    @pytest.fixture
    def new_url(self, database, request, tmp_path):
        names = count()
        if database:
            return lambda: for_the_driver(request.getfixturevalue("postgres").new_database(), None)
        return lambda: f"sqlite:///{tmp_path}/{next(names)}.db"

    @pytest.fixture
    def url(self, database, new_url):
        return for_the_driver(database, None) if database else new_url()

    @pytest.fixture
    def schema_manager(self, url):
        return FACTORY.create_schema_manager(url)

    @pytest.fixture
    def store(self, url):
        with closing(FACTORY.create_store(url)) as store:
            yield store

    @pytest.fixture
    def other_store(self, new_url):
        with closing(FACTORY.create_store(new_url())) as store:
            yield store

    @pytest.fixture
    def ratings(self, store):
        with store.write() as uow:
            yield uow.ratings


def test_the_migrations_build_just_the_declared_tables(url):
    FACTORY.create_store(url).close()
    with create_engine(url).connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), tables.metadata) == []
    scripts = ScriptDirectory(MIGRATIONS)
    assert tuple(script.revision for script in scripts.walk_revisions())[::-1] == schema.REVISIONS


@pytest.mark.slow
def test_the_views_list_each_kind_of_artifact_by_version(make_agent):
    agent = make_agent(cases=desk.cases(60))
    agent.improve()
    with closing(sqlite3.connect(agent.folder / ".asi/store.db")) as database:
        listed = database.execute("SELECT version, name FROM prompt_versions ORDER BY 1, 2").fetchall()
    assert listed == [(1, "backstory"), (2, "backstory"), (2, "examples")]


def test_a_store_from_a_newer_release_is_refused_untouched(make_agent):
    folder = make_agent().folder
    with closing(sqlite3.connect(folder / ".asi/store.db")) as database, database:
        database.execute("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(StoreError, match=r"newer release.*Upgrade"):
        Agent.open(folder)


def test_a_corrupt_store_is_named(tmp_path, url):
    (tmp_path / "store.db").write_bytes(b"not a database" * 100)
    with pytest.raises(StoreError, match=r"store\.db failed.*backup"):
        FACTORY.create_store(url)


def test_another_kind_of_database_is_refused_without_repeating_its_password(tmp_path):
    with pytest.raises(InputError, match="SQLite or PostgreSQL") as raised:
        Agent.create(tmp_path, "ollama:x", database="mysql://me:hunter2@127.0.0.1/db")
    assert "hunter2" not in str(raised.value)
    assert list(tmp_path.iterdir()) == []


WORKER = """
import sys
from agent_self_improvement import Agent
from agent_self_improvement.testing import ScriptedModel
agent = Agent.open(sys.argv[1], clients={"test:agent": ScriptedModel(lambda request: "Hi")})
for number in range(25):
    assert agent.run("Hello").status == "completed"
    agent.cases.add([{"input": f"Case {number} of {sys.argv[2]}", "expected": "x"}])
"""


@pytest.mark.slow
def test_processes_create_and_share_one_store_at_once(tmp_path, database, monkeypatch):
    monkeypatch.setenv("ASI_DATABASE_URL", database or "")
    (tmp_path / "asi.toml").write_text('model = "test:agent"\n')
    workers = [Forked("-c", WORKER, tmp_path, name) for name in "abc"]
    errors = [worker.communicate()[1] for worker in workers]
    assert [worker.returncode for worker in workers] == [0, 0, 0], errors
    agent = Agent.open(tmp_path)
    assert (len(agent.runs.list(100)), len(agent.cases.list()), len(agent.cases.list("heldout"))) == (75, 75, 30)
    assert agent.audit.find_break() is None


def test_a_sqlite_store_is_backed_up_before_it_is_migrated(make_agent, tmp_path, monkeypatch):
    agent = make_agent()
    run = agent.run("Hello")
    today = schema.REVISIONS[-1]
    later = shutil.copytree(MIGRATIONS, tmp_path / "later/migrations")
    (later / "versions/9999.py").write_text(
        f'from alembic import op\nrevision, down_revision = "9999", "{today}"\n'
        'def upgrade(): op.execute("DELETE FROM run_events")'
    )
    monkeypatch.setattr(schema, "REVISIONS", (*schema.REVISIONS, "9999"))
    monkeypatch.setattr(schema, "__file__", str(tmp_path / "later/schema.py"))
    assert Agent.open(agent.folder).runs.get(run.id).events == ()
    with closing(sqlite3.connect(agent.folder / f".asi/store.db.format-{today}.bak")) as backup:
        assert backup.execute("SELECT count(*) FROM run_events").fetchone() == (len(run.events),)


def test_retention_gives_space_back(make_agent, monkeypatch):
    agent = make_agent(retention_days=1e-9)
    for number in range(20):
        agent.run(f"{number} " * 50_000)

    def size():
        with closing(sqlite3.connect(agent.folder / ".asi/store.db")) as database:
            database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        return (agent.folder / ".asi/store.db").stat().st_size

    before = size()
    assert agent.upkeep.tidy().runs_deleted == 20
    assert size() < before / 4
