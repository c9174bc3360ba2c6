"""A database whose sockets stay open while it says nothing, and one that is not up yet."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from agent_self_improvement import Agent
from agent_self_improvement._util import postgresql_watchdog as watchdog
from agent_self_improvement.contracts.errors import StoreError, StoreUnreachable
from tests.helpers.cli import Cli
from tests.helpers.postgres import PASSWORD
from tests.helpers.slow_link import SlowLink

HELLO = {"input": "Hello"}
CHAT = {"messages": [{"role": "user", "content": "Hello"}]}


@pytest.fixture
def link(postgres, monkeypatch):
    monkeypatch.setattr(watchdog, "SECONDS_BEFORE_A_CHECK", 0.2)
    monkeypatch.setitem(watchdog.CONNECTION_DEFAULTS, "connect_timeout", "2")
    yield (link := SlowLink(postgres.port))
    link.close()


@pytest.fixture
def agent(make_agent, postgres, link):
    return make_agent(database=link.leading_to(postgres.new_database()))


def test_requests_get_503_while_the_server_stays_alive_and_then_recovers(agent, connect, link):
    api, shop = connect(agent), {"Authorization": f"Bearer {agent.tokens.create('shop')}"}
    before = api.post("/api/runs", json=HELLO).json()["run_id"]
    link.freeze()
    with ThreadPoolExecutor(40) as pool:
        sent = [pool.submit(api.get, path) for path in ("/readyz", "/api/runs")]
        sent += [pool.submit(api.post, "/api/runs", json=HELLO | {"queue": queue}) for queue in (False, True)]
        sent += [pool.submit(api.post, "/v1/chat/completions", json=CHAT, headers=shop) for _ in range(30)]
        continued = {"input": "And?", "previous_response_id": before}
        sent += [pool.submit(api.post, "/v1/responses", json=continued)]
        time.sleep(0.5)
        assert (api.get("/healthz").status_code, any(each.done() for each in sent)) == (200, False)
        refused = [each.result() for each in sent]
    assert {(each.status_code, "Retry-After" in each.headers, PASSWORD in each.text) for each in refused} == {
        (503, True, False)
    }
    link.thaw()
    assert any(api.get("/readyz").status_code == 200 or time.sleep(0.05) for _ in range(200))
    after = api.post("/api/runs", json=HELLO).json()["run_id"]
    assert [(run.id, run.status) for run in agent.runs.list()] == [(after, "completed"), (before, "completed")]


def test_a_command_fails_and_does_not_hang(agent, link):
    link.freeze()
    with pytest.raises(StoreError):
        Agent.open(agent.folder)


def test_a_slow_statement_is_let_finish_but_not_for_ever(agent, monkeypatch):
    with agent._runtime.store.read() as uow:
        assert uow.state.connection.exec_driver_sql("SELECT 1 FROM pg_sleep(0.8)").scalar() == 1
    monkeypatch.setattr(watchdog.WatchedConnection, "longest_seconds", 0.3)
    with pytest.raises(StoreError), agent._runtime.store.read() as uow:
        uow.state.connection.exec_driver_sql("SELECT pg_sleep(10)")


def test_a_connection_that_died_in_silence_is_replaced(agent, link):
    link.cut_silently()
    assert agent.run("Hello").status == "completed"


def test_a_worker_waits_for_a_database_that_is_not_up_yet(tmp_path, serve, postgres):
    options = {"base_url": serve().url, "embeddings": False, "database": postgres.new_database()}
    run = (agent := Agent.create(tmp_path, "openai-compatible:x", **options)).runs.enqueue("Hello")
    postgres.stop()
    try:
        worker = Cli(tmp_path).fork("worker", "--until-idle", "--log-json")
        first = json.loads(worker.stderr.readline())
    finally:
        postgres.start()
    worker.communicate(timeout=60)
    assert (first["event"], worker.returncode, agent.runs.get(run.id).status) == ("store_failed", 0, "completed")


def test_a_wrong_password_is_not_worth_waiting_for(tmp_path, postgres):
    with pytest.raises(StoreError) as raised:
        Agent.create(tmp_path, "openai:gpt-5", database=postgres.new_database().replace(PASSWORD, "wrong"))
    assert not isinstance(raised.value, StoreUnreachable)
