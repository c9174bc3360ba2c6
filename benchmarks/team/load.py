"""One server under 100 clients, with a model that answers at once."""

import subprocess
import sys
from contextlib import contextmanager
from statistics import median

import psutil

from benchmarks.team import proxies, rig

CLIENTS, ROUNDS, SECONDS, WARM_UP_SECONDS = 100, 5, 3, 2
SOAK_MINUTES = 20


@contextmanager
def proxy(kind, model_url):
    process = subprocess.Popen([sys.executable, proxies.__file__, kind, model_url], stdout=subprocess.PIPE)
    with rig.stopping(process):
        yield rig.Target(psutil.Process(process.pid), int(process.stdout.readline()))


def beside_a_proxy(folder, postgres):
    model_url, database = rig.start_model(), postgres and postgres.new_database()
    with (
        proxy("bare", model_url) as bare,
        proxy("pydantic-ai", model_url) as through_library,
        rig.serving(folder, model_url, database) as (agent, gateway),
    ):
        targets = {"A bare proxy": bare, "A proxy through pydantic-ai": through_library, "The gateway": gateway}
        *_, warm = (target.hammer(CLIENTS, WARM_UP_SECONDS) for target in targets.values())
        # Rounds alternate, so that a drift in the machine's speed hits all alike.
        turns = [[target.hammer(CLIENTS, SECONDS) for target in targets.values()] for _ in range(ROUNDS)]
    columns = [*zip(*turns, strict=True)]
    for name, rounds in zip(targets, columns, strict=True):
        report(name, rounds, columns[0])
    rig.check_stored(agent, [run_id for one in (warm, *columns[-1]) for run_id in one.ids])


def report(name, rounds, bare_rounds):
    latencies = sorted(each for one in rounds for each in one.latencies)
    usual, slow = (1000 * latencies[int(len(latencies) * share)] for share in (0.5, 0.99))
    pairs = [*zip(rounds, bare_rounds, strict=True)]
    rate = median(one.rate / bare.rate for one, bare in pairs)
    cpu = median(one.cpu_ms / bare.cpu_ms for one, bare in pairs)
    print(
        f"{name}: {median(one.rate for one in rounds):.0f} a second ({rate:.2f}), "
        f"{median(one.cpu_ms for one in rounds):.2f} ms of CPU each ({cpu:.1f}), "
        f"{sum(one.errors for one in rounds)} errors, {usual:.0f} ms ({slow:.0f} at p99)"
    )


def soak(folder, postgres):
    with rig.serving(folder, rig.start_model(), postgres and postgres.new_database()) as (_, gateway):
        for minute in range(1, SOAK_MINUTES + 1):
            one, memory = gateway.hammer(CLIENTS, 60), gateway.process.memory_info().rss / 2**20
            print(f"Minute {minute}: {len(one.ids):,} runs, {one.errors} errors, {memory:.0f} MB", flush=True)
