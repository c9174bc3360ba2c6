"""Overload and outages, as a client of the API meets them."""

import asyncio
import json
import shutil
import socket
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, datetime
from itertools import count, takewhile

import httpx2
import pytest
from sqlalchemy import Engine, event, make_url

from agent_self_improvement import Agent
from agent_self_improvement._util import loop, processes
from agent_self_improvement._util.loop import wait_for
from agent_self_improvement.agent_folder.folder import AgentFolder
from agent_self_improvement.contracts.errors import ModelUnavailable, StoreError
from agent_self_improvement.storage.sqlite import SqliteDatabase
from agent_self_improvement.testing import ScriptedModel, call
from tests.helpers import desk
from tests.helpers.cli import Cli
from tests.helpers.postgres import PASSWORD

HELLO = {"input": "Hello"}
CHAT = {"messages": [{"role": "user", "content": "Hello"}]}


def keyed(key, token=None):
    return {"Idempotency-Key": key} | ({"Authorization": f"Bearer {token}"} if token else {})


def test_a_key_makes_one_run_however_often_it_is_sent(make_agent, connect, model, database):
    api = connect(agent := make_agent(database=database))
    shop = agent.tokens.create("shop")
    with ThreadPoolExecutor(6) as pool:
        replies = list(pool.map(lambda _: api.post("/api/runs", json=HELLO, headers=keyed("a", shop)).json(), range(6)))
    assert ({(each["run_id"], each["status"]) for each in replies}, len(model.requests)) == (
        {(replies[0]["run_id"], "completed")},
        1,
    )
    assert api.post("/api/runs", json={"input": "Other"}, headers=keyed("a", shop)).status_code == 409
    assert api.post("/api/runs", json=HELLO, headers=keyed("a")).json()["run_id"] != replies[0]["run_id"]
    first = api.post("/v1/chat/completions", json=CHAT, headers=keyed("b", shop)).json()
    again = api.post("/v1/chat/completions", json=CHAT | {"stream": True}, headers=keyed("b", shop)).text
    assert (first["id"] in again, '"no idea"' in again, len(model.requests)) == (True, True, 3)


def test_feedback_that_is_sent_again_late_does_not_undo_what_came_between(make_agent, connect):
    api = connect(agent := make_agent())
    path = f"/api/runs/{(run := agent.run('Hello')).id}/feedback"
    sent = [
        api.post(path, json={"rating": int(rating)}, headers=keyed(key)) for key, rating in ("a0", "b1", "a0", "a1")
    ]
    assert [each.status_code for each in sent] == [200, 200, 200, 409]
    assert [each.rating for each in agent.runs.feedback_on(run.id)] == [0, 1]


def test_a_full_queue_refuses_with_a_time_to_come_back(make_agent, connect):
    api = connect(agent := make_agent(limits={"queued_runs": 2}))
    sent = [api.post("/api/runs", json=HELLO | {"queue": True}, headers=keyed(key)) for key in "abca"]
    assert ([each.status_code for each in sent], sent[2].headers["Retry-After"]) == ([202, 202, 429, 202], "5")
    assert len(agent.runs.list()) == 2
    assert api.post("/api/runs", json=HELLO, headers=keyed("live")).json()["status"] == "completed"


def test_a_tokens_limit_holds_across_servers_and_binds_no_other(make_agent, connect):
    agent = make_agent(limits={"requests_a_token": 3})
    one, two, shop = connect(agent), connect(Agent.open(agent.folder)), keyed("k", agent.tokens.create("shop"))
    sent = [api.get("/v1/models", headers=shop) for api in (one, two, one, two)]
    assert ([each.status_code for each in sent], sent[-1].json()["error"]["code"]) == (
        [200, 200, 200, 429],
        "rate_limit_exceeded",
    )
    assert (0 < int(sent[-1].headers["Retry-After"]) <= 60, one.get("/v1/models").status_code) == (True, 200)


