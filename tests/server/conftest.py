import json
import shutil
import signal
from dataclasses import dataclass

import openai
import pytest
from playwright.sync_api import expect, sync_playwright

from agent_self_improvement import Agent
from agent_self_improvement.testing import ScriptedModel
from tests.helpers import desk, flows
from tests.helpers.cli import Cli


@dataclass
class Site:
    """`asi serve` as a real process, and the same agent as another process sees it."""

    agent: Agent
    port: int = 0

    def start(self):
        log = (self.agent.folder / "serve.log").open("a")
        self.process = Cli(self.agent.folder).fork("serve", "--port", self.port, "--json", stderr=log)
        self.link = json.loads(self.process.stdout.readline())["url"]
        self.url = self.link.partition("/#")[0].rstrip("/")
        self.port = int(self.url.rpartition(":")[2])

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        self.process.communicate(timeout=40)
        assert (self.process.returncode, "Traceback" in (self.agent.folder / "serve.log").read_text()) == (0, False)


@pytest.fixture
def make_site(tmp_path, serve):
    sites = []

    def make(script=desk.answer, backstory=desk.UNTAUGHT, workflow=None, folder="help-desk", **settings):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "office.py").write_text(flows.OFFICE)
        model = {"model": "openai-compatible:scripted", "base_url": serve(ScriptedModel(script)).url}
        settings = {"embeddings": False, "proposers": ["examples"], "cycles": {"enabled": False}, **model, **settings}
        site = Site(Agent.create(tmp_path / folder, backstory=backstory, **settings))
        if workflow:
            desk.adopt(site.agent, workflow=workflow)
        site.start()
        sites.append(site)
        return site

    yield make
    for site in sites:
        site.stop()


@pytest.fixture
def gateway(tmp_path, serve, connect, monkeypatch):
    """An agent on a provider's real SDK, OpenAI's client for its gateway, and the provider's loopback server."""

    def start(script=desk.answer, model="openai-compatible:scripted", **settings):
        for provider in ("GEMINI", "OPENAI", "ANTHROPIC"):
            monkeypatch.setenv(f"{provider}_API_KEY", "test-key-0123456789")
        (tmp_path / "office.py").write_text(flows.OFFICE)
        upstream, settings = serve(ScriptedModel(script)), {"embeddings": False, "proposers": ["examples"], **settings}
        agent = Agent.create(tmp_path, model, base_url=upstream.url, backstory="Ours.", **settings)
        client = openai.OpenAI(base_url=str(connect(agent).base_url.join("/v1")), api_key=agent.tokens.create("shop"))
        return agent, client, upstream

    return start


@pytest.fixture
def page(needs):
    """It fails the test on a script error, a breach of the security policy, or a request to another host."""
    chromium, faults = shutil.which("chromium") or shutil.which("google-chrome"), []
    needs(chromium, "Chromium is not on PATH.")
    expect.set_options(timeout=20_000)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page(viewport={"width": 1360, "height": 860})
        page.set_default_timeout(20_000)
        page.on("pageerror", lambda error: faults.append(error.message))
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda request: request.url.startswith("http://127.0.0.1:") or faults.append(request.url))
        yield page
    assert faults == []
