"""Times each screen of the page on a large store, against a store a tenth its size. It needs Chromium.

python -m benchmarks.page FOLDER [SCREEN ...]

The two stores are made in FOLDER, and used again if they are there.
"""

import json
import random
import shutil
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

import psutil
from playwright.sync_api import sync_playwright

from agent_self_improvement import Agent
from agent_self_improvement._util.loop import wait_for
from agent_self_improvement.contracts import LlmReply, Message, Usage
from agent_self_improvement.contracts.ids import RunId
from agent_self_improvement.contracts.runs import Task
from benchmarks.team import million, rig
from tests.helpers.cli import Cli

LARGE = {"runs": 100_000, "cases": 20_000, "turns": 200, "facts": 2000}
SMALL = {name: count // 10 for name, count in LARGE.items()}
ROUNDS, QUIET_MS = 5, 300
CHAT, LAST_TURN = "chat-long", RunId.of("the last turn")
SCREENS = {
    **{name: name.lower() for name in ("Inbox", "Runs", "Canvas", "Tasks", "Versions", "Backstory", "Memory")},
    **{name: name.lower() for name in ("Cases", "Results", "Jobs", "Audit", "Access")},
    "Overview": "",
    "Labelling": "inbox/labels",
    "Runs of one user": "runs?user=u7-3",
    "Chat, the long conversation": f"chat/{CHAT}",
    "Run, its last turn": f"runs/{LAST_TURN}",
}
# The page has loaded when it last changed, or last heard from the server.
WATCH = """
window.load = { last: 0, open: 0 };
const note = () => (load.last = performance.now()), send = fetch;
new MutationObserver(note).observe(document, { childList: true, subtree: true });
window.fetch = (request) => {
  if (request.url.endsWith("/api/events")) return send(request);
  load.open++;
  return send(request).finally(() => (load.open--, note()));
};
"""
HAS_LOADED = f"() => document.querySelector('h1') && !load.open && performance.now() - load.last > {QUIET_MS}"


class Instant:
    async def complete(self, request):
        return LlmReply(message=Message(role="assistant", text="billing"), usage=Usage(input_tokens=1, output_tokens=1))


def fill(folder, size):
    million.filled(folder, rig.start_model(), None, size["runs"])
    agent, dice = Agent.open(folder, clients={"openai-compatible:m": Instant()}), random.Random(0)

    def words():
        return " ".join("".join(dice.choices("abcdefghijklmnop", k=6)) for _ in range(8))

    agent.cases.add([{"input": words(), "expected": "billing" if n % 5 else "sales"} for n in range(size["cases"])])
    agent.eval()
    for number in range(size["facts"]):
        agent.memory.add(f"note {number}", words(), user=f"u{number}")
    for left in reversed(range(size["turns"])):
        turn = Task(input=words(), session=CHAT, user=f"anonymous:server:{CHAT}", token="server")
        wait_for(agent.runs.perform(turn, RunId.random() if left else LAST_TURN))
    (folder / "filled").touch()


def serve(folder, size, stack):
    if not (folder / "filled").exists():
        fill(folder, size)
    server = Cli(folder).start("serve", "--port", 0, "--json", stderr=subprocess.DEVNULL)
    stack.enter_context(rig.stopping(server))
    return json.loads(server.stdout.readline())["url"], psutil.Process(server.pid)


def load(page, link, server, path):
    """Milliseconds until the screen is whole, and those that the server's processor spent on it."""
    page.goto("about:blank")
    before = sum(server.cpu_times()[:2])
    page.goto(link.replace("/#", f"/{path}#"))
    while not page.evaluate(HAS_LOADED):
        time.sleep(0.05)
    assert not page.get_by_role("alert").count(), page.get_by_role("alert").all_inner_texts()
    return page.evaluate("load.last"), 1000 * (sum(server.cpu_times()[:2]) - before)


def main(folder, *only):
    with ExitStack() as stack:
        sites = [serve(Path(folder, name), size, stack) for name, size in (("small", SMALL), ("large", LARGE))]
        browser = stack.enter_context(sync_playwright()).chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page()
        page.add_init_script(WATCH)
        print("| Screen | Small, ms | Large, ms | Ratio | Server's CPU, ms |\n|---|--:|--:|--:|--:|")
        for name in only or SCREENS:
            times = defaultdict(list)
            for _ in range(ROUNDS):
                for at, site in enumerate(sites):  # In turn, so that both meet the same noise.
                    times[at].append(load(page, *site, SCREENS[name]))
            (small, small_cpu), (large, large_cpu) = (
                map(statistics.median, zip(*times[at], strict=True)) for at in (0, 1)
            )
            print(
                f"| {name} | {small:.0f} | {large:.0f} | {large / small:.2f} | {small_cpu:.0f}, {large_cpu:.0f} |",
                flush=True,
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
