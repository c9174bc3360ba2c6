"""Streams a task's cases as live traffic, with each right answer as feedback, and lets the cycles do the rest.

    python benchmarks/learning_curve.py FOLDER --folder AGENT [--model M]

FOLDER holds `prompt.txt`, `cases.csv` and `test.csv`. The agent never gets a case file, and nobody calls `improve`
or `approve`. Each run is scored before its answer is given, so the curve is of unseen inputs. Running again resumes.
"""

import argparse
import asyncio
import csv
import json
from pathlib import Path

from agent_self_improvement import Agent

CALLS_IN_CYCLES = 3000
LONGEST_REPLY = 32
"""No label is that long. A model that rambles on is wrong anyway, and takes ten times as long."""


def open_agent(task, folder, model, clients=None):
    if (folder / "asi.toml").exists():
        return Agent.open(folder, clients=clients)
    return Agent.create(
        folder,
        model,
        backstory=(task / "prompt.txt").read_text(),
        clients=clients,
        # Weeks of traffic pass in an hour here, so there is no cool-down, and one day's budget is all there is.
        cycles={"cooldown_minutes": 0, "calls_a_day": CALLS_IN_CYCLES},
        limits={"model_seconds": 3600},
        models={model: {"max_output_tokens": LONGEST_REPLY}},
    )


async def stream(agent, task, log):
    done = len(log.read_text().splitlines()) if log.exists() else 0
    with (task / "cases.csv").open(newline="") as cases, log.open("a") as out:
        for number, row in enumerate(list(csv.DictReader(cases))[done:], done + 1):
            run = await agent.arun(row["input"])
            agent.feedback(run.id, expected=row["expected"])
            is_right = (run.output or "").strip().casefold() == row["expected"].casefold()
            print(json.dumps({"version": run.version, "right": is_right}), file=out, flush=True)
            if cycle := await agent.cycles.run_if_due():
                print(f"run {number}: {cycle.learn_cases} learn cases, {cycle.verdict}, {cycle.usage.calls} calls")


def report(agent, task):
    cycles = agent.cycles.list(1000)
    print(f"{len(cycles)} cycles, {sum(cycle.usage.calls for cycle in cycles):,} calls")
    card = agent.eval(task / "test.csv")
    print(f"test.csv: {card.score:.1%} of {card.cases}, version {card.version}, {card.errors} errors")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", type=Path)
    parser.add_argument("--folder", type=Path, required=True)
    parser.add_argument("--model", default="local:HuggingFaceTB/SmolLM2-360M-Instruct")
    options = parser.parse_args()
    agent = open_agent(options.task, options.folder, options.model)
    asyncio.run(stream(agent, options.task, options.folder / "traffic.jsonl"))
    report(agent, options.task)


if __name__ == "__main__":
    main()
