"""An agent's page and worker, with `agent` as another process would see it."""

import asyncio
import json
import signal
import socket
import threading
from dataclasses import dataclass

import uvicorn

from agent_self_improvement import Agent
from agent_self_improvement._util import loop
from agent_self_improvement.server.app import create_app
from agent_self_improvement.server.main import configured
from tests.helpers.cli import Cli


@dataclass
class Site:
    """Served from a thread."""

    agent: Agent
    port: int = 0
    secret = "the-operators-secret"

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def start(self):
        listener = socket.create_server(("127.0.0.1", self.port))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.port, self._stopping = listener.getsockname()[1], asyncio.Event()
        self.link, served = f"{self.url}/#token={self.secret}", Agent.open(self.agent.folder)
        self._server = uvicorn.Server(configured(create_app(served, self.secret, (), self._stopping.is_set)))
        self._working = loop.start(served.worker.work(self._stopping))
        self._thread = threading.Thread(target=self._server.run, args=([listener],), daemon=True)
        self._thread.start()

    def stop(self):
        async def stop_the_worker():
            self._stopping.set()

        loop.start(stop_the_worker())
        self._server.should_exit = True
        self._thread.join(40)
        self._working.result(40)


class ProcessSite(Site):
    """`asi serve` as a real process, for where killing it or reading its log is the point."""

    def start(self):
        log = (self.agent.folder / "serve.log").open("a")
        self.process = Cli(self.agent.folder).fork("serve", "--port", self.port, "--json", stderr=log)
        self.link = json.loads(self.process.stdout.readline())["url"]
        self.port = int(self.link.partition("/#")[0].rstrip("/").rpartition(":")[2])

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        self.process.communicate(timeout=40)
        assert (self.process.returncode, "Traceback" in (self.agent.folder / "serve.log").read_text()) == (0, False)
