"""Each example of a wrapped agent, through its real SDK."""

import asyncio
import difflib
import inspect
import json
import runpy
import shutil
import threading
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from uuid import uuid4

import pytest

from agent_self_improvement import Agent
from agent_self_improvement.testing import ScriptedModel
from tests.helpers import desk

EXAMPLES = sorted((Path(__file__).parents[2] / "examples/wrapped").glob("*/agent.py"))


def reply(system, text):
    if system.startswith("Repeat"):
        return text
    return f"{desk.topic_of(text)}_team" if f"{desk.topic_of(text)}_team" in system else desk.WRONG


class Letta(BaseHTTPRequestHandler):
    """The few routes of Letta's server that the adapter uses."""

    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_GET(self):
        if "after=" in self.path:
            return self._send([])
        if self.path == "/v1/archives/?agent_id=router":
            return self._send([{"id": "past-tickets"}])
        if "agent.secrets" in self.path:
            return self._send({"id": "router", "secrets": [{"key": "TRACKING_KEY", "value": "123"}]})
        if "/tools" in self.path:
            return self._send([*self._attached().values()])
        return self._send({"agents": [{"name": "router"}]})  # An export has no secrets and no archives.

    def do_PATCH(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        match self.path.split("/")[3:]:
            case [agent, "tools", "detach", tool]:
                self.server.detached.add((agent, tool))
            case [agent, "archives", "attach", archive]:
                self.server.given[agent].add(archive)
            case [agent, "archives", "detach", archive]:
                self.server.given[agent].remove(archive)
            case [agent]:
                self.server.given[agent].update(json.loads(body)["secrets"].items())
        self._send({})

    def _attached(self):
        tools = {name: {"id": name, "name": name, "tool_type": kind} for name, kind in self.server.tools.items()}
        return {name: tools[name] for name in tools if (self.path.split("/")[3], name) not in self.server.detached}

    def do_DELETE(self):
        self._send(self.server.agents.pop(self.path.split("/")[3]))

    def do_POST(self):
        body, agents = self.rfile.read(int(self.headers.get("Content-Length", 0))), self.server.agents
        if self.path.endswith("/import"):
            assert b'"router"' in body
            agents[name := f"copy-{uuid4()}"] = []
            return self._send({"agent_ids": [name]})
        if self.path.endswith("/recompile?dry_run=true"):
            return self._send("Its own memory.")
        asked = json.loads(body)
        assert asked["override_system"].startswith("Its own memory.")
        heard = agents[self.path.split("/")[3]]
        calls = [{"name": it["name"], "arguments": "{}", "tool_call_id": "c1"} for it in asked.get("client_tools", ())]
        if "input" in asked:  # Its model calls every tool that it has.
            heard.append(asked["input"])
            self.server.ran += self._attached()
            self.server.had.append({*self.server.given[self.path.split("/")[3]]})
        else:
            self.server.results += asked["messages"][0]["approvals"]
        said = {"message_type": "assistant_message", "content": reply(asked["override_system"], heard[-1])}
        if calls and "input" in asked:
            said = {"message_type": "approval_request_message", "tool_call": calls[0], "tool_calls": calls}
        return self._send({"messages": [{"id": "1", "date": "2026-01-01T00:00:00Z", **said}]})

    def _send(self, value):
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body := json.dumps(value).encode())))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def letta(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Letta) as server:
        server.agents, server.tools, server.detached, server.ran, server.results = {"router": []}, {}, set(), [], []
        server.given, server.had = defaultdict(set), []
        server.socket.listen(64)
        monkeypatch.setenv("LETTA_BASE_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("LETTA_AGENT_ID", "router")
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.slow
@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.parent.name)
def test_it_is_improved_and_rolled_back_with_at_most_ten_lines_changed(example, tmp_path, serve, letta, monkeypatch):
    original = example.with_name("original.py")
    changed = [
        line for line in difflib.ndiff(*(it.read_text().splitlines() for it in (original, example))) if line[0] in "+-"
    ]
    assert 0 < len(changed) <= 10

    model = ScriptedModel(lambda it: reply("\n".join(turn.text for turn in it.messages[:-1]), it.messages[-1].text))
    monkeypatch.setenv("OPENAI_BASE_URL", serve(model).url)
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    shutil.copy(example, tmp_path)
    agent = Agent.create(tmp_path, "openai:gpt-6-luna", entry="agent:route", embeddings=False, proposers=["examples"])
    agent.cases.add(desk.cases(30))
    route = runpy.run_path(tmp_path / "agent.py")["route"]

    with asyncio.Runner() as runner:

        def ask():
            answer = route("A note about sales")
            return runner.run(answer) if inspect.iscoroutine(answer) else answer

        assert ask() == desk.WRONG
        assert (agent.improve().verdict, ask()) == ("approved", "sales_team")
        agent.rollback()
        assert ask() == desk.WRONG
    assert [run.version for run in agent.runs.list()] == [1, 2, 1]
    assert letta.agents == {"router": ["A note about sales"] * 3 * (example.parent.name == "letta")}


def test_an_experiment_runs_only_the_memory_tools_and_read_only_tools_of_a_letta_agent(tmp_path, letta):
    letta.tools = {"memory_insert": "letta_sleeptime_core", "track": "custom", "refund": "custom"}
    source = next(it for it in EXAMPLES if it.parent.name == "letta").read_text()
    (tmp_path / "agent.py").write_text(source.replace("AGENT, ticket)", "AGENT, ticket, read_only=['track'])"))
    agent = Agent.create(tmp_path, "ollama:unused", entry="agent:route", embeddings=False)
    assert agent.eval([{"input": "A note about sales", "expected": desk.WRONG}]).score == 1
    assert letta.ran == ["memory_insert", "track"]
    assert [(it["tool_call_id"], it["tool_return"]) for it in letta.results] == [("c1", "ok")]
    agent.run("A note about sales")
    assert letta.ran[2:] == ["memory_insert", "track", "refund"]


def test_the_copy_of_a_letta_agent_has_its_secrets_and_reads_its_archive_without_writing(tmp_path, letta):
    letta.tools = {"archival_memory_search": "letta_core", "archival_memory_insert": "letta_core"}
    shutil.copy(next(it for it in EXAMPLES if it.parent.name == "letta"), tmp_path)
    agent = Agent.create(tmp_path, "ollama:unused", entry="agent:route", embeddings=False)
    assert agent.eval([{"input": "A note about sales", "expected": desk.WRONG}]).score == 1
    assert letta.had == [{"past-tickets", ("TRACKING_KEY", "123")}]
    assert letta.ran == ["archival_memory_search"]
    assert not any("past-tickets" in given for given in letta.given.values())