def test_a_busy_server_refuses_new_runs_and_still_answers_the_rest(make_agent, connect):
    has_begun, may_end = threading.Event(), threading.Event()

    class Held(ScriptedModel):
        async def complete(self, request):
            has_begun.set()
            await asyncio.to_thread(may_end.wait)
            return await super().complete(request)

    api = connect(make_agent(clients={"test:agent": Held(lambda request: "Hi")}, limits={"runs_a_server": 1}))
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(api.post, "/api/runs", json=HELLO)
        has_begun.wait(10)
        statuses = [api.post("/v1/chat/completions", json=CHAT).status_code, api.get("/api/runs").status_code]
        may_end.set()
    assert [*statuses, first.result().status_code, api.post("/api/runs", json=HELLO).status_code] == [
        429,
        200,
        200,
        200,
    ]


@pytest.mark.slow
def test_a_reader_that_reads_nothing_holds_nobody_up(make_agent, connect):
    api = connect(agent := make_agent(script=lambda request: ("x" * 50_000 + " ") * 160))
    body, head = json.dumps(HELLO), f"HTTP/1.1\r\nHost: localhost\r\nAuthorization: {api.headers['Authorization']}\r\n"
    stream = f"POST /api/runs/stream {head}Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n{body}"
    with ExitStack() as stack:
        for request in (f"GET /api/events {head}\r\n", stream):
            reader = stack.enter_context(socket.create_connection(("127.0.0.1", api.base_url.port)))
            reader.sendall(request.encode())
            assert reader.recv(12) == b"HTTP/1.1 200"
        assert api.post("/api/runs", json=HELLO).json()["status"] == "completed"
        assert [run.status for run in agent.runs.list()] == ["completed"] * 2


def test_service_resumes_by_itself_after_the_database_crashes(make_agent, connect, postgres):
    api = connect(agent := make_agent(database=postgres.new_database()))
    shop, before = keyed("k", agent.tokens.create("shop")), api.post("/api/runs", json=HELLO).json()
    postgres.stop()
    try:
        refused = [
            api.post("/api/runs", json=HELLO),
            api.post("/api/runs", json=HELLO, headers=shop),
            api.get("/readyz"),
        ]
        assert api.get("/healthz").status_code == 200
    finally:
        postgres.start()
    assert [(each.status_code, "Retry-After" in each.headers, PASSWORD in each.text) for each in refused] == [
        (503, True, False)
    ] * 3
    assert (api.get("/readyz").status_code, api.post("/api/runs", json=HELLO).json()["status"]) == (200, "completed")
    assert [run.id for run in agent.runs.list()][1:] == [before["run_id"]]


@pytest.mark.parametrize("took_effect", [False, True])
@pytest.mark.parametrize("failing", [2, 3, 4])
def test_a_run_outlives_any_one_commit_that_fails(office, monkeypatch, failing, took_effect):
    agent, model = office([call("send", what="note"), "Sent"])
    real, writes = SqliteDatabase.transaction, count(1)

    @contextmanager
    def flaky(self, *, write, keys=()):
        fails = write and next(writes) == failing
        with real(self, write=write) as connection:
            yield connection
            if fails and not took_effect:
                raise StoreError("The line dropped.")
        if fails:
            raise StoreError("The line dropped.")

    monkeypatch.setattr(SqliteDatabase, "transaction", flaky)
    run = agent.run("Send the note")
    assert (run.output, len(model.requests), (agent.folder / "trace.log").read_text()) == ("Sent", 2, "sent note\n")
    assert (agent.runs.get(run.id).events, next(writes) > failing) == (run.events, True)


def test_a_full_disk_acknowledges_nothing_and_loses_nothing(make_agent, connect):
    api, room = connect(agent := make_agent()), {"pages": 1}
    kept = api.post("/api/runs", json=HELLO).json()["run_id"]

    def limit(connection):  # SQLite then fails a write that needs a new page just as it does on a full disk.
        connection.exec_driver_sql(f"PRAGMA max_page_count={room['pages']}")

    event.listen(Engine, "begin", limit)
    try:
        refused = [
            api.post("/api/runs", json={"input": "Long " * 9000}),
            api.post(f"/api/runs/{kept}/feedback", json={"comment": "Long " * 9000}),
        ]
        assert [(each.status_code, "Free some space" in each.text) for each in refused] == [(503, True)] * 2
        assert ([run.id for run in agent.runs.list()], [*agent.runs.feedback_on(kept)]) == ([kept], [])
        room["pages"] = 10**6
        assert api.post("/api/runs", json={"input": "Long " * 9000}).json()["status"] == "completed"
    finally:
        event.remove(Engine, "begin", limit)


