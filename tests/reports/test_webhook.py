"""The webhook, against an endpoint on the loopback address."""

import asyncio
import hmac
import json
import logging
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from agent_self_improvement.contracts.errors import AgentFailure, InputError
from agent_self_improvement.doctor import findings as doctor
from agent_self_improvement.reports.webhook import outbox
from agent_self_improvement.testing import call
from agent_self_improvement.versions import activation
from tests.helpers import desk, flows, live
from tests.helpers.cli import Cli

ON = {"url_variable": "HOOK_URL"}
SECRET_PATH = "/hooks/t0ps3cret"


class Endpoint(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.posts, self.status, self.is_awake = [], 200, threading.Event()
        self.is_awake.set()
        self.url = f"http://127.0.0.1:{self.server_port}{SECRET_PATH}"

    @property
    def bodies(self):
        return [json.loads(body) for _, body in self.posts]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.posts.append((self.headers, self.rfile.read(int(self.headers["Content-Length"]))))
        self.server.is_awake.wait()
        if self.server.status:
            self.send_response(self.server.status)
            self.send_header("Location", self.server.url)
            self.end_headers()

    def log_message(self, *arguments):
        pass


@pytest.fixture
def endpoint(monkeypatch):
    with Endpoint() as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        monkeypatch.setenv("HOOK_URL", server.url)
        yield server
        server.is_awake.set()
        server.shutdown()


def settle(agent):
    agent._runtime.webhook_outbox.linger(20)


def test_reviews_and_rollbacks_are_announced_in_order_and_signed(make_agent, endpoint, monkeypatch):
    monkeypatch.setenv("HOOK_KEY", "sesame")
    agent = make_agent(live.OLD, script=live.say, folder="<!here>", webhook=ON | {"secret_variable": "HOOK_KEY"})
    for _ in range(10):
        live.rate(agent, 1)
    proposal = desk.adopt(agent, backstory=live.NEW).proposal_id
    for _ in range(10):
        live.rate(agent, 0)
    agent.rollback(2)
    settle(agent)
    review, by_watch, by_operator = endpoint.bodies
    assert review["text"] == f"&lt;!here&gt;: {proposal} waits for review. Next: `asi report {proposal}`"
    assert (review["event"], review["proposal_id"]) == ("review", proposal)
    assert [(each["event"], each["actor"], each["version"]) for each in (by_watch, by_operator)] == [
        ("rollback", "watch", 1),
        ("rollback", "operator", 2),
    ]
    for headers, body in endpoint.posts:
        assert headers["X-Asi-Signature"] == "sha256=" + hmac.new(b"sesame", body, "sha256").hexdigest()


def test_a_question_is_announced_without_the_users_text_and_the_run_does_not_wait(office, endpoint):
    endpoint.is_awake.clear()
    agent, _ = office([call("request_guidance", question="Zanzibar?")], None, ["request_guidance"], webhook=ON)
    run = agent.run("zanzibar", user="zanzibar", session="zanzibar")
    (body,) = flows.until(lambda: endpoint.bodies)
    assert (body["event"], body["run_id"], body["question_id"]) == ("question", run.id, agent.questions.list()[0].id)
    assert "zanzibar" not in json.dumps(body).lower()
    assert agent._runtime.webhook_outbox._thread.is_alive(), "the endpoint has yet to answer"
    endpoint.is_awake.set()
    settle(agent)


@pytest.mark.parametrize(
    ("breaker", "reply", "times"),
    [("failures", AgentFailure("broke"), 1), ("calls_a_day", "Hi", 1), ("calls_a_run", call("echo", value=1), 3)],
)
def test_a_breaker_is_announced_once_for_each_time_that_it_trips(office, endpoint, breaker, reply, times):
    agent, _ = office([reply] * 9, breakers={breaker: 1}, webhook=ON)
    for _ in range(3):
        agent.run("Hello")
    settle(agent)
    assert [(body["event"], body["breaker"]) for body in endpoint.bodies] == [("breaker", breaker)] * times


def test_neither_history_nor_an_undone_transaction_is_announced(make_agent, endpoint):
    agent = make_agent(webhook=ON)
    section = '[webhook]\nurl_variable = "HOOK_URL"'
    desk.adopt(flows.reopen(agent, (), (section, "# off")), backstory="Better.")
    agent = flows.reopen(agent, (), ("# off", section))
    with pytest.raises(RuntimeError), agent._runtime.store.write() as uow:
        activation.roll_back(uow, None, "watch", "")
        raise RuntimeError
    agent.rollback()
    settle(agent)
    assert [(body["event"], body["actor"]) for body in endpoint.bodies] == [("rollback", "operator")]


@pytest.mark.parametrize(("status", "cause"), [(500, "status 500"), (307, "redirects"), (None, "no answer")])
def test_a_failing_endpoint_is_rested_reported_and_tried_again(make_agent, endpoint, caplog, status, cause):
    caplog.set_level(logging.INFO)
    endpoint.status, agent = status, make_agent(webhook=ON)
    desk.adopt(agent, backstory="Better.")
    agent.rollback()
    settle(agent)
    assert (len(endpoint.posts), cause in agent.status.next_steps[0]) == (1, True)
    stored = b"".join(file.read_bytes() for file in (agent.folder / ".asi").iterdir())
    assert (SECRET_PATH.encode() in stored, SECRET_PATH in caplog.text) == (False, False)
    endpoint.status = 204
    assert "no announcement waits" in doctor._webhook(agent._runtime)
    failed, again, rollback = (body["id"] for body in endpoint.bodies)
    assert (failed == again != rollback, "webhook" in str(agent.status.next_steps)) == (True, False)


async def test_a_worker_sends_what_another_process_could_not(make_agent, endpoint, monkeypatch):
    monkeypatch.setattr(outbox, "FIRST_BACKOFF_SECONDS", 0.2)
    monkeypatch.delenv("HOOK_URL")
    agent = make_agent(webhook=ON)
    agent.propose(backstory="Better.")
    settle(agent)
    assert any("HOOK_URL is not set" in step for step in agent.status.next_steps)
    monkeypatch.setenv("HOOK_URL", endpoint.url)
    working = asyncio.create_task(flows.reopen(agent).worker.work(stop := asyncio.Event()))
    (body,) = await asyncio.to_thread(flows.until, lambda: endpoint.bodies)
    stop.set()
    await working
    assert body["event"] == "review"


def test_a_command_sends_before_it_ends_and_what_it_leaves_is_not_lost(make_agent, endpoint, monkeypatch):
    monkeypatch.setattr(outbox, "OVERDUE", outbox.timedelta(0))
    agent = make_agent(webhook=ON)
    desk.adopt(agent, backstory="Better.")
    settle(agent)
    endpoint.is_awake.clear()
    assert Cli(agent.folder).json("rollback")["version"] == 1
    assert "No process ran for long enough" in agent.status.next_steps[0]
    endpoint.status = None
    endpoint.is_awake.set()
    agent._runtime.webhook_outbox.deliver(at_once=True)
    assert [body["event"] for body in endpoint.bodies] == ["review", "rollback", "rollback"]


def test_a_url_in_place_of_its_variable_is_refused_and_not_repeated(make_agent, endpoint):
    with pytest.raises(InputError, match="name of an environment variable") as refusal:
        make_agent(webhook={"url_variable": endpoint.url})
    assert SECRET_PATH not in str(refusal.value)
