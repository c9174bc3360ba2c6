"""A write is on the disk before it is acknowledged."""

import os

import pytest

from agent_self_improvement._util.files import write_text
from agent_self_improvement.workflows.engine.queue_database import open_engine

pytestmark = pytest.mark.slow

FULL = 2


def test_sqlite_syncs_each_commit_of_the_store_and_the_queue(make_agent, tmp_path):
    with make_agent(database="sqlite:///store.db")._runtime.store.write() as uow:
        assert uow.state.connection.exec_driver_sql("PRAGMA synchronous").scalar() == FULL
    with open_engine(f"sqlite:///{tmp_path}/queue.db").connect() as queue:
        assert queue.exec_driver_sql("PRAGMA synchronous").scalar() == FULL


@pytest.mark.parametrize(("configured", "used"), [("off", "on"), ("remote_apply", "remote_apply")])
def test_postgresql_waits_for_its_log_however_the_server_is_set(make_agent, postgres, configured, used):
    url = postgres.new_database()
    with postgres.connect() as connection:
        connection.execute(f"ALTER DATABASE {url.rpartition('/')[2]} SET synchronous_commit = {configured}")
    runtime = make_agent(database=url)._runtime
    with runtime.store.write() as uow:
        assert uow.state.connection.exec_driver_sql("SHOW synchronous_commit").scalar() == used
    engine = open_engine(runtime.folder.queue_url(runtime.settings))
    for _ in range(2):  # The second finds it as the pool's rollback left it.
        with engine.connect() as queue:
            assert queue.exec_driver_sql("SHOW synchronous_commit").scalar() == used
    engine.dispose()


def test_an_acknowledged_run_survives_a_crash_of_a_server_that_commits_lazily(make_agent, postgres):
    url = postgres.new_database()
    with postgres.connect() as connection:
        connection.execute(f"ALTER DATABASE {url.rpartition('/')[2]} SET synchronous_commit = off")
    run = make_agent(database=url).run("My bill is wrong")
    postgres.stop()
    postgres.start()
    with postgres.connect(url) as connection:
        assert connection.execute("SELECT id, status FROM agent_runs").fetchall() == [(run.id, "completed")]


def test_a_file_is_synced_before_it_takes_the_old_ones_place_and_its_folder_after(tmp_path, monkeypatch):
    (file := tmp_path / "backstory.md").write_text("old")
    synced, fsync = [], os.fsync

    def noting(descriptor):
        synced.append((os.fstat(descriptor).st_ino, file.read_text()))
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", noting)
    write_text(file, "new")
    assert synced == [(file.stat().st_ino, "old"), (tmp_path.stat().st_ino, "new")]
