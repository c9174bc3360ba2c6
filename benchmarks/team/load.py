"""One server under 100 clients, with a model that answers at once."""

import json
import subprocess
import sys
from contextlib import contextmanager
from urllib.parse import urlsplit

import psutil

from benchmarks.team import rig
from tests.helpers.cli import Cli

CLIENTS, SECONDS, WARM_UP_SECONDS = 100, 15, 3
SOAK_MINUTES = 20
PROXY = """
import socket, sys
import httpx2, uvicorn
from fastapi import FastAPI

app = FastAPI()
model = httpx2.AsyncClient(base_url=sys.argv[1], trust_env=False, limits=httpx2.Limits(max_connections=8))

@app.post("/api/runs")
async def run(body: dict):
    reply = await model.post("/chat/completions", json={"messages": [{"role": "user", "content": body["input"]}]})
    return {"output": reply.json()["choices"][0]["message"]["content"]}

listener = socket.create_server(("127.0.0.1", 0), backlog=512)
listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
print(listener.getsockname()[1], flush=True)
uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
"""


@contextmanager
def serving(folder, model_url, database):
    agent = rig.make_agent(folder, model_url, database)
    server = Cli(folder).start("serve", "--port", 0, "--json", stderr=subprocess.DEVNULL)
    with rig.stopping(server):
        port = urlsplit(json.loads(server.stdout.readline())["url"]).port
        yield agent, psutil.Process(server.pid), port, agent.tokens.create("load")


def rate(name, port, token):
    warm, _, _ = rig.hammer(port, token, CLIENTS, WARM_UP_SECONDS)
    latencies, errors, seconds = rig.hammer(port, token, CLIENTS, SECONDS)
    median, slow = (1000 * latencies[int(len(latencies) * share)] for share in (0.5, 0.99))
    print(
        f"{name}: {len(latencies) / seconds:.0f} a second, {errors} errors, {median:.0f} ms ({slow:.0f} at p99)",
        flush=True,
    )
    return len(latencies) / seconds, len(warm) + len(latencies)


def beside_a_proxy(folder, new_database):
    model_url = rig.start_model()
    proxy = subprocess.Popen([sys.executable, "-c", PROXY, model_url], stdout=subprocess.PIPE)
    with rig.stopping(proxy):
        bare, _ = rate("A bare proxy", int(proxy.stdout.readline()), "none")
    with serving(folder, model_url, new_database()) as (agent, _, port, token):
        ours, acknowledged = rate("asi serve", port, token)
    stored = sum(run.status == "completed" for run in agent.runs.list(10**6))
    print(
        f"That is {ours / bare:.2f} of the proxy's rate. Of {acknowledged:,} acknowledged runs, {stored:,} are stored."
    )


def soak(folder, new_database):
    with serving(folder, rig.start_model(), new_database()) as (_, process, port, token):
        for minute in range(1, SOAK_MINUTES + 1):
            latencies, errors, _ = rig.hammer(port, token, CLIENTS, 60)
            memory = process.memory_info().rss / 2**20
            print(f"Minute {minute}: {len(latencies):,} runs, {errors} errors, {memory:.0f} MB", flush=True)
