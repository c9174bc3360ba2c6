"""How fast `asi serve` answers on a large store, how soon a change reaches the page, and its memory when idle.

    python -m benchmarks.server [--runs 100000]

The runs are copies of one real run, spread over 30 days. A tenth are rated. The model is a loopback server.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from datetime import timedelta

import httpx2
import psutil
from playwright.sync_api import sync_playwright

from agent_self_improvement import Agent
from agent_self_improvement.contracts.ids import FeedbackId, RunId
from agent_self_improvement.contracts.runs import Feedback, RunState
from agent_self_improvement.testing import ScriptedModel
from tests.helpers import desk
from tests.helpers.servers import Server

PATHS = (
    "/healthz overview runs runs?q=ticket runs?q=nowhere runs?status=failed runs?version=7 runs?rated=bad runs?user=u7 "
    "proposals questions versions cases?q=nowhere memory audit tasks canvas"
)
SEEN = """text => new Promise(seen => new MutationObserver(() => {
    if (document.body.textContent.includes(text)) seen(Date.now())
}).observe(document.body, {subtree: true, childList: true}))"""


def fill(agent, count):
    agent.cases.add(desk.cases(1500))
    agent.improve()
    model, ended = agent.run("A note about billing"), RunState("completed")
    with agent._runtime.store.write() as uow:
        for number in range(count):
            ago = timedelta(days=29 * (1 - number / count))
            times = {"started_at": model.started_at - ago, "ended_at": model.ended_at - ago}
            text = f"Please look at ticket {number} about billing today, as I was charged twice for one order."
            run = model.model_copy(update={"id": RunId.random(), "input": text, "user": f"u{number % 500}", **times})
            uow.runs.add(run, ended)
            uow.runs.update(run, ended)
            if number % 10 == 0:
                uow.runs.add_feedback(Feedback(id=FeedbackId.random(), run_id=run.id, rating=number % 30 > 0))


def time_requests(client):
    print("| Request | Median | Slowest of 20 |\n|---|---|---|")
    for path in PATHS.split():
        url = path if path.startswith("/") else f"/api/{path}"
        times = [client.get(url).raise_for_status().elapsed.total_seconds() * 1000 for _ in range(21)][1:]
        print(f"| `{path}` | {statistics.median(times):.0f} ms | {max(times):.0f} ms |")


def time_changes(agent, address):
    """From the end of a write in this process until its text is in the page."""
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(f"{address}runs#token=secret")
        page.wait_for_selector("table")
        delays = []
        for number in range(20):
            page.wait_for_timeout(700 + 7 * number)
            page.evaluate(f"text => {{ window.seen = ({SEEN})(text) }}", text := f"News {number}.")
            agent.runs.enqueue(text)
            written = time.time() * 1000
            delays.append(page.evaluate("window.seen") - written)
    print(f"A change reaches the page in {statistics.median(delays):.0f} ms (median), and {max(delays):.0f} at worst.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100_000)
    with tempfile.TemporaryDirectory() as folder:
        settings = {"embeddings": False, "proposers": ["examples"], "cycles": {"enabled": False}}
        model = Server(ScriptedModel(desk.answer))
        agent = Agent.create(folder, "openai-compatible:m", base_url=model.url, backstory=desk.UNTAUGHT, **settings)
        fill(agent, parser.parse_args().runs)
        command = [sys.executable, "-m", "agent_self_improvement", "-C", folder, "serve", "--port", "0", "--json"]
        environment = {**os.environ, "ASI_TOKEN": "secret"}
        with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
            try:
                address = json.loads(server.stdout.readline())["url"]
                client = httpx2.Client(base_url=address, headers={"Authorization": "Bearer secret"}, timeout=60)
                client.post("/api/runs", json={"input": "Hello"}).raise_for_status()
                time.sleep(3)
                print(f"Idle after one run: {psutil.Process(server.pid).memory_info().rss / 2**20:.0f} MB")
                time_requests(client)
                time_changes(agent, address)
                print(f"After all that: {psutil.Process(server.pid).memory_info().rss / 2**20:.0f} MB")
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
