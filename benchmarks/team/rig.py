"""A loopback model and a client that cost almost nothing, as they share the cores with what is measured."""

import asyncio
import json
import re
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from urllib.parse import urlsplit

import psutil

from agent_self_improvement import Agent
from tests.helpers.cli import Cli

QUESTION = {"model": "m", "messages": [{"role": "user", "content": "I was charged twice."}]}
COMPLETION = {
    "id": "1",
    "object": "chat.completion",
    "created": 1,
    "model": "m",
    "choices": [{"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": "billing"}}],
    "usage": {"prompt_tokens": 20, "completion_tokens": 1, "total_tokens": 21},
}


def message(first_line, value, headers=""):
    body = json.dumps(value)
    return (
        f"{first_line}\r\n{headers}Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()
    )


async def read_message(reader):
    head = await reader.readuntil(b"\r\n\r\n")
    return head, await reader.readexactly(int(re.search(rb"(?i)content-length: (\d+)", head)[1]))


def start_model(seconds=0.0):
    async def answer(reader, writer):
        try:
            while await read_message(reader):
                await asyncio.sleep(seconds)
                writer.write(message("HTTP/1.1 200 OK", COMPLETION))
        except (asyncio.IncompleteReadError, ConnectionError):
            writer.close()

    loop = asyncio.new_event_loop()
    server = loop.run_until_complete(asyncio.start_server(answer, "127.0.0.1", 0, backlog=512))
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"


def make_agent(folder, model_url, database, **settings):
    common = {"base_url": model_url, "database": database, "embeddings": False, "cycles": {"enabled": False}}
    return Agent.create(folder, "openai-compatible:m", **common, **settings)


@contextmanager
def stopping(*processes):
    try:
        yield
    finally:
        for process in processes:
            process.terminate()
        for process in processes:
            process.communicate()


@contextmanager
def serving(folder, model_url, database, **settings):
    agent = make_agent(folder, model_url, database, **settings)
    server = Cli(folder).start("serve", "--port", 0, "--json", stderr=subprocess.DEVNULL)
    with stopping(server):
        port = urlsplit(json.loads(server.stdout.readline())["url"]).port
        yield agent, Target(psutil.Process(server.pid), port, agent.tokens.create("load"))


def check_stored(agent, acknowledged):
    stored = {run.id for run in agent.runs.list(10**6) if (run.status, run.output) == ("completed", "billing")}
    lost, fault = {*acknowledged} - stored, agent.audit.find_break()
    print(f"Of {len(acknowledged):,} acknowledged runs, {len(lost)} are missing. Audit log: {fault or 'intact'}.")
    assert acknowledged and not lost and not fault


@dataclass
class Round:
    latencies: list = field(default_factory=list)
    ids: list = field(default_factory=list)
    """Of the replies that held the model's answer."""
    errors: int = 0
    seconds: float = 0
    cpu_seconds: float = 0

    @property
    def rate(self):
        return len(self.ids) / self.seconds

    @property
    def cpu_ms(self):
        return 1000 * self.cpu_seconds / len(self.ids)


@dataclass
class Target:
    """A server that takes chat completions."""

    process: psutil.Process
    port: int
    token: str = "none"

    def hammer(self, clients, seconds):
        """Each client sends one request after another, until the time is up or the server is gone."""
        headers = f"Host: localhost\r\nAuthorization: Bearer {self.token}\r\n"
        request = message("POST /v1/chat/completions HTTP/1.1", QUESTION, headers)
        found, started, cpu = Round(), time.perf_counter(), self._cpu_seconds()

        async def client():
            reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
            with suppress(asyncio.IncompleteReadError, ConnectionError):
                while (sent := time.perf_counter()) < started + seconds:
                    writer.write(request)
                    head, body = await read_message(reader)
                    if b" 200 " in head[:13] and b"billing" in body:
                        found.latencies.append(time.perf_counter() - sent)
                        found.ids.append(json.loads(body)["id"])
                    else:
                        found.errors += 1
            writer.close()

        async def all_clients():
            await asyncio.gather(*(client() for _ in range(clients)))

        asyncio.run(all_clients())
        found.seconds, found.cpu_seconds = time.perf_counter() - started, self._cpu_seconds() - cpu
        return found

    def _cpu_seconds(self):
        return sum(self.process.cpu_times()[:2])