def test_a_providers_outage_is_named_and_ends_by_itself(make_agent, connect, no_backoff):
    script = [ModelUnavailable("test:agent is overloaded.")] * 2 + ["Back"]
    api = connect(make_agent(script=script, limits={"attempts": 1}, breakers={"failures": 2, "cooldown_seconds": 1e-6}))
    runs = [api.post("/api/runs", json=HELLO).json() for _ in script]
    assert [run["error"] or run["output"] for run in runs] == [*["test:agent is overloaded."] * 2, "Back"]


@pytest.mark.slow
def test_queued_runs_wait_while_the_failures_breaker_is_open(make_agent):
    down = ScriptedModel(lambda request: ModelUnavailable("It is down."))
    agent = make_agent(
        clients={"test:agent": down}, limits={"attempts": 1, "runs_a_worker": 2}, breakers={"failures": 3}
    )
    for _ in range(30):
        agent.runs.enqueue("Hello")
    wait_for(agent.worker.work(until_idle=True))
    assert 3 <= len(down.requests) == 30 - sum(run.status == "queued" for run in agent.runs.list()) <= 4


def test_an_experiment_and_a_schedule_wait_out_a_restart(make_agent, postgres):
    def crash_at_the_third(request):
        if len(model.requests) == 3:
            postgres.stop()
            threading.Timer(0.5, postgres.start).start()
            fired.append(loop.start(agent.worker._fire("daily", datetime.now(UTC))))
        return "sales_team"

    model, fired, daily = ScriptedModel(crash_at_the_third), [], {"daily": {"cron": "0 9 * * *", "input": "Report"}}
    agent = make_agent(clients={"test:agent": model}, database=postgres.new_database(), schedules=daily)
    assert (agent.eval(desk.cases(20)).errors, len(model.requests)) == (0, 20)
    fired[0].result(10)
    assert [run.input for run in agent.runs.list()] == ["Report"]


@pytest.mark.slow
def test_a_cycle_whose_ending_met_an_outage_holds_up_no_other(make_agent, monkeypatch):
    agent = make_agent(cases=desk.cases(60), cycles={"cooldown_minutes": 0})
    with agent._runtime.store.read() as uow:
        cycles = type(uow.cycles)
    save = cycles.save

    def all_but_endings(self, cycle):
        if cycle.ended_at:
            raise StoreError("The line dropped.")
        save(self, cycle)

    with monkeypatch.context() as outage:
        outage.setattr(cycles, "save", all_but_endings)
        with pytest.raises(StoreError):
            wait_for(agent.cycles.run_if_due())
    agent.cases.add(desk.cases(100, desk.TOPICS, 60))
    assert wait_for(agent.cycles.run_if_due()) is not None
    assert [cycle.ended_at is not None for cycle in agent.cycles.list()] == [True, True]


def test_a_machine_with_the_same_host_name_is_not_taken_for_this_one(needs, tmp_path):
    needs(processes.BOOT_ID.exists(), "Only Linux tells such machines apart.")
    (clones_boot_id := tmp_path / "boot_id").write_text("another machine")
    source = (
        "import pathlib, sys; from agent_self_improvement._util import processes;"
        "processes.BOOT_ID = pathlib.Path(sys.argv[1]); print(processes.LocalProcesses().name(), end='')"
    )
    gone = [
        subprocess.check_output([sys.executable, "-c", source, boot_id], text=True)
        for boot_id in (processes.BOOT_ID, clones_boot_id)
    ]
    assert [processes.LocalProcesses().has_ended(name) for name in gone] == [True, False]


