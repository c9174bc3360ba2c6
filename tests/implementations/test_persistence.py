import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import create_engine
from sqlalchemy.dialects import postgresql
from sqlalchemy.schema import CreateTable

from agent_self_improvement import Agent
from agent_self_improvement.composition_root import create_runtime_family
from agent_self_improvement.contracts.errors import InputError, StoreError
from agent_self_improvement.implementations import persistence
from agent_self_improvement.implementations.persistence import schema, tables
from agent_self_improvement.testing.suites import MemoryStoreContract, SchemaManagerContract, StoreContract
from tests.helpers import desk

FACTORY = create_runtime_family("default").persistence_factory


@pytest.fixture
def url(tmp_path):
    return f"sqlite:///{tmp_path}/store.db"


class TestSqlite(MemoryStoreContract, SchemaManagerContract, StoreContract):
    @pytest.fixture
    def schema_manager(self):
        return FACTORY.create_schema_manager()

    @pytest.fixture
    def store(self, url):
        with closing(FACTORY.create_store(url)) as store:
            yield store


def test_the_migrations_build_just_the_declared_tables(url):
    FACTORY.create_store(url).close()
    with create_engine(url).connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), tables.metadata) == []
    scripts = ScriptDirectory(f"{persistence.__path__[0]}/migrations")
    assert tuple(script.revision for script in scripts.walk_revisions())[::-1] == schema.REVISIONS


def test_a_sequence_is_a_big_serial_in_postgresql():
    assert "sequence BIGSERIAL" in str(CreateTable(tables.runs).compile(dialect=postgresql.dialect()))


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
    with pytest.raises(InputError, match="SQLite") as raised:
        Agent.create(tmp_path, "ollama:x", database="postgresql://me:hunter2@127.0.0.1/db")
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


def test_processes_create_and_share_one_store_at_once(tmp_path):
    (tmp_path / "asi.toml").write_text('model = "test:agent"\n')
    workers = [subprocess.Popen([sys.executable, "-c", WORKER, tmp_path, name]) for name in "abc"]
    assert [worker.wait() for worker in workers] == [0, 0, 0]
    agent = Agent.open(tmp_path)
    assert (len(agent.runs.list(100)), len(agent.cases.list()), len(agent.cases.list("heldout"))) == (75, 75, 30)
    assert agent.audit.find_break() is None
