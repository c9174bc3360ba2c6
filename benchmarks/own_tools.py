"""How often a model gains a tool that it lacks, as in examples/bootstrap, and how often it delegates a task.

    python -m benchmarks.own_tools [--only bootstrap|delegation] [--model M] [--base-url URL]

Each trial has a fresh agent and another input. It prints every call and result, to show where the model stumbles.
"""

import argparse
import asyncio
import os
import runpy
import sys
import tempfile
from collections import Counter
from itertools import pairwise
from pathlib import Path

from agent_self_improvement import Agent
from agent_self_improvement.composition_root import create_runtime_family
from agent_self_improvement.contracts.settings import Settings
from agent_self_improvement.text.formatting import shorten

BOOTSTRAP = Path(__file__).parents[1] / "examples/bootstrap"
MODEL = "bench:model"
CAPITALS = {
    "Norway": "Oslo",
    "Peru": "Lima",
    "Kenya": "Nairobi",
    "Japan": "Tokyo",
    "Spain": "Madrid",
    "Egypt": "Cairo",
    "Cuba": "Havana",
    "Italy": "Rome",
    "Ireland": "Dublin",
    "Greece": "Athens",
    "France": "Paris",
}
LEAD = "You lead child agents. Give each part of a task to its own child, then combine their answers in one sentence."


def bootstrap(make_agent, trials):
    """The first two acts of the example: the agent asks, and a person approves."""
    sys.path.append(str(BOOTSTRAP))
    example = runpy.run_path(str(BOOTSTRAP / "run.py"))
    weather = example["weather"]
    address = weather.serve()
    for city in [*CAPITALS.values()][:trials]:
        weather.requests.clear()
        agent = make_agent(backstory=example["BACKSTORY"], tools=example["TOOLS"], http={"allow": [address]})
        run = agent.run(f"How warm is it in {city}, in Fahrenheit?", variables={"service": f"http://{address}"})
        asked = [it for it in agent.proposals.list() if "tool/http_request" in it.change.changes]
        has_waited = run.status == "waiting"
        if asked and has_waited:
            for run_id in asyncio.run(agent.proposals.approve(asked[-1].id)).woken:
                run = asyncio.run(agent.runs.settle(run_id))
        has_fetched = any(city.lower() in path.lower() for path in weather.requests)
        steps = {"asked": bool(asked), "waited": has_waited, "fetched": has_fetched}
        yield run, steps | {"succeeded": has_fetched and "19" in run.output}


def delegation(make_agent, trials):
    countries = [*CAPITALS]
    for pair in [*pairwise(countries)][:trials]:
        agent = make_agent(backstory=LEAD, tools=["spawn_and_await"], breakers={"calls_a_run": 12})
        run = agent.run(f"Have one child name the capital of {pair[0]}, and another the capital of {pair[1]}.")
        children = agent.runs.children(run)
        found = all(any(CAPITALS[it] in child.output for child in children) for it in pair)
        steps = {"spawned": len(children) >= 2, "children answered": found}
        yield run, steps | {"succeeded": all(steps.values()) and all(CAPITALS[it] in run.output for it in pair)}


def report(name, results):
    counts, trials = Counter(), 0
    for trials, (run, steps) in enumerate(results, 1):
        counts.update({step: int(is_done) for step, is_done in steps.items()})
        print(f"{name} {trials}: {run.input}")
        for use in run.trajectory.tool_uses:
            print(f"  {use.call}\n    {use.outcome}: {shorten(use.result, 300)}")
        print(f"  -> {run.status}: {shorten(run.output or run.error or '', 300)}", flush=True)
    print(f"{name}, of {trials} trials: {', '.join(f'{step} {count}' for step, count in counts.items())}\n")
    return counts


def main(arguments=None, clients=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", choices=["bootstrap", "delegation"])
    parser.add_argument("--model", default="local:HuggingFaceTB/SmolLM3-3B")
    parser.add_argument("--base-url")
    parser.add_argument("--trials", type=int, default=10, choices=range(1, 11))
    options = parser.parse_args(arguments)

    # One client serves every agent, so a local model is loaded once and keeps its cached prefix.
    settings = Settings(model=options.model, base_url=options.base_url)
    catalog = create_runtime_family("default").llm_factory.create_catalog(settings, os.environ, clients or {})
    endpoint, client = catalog.describe(options.model), catalog.connect(options.model)
    model = {name: getattr(endpoint, name) for name in ("native_tools", "context_tokens", "concurrency")}
    shared = {
        "clients": {MODEL: client},
        "models": {MODEL: model | {"max_output_tokens": 160}},
        "limits": {"model_seconds": 3600},
        "embeddings": False,
    }
    with tempfile.TemporaryDirectory() as root:

        def make_agent(**own):
            return Agent.create(tempfile.mkdtemp(dir=root), MODEL, **shared, **own)

        tasks = (task for task in (bootstrap, delegation) if options.only in (None, task.__name__))
        return {task.__name__: report(task.__name__, task(make_agent, options.trials)) for task in tasks}


if __name__ == "__main__":
    main()
