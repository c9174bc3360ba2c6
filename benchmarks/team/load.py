"""One server under 100 clients, with a model that answers at once."""

import subprocess
import sys
from statistics import median

import psutil

from benchmarks.team import rig

CLIENTS, ROUNDS, SECONDS, WARM_UP_SECONDS = 100, 5, 3, 2
SOAK_MINUTES = 20
PROXY = """
import socket, sys
import httpx2, uvicorn
from fastapi import FastAPI
from fastapi.responses import JSONResponse

app = FastAPI()
model = httpx2.AsyncClient(base_url=sys.argv[1], trust_env=False, limits=httpx2.Limits(max_connections=8))

@app.post("/v1/chat/completions")
async def complete(body: dict):
    return JSONResponse((await model.post("/chat/completions", json=body)).json())

listener = socket.create_server(("127.0.0.1", 0), backlog=512)
listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
print(listener.getsockname()[1], flush=True)
uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
"""


def beside_a_proxy(folder, postgres):
    model_url, database = rig.start_model(), postgres and postgres.new_database()
    proxy = subprocess.Popen([sys.executable, "-c", PROXY, model_url], stdout=subprocess.PIPE)
    with rig.stopping(proxy), rig.serving(folder, model_url, database) as (agent, gateway):
        bare = rig.Target(psutil.Process(proxy.pid), int(proxy.stdout.readline()))
        _, warm = (target.hammer(CLIENTS, WARM_UP_SECONDS) for target in (bare, gateway))
        # Rounds alternate, so that a drift in the machine's speed hits both alike.
        pairs = [(bare.hammer(CLIENTS, SECONDS), gateway.hammer(CLIENTS, SECONDS)) for _ in range(ROUNDS)]
    for name, rounds in zip(("A bare proxy", "The gateway"), zip(*pairs, strict=True), strict=True):
        latencies = sorted(each for one in rounds for each in one.latencies)
        usual, slow = (1000 * latencies[int(len(latencies) * share)] for share in (0.5, 0.99))
        print(
            f"{name}: {median(one.rate for one in rounds):.0f} a second, "
            f"{median(one.cpu_ms for one in rounds):.2f} ms of CPU each, {sum(one.errors for one in rounds)} errors, "
            f"{usual:.0f} ms ({slow:.0f} at p99)"
        )
    rate = median(ours.rate / theirs.rate for theirs, ours in pairs)
    cpu = median(ours.cpu_ms / theirs.cpu_ms for theirs, ours in pairs)
    print(f"That is {rate:.2f} of the proxy's rate, at {cpu:.1f} times its CPU a request.")
    rig.check_stored(agent, [run_id for one in (warm, *(ours for _, ours in pairs)) for run_id in one.ids])


def soak(folder, postgres):
    with rig.serving(folder, rig.start_model(), postgres and postgres.new_database()) as (_, gateway):
        for minute in range(1, SOAK_MINUTES + 1):
            one, memory = gateway.hammer(CLIENTS, 60), gateway.process.memory_info().rss / 2**20
            print(f"Minute {minute}: {len(one.ids):,} runs, {one.errors} errors, {memory:.0f} MB", flush=True)