def test_sigterm_ends_a_worker_whose_database_is_down(tmp_path, serve, postgres):
    has_begun, may_end = threading.Event(), threading.Event()
    upstream = serve(ScriptedModel(lambda request: has_begun.set() or (may_end.wait(20) and "Hi")))
    options = {"base_url": upstream.url, "embeddings": False, "database": postgres.new_database()}
    Agent.create(tmp_path, "openai-compatible:x", **options).runs.enqueue("Hello")
    impatient = (
        "import runpy; from agent_self_improvement.worker import worker; worker.LONGEST_STOP_SECONDS = 1;"
        "runpy.run_module('agent_self_improvement', run_name='__main__')"
    )
    worker = subprocess.Popen([sys.executable, "-c", impatient, "worker"], cwd=tmp_path, stderr=subprocess.PIPE)
    try:
        assert has_begun.wait(60)
        postgres.stop()
        try:
            may_end.set()
            worker.terminate()
            said = worker.communicate(timeout=15)[1].decode()
        finally:
            postgres.start()
    finally:
        worker.kill()
    assert (worker.returncode, "could not stop cleanly" in said, PASSWORD in said) == (1, True, False)


@pytest.mark.parametrize(
    ("url", "public", "password"),
    [
        ("postgres://asi@h/x?password=p@ss", "postgresql://asi@h/x", "p@ss"),
        ("postgresql://asi@srv:a%2Fb@h/x", "postgresql://asi%40srv@h/x", "a/b"),
        ("postgresql://h:1/x?password=p@ss&user=asi", "postgresql://h:1/x?user=asi", "p@ss"),
        ("postgresql://asi:a${b}'c@h/x", "postgresql://asi@h/x", "a${b}'c"),
    ],
)
def test_a_password_is_kept_whole_and_out_of_the_settings(tmp_path, url, public, password):
    (tmp_path / "asi.toml").write_text('model = "ollama:x"\n')
    AgentFolder(tmp_path).set_database(url)
    settings = (home := AgentFolder(tmp_path)).read_settings()
    assert (settings.database, make_url(home.database_url(settings)).password) == (public, password)


def test_a_damaged_row_is_named_as_that(make_agent, connect):
    api = connect(agent := make_agent())
    run = agent.run("Hello")
    with closing(sqlite3.connect(agent.folder / ".asi/store.db")) as store, store:
        store.execute("UPDATE agent_runs SET body = substr(body, 1, 30)")
    reply = api.get(f"/api/runs/{run.id}")
    assert (reply.status_code, "backup" in reply.text) == (503, True)


def test_the_sqlite_backup_recipe_restores_it_all(make_agent, needs, tmp_path):
    needs(shutil.which("sqlite3"), "The sqlite3 command is not on PATH.")
    run = (agent := make_agent()).run("Hello")
    subprocess.run(["sqlite3", ".asi/store.db", f".backup '{tmp_path}/backup.db'"], cwd=agent.folder, check=True)
    restored = shutil.copytree(agent.folder, tmp_path / "restored", ignore=shutil.ignore_patterns("store.db*"))
    shutil.copy(tmp_path / "backup.db", restored / ".asi/store.db")
    assert (Agent.open(restored).runs.get(run.id), Agent.open(restored).audit.find_break()) == (
        agent.runs.get(run.id),
        None,
    )


@pytest.mark.slow
def test_sigterm_lets_a_request_finish_and_every_log_line_is_json(tmp_path, serve, monkeypatch):
    has_begun, may_end = threading.Event(), threading.Event()
    upstream = serve(ScriptedModel(lambda request: has_begun.set() or (may_end.wait(20) and "Hi")))
    Agent.create(tmp_path, "openai-compatible:x", base_url=upstream.url, embeddings=False)
    monkeypatch.setenv("ASI_TOKEN", "the-secret-token")
    server = Cli(tmp_path).start("serve", "--port", 0, "--json", "--log-json")
    try:
        url = json.loads(server.stdout.readline())["url"]
        with ThreadPoolExecutor(1) as pool, httpx2.Client(base_url=url, timeout=30, trust_env=False) as api:
            asked = pool.submit(api.post, "/api/runs", json=HELLO, headers={"Authorization": "Bearer the-secret-token"})
            assert has_begun.wait(20)
            server.terminate()
            lines = [*takewhile(lambda line: "Stopping" not in line, server.stderr)]
            may_end.set()
            assert asked.result().json()["output"] == "Hi"
        lines += server.stderr
        assert server.wait(30) == 0
    finally:
        server.kill()
    (request,) = [entry for entry in map(json.loads, lines) if entry["message"] == "request"]
    assert ((request["path"], request["status"]), "secret" in "".join(lines)) == (("/api/runs", 200), False)
