"""What a durable step costs, beside LangGraph with its SQLite checkpointer.

    pip install -r benchmarks/requirements.txt
    python -m benchmarks.workflows

Each step calls a Python function that adds one. Both stores are SQLite files in WAL mode with `synchronous=FULL`.
"""

import asyncio
import json
import operator
import sqlite3
import statistics
import tempfile
import time
import uuid
from pathlib import Path
from typing import Annotated, TypedDict

from agent_self_improvement import Agent
from agent_self_improvement.contracts.jobs import Progress

ROUNDS, STEPS_A_ROUND = 7, 1000
SHAPES = [("chain", 10), ("chain", 100), ("chain", 1000), ("fan-out", 100)]
TOOL = "def add_one(number: int) -> int:\n    return number + 1\n"


class State(TypedDict):
    number: int
    results: Annotated[list[int], operator.add]


def adding(name):
    return {"name": name, "type": "tool", "tool": "add_one", "arguments": {"number": "{{ previous }}"}}


def our_agent(folder, shape, size):
    """The tool is not marked read-only, so each call is journalled as a side effect."""
    folder.mkdir()
    (folder / "counting.py").write_text(TOOL)
    agent = Agent.create(folder, "ollama:never-called", tools=["counting:add_one"])
    fan = {"name": "each", "type": "map", "items": list(range(size)), "concurrency": size, "steps": [adding("add")]}
    steps = [adding(f"s{number}") for number in range(size)] if shape == "chain" else [fan]
    asyncio.run(agent.proposals.approve(agent.propose(workflow=json.dumps({"steps": steps})).proposal_id))
    return agent


def total(output):
    value = json.loads(output)
    return sum(map(int, value)) if isinstance(value, list) else value


def inline(agent):
    def measure(count):
        started = time.perf_counter()
        outputs = [agent.run("0").output for _ in range(count)]
        return time.perf_counter() - started, map(total, outputs)

    return measure


def queued(agent):
    """From the first enqueue until a worker that was already up has finished the last run."""

    async def measure(count):
        ready, stop, left = asyncio.Event(), asyncio.Event(), [count]

        class Counting(Progress):
            def note(self, text):
                ready.set()
                left[0] -= text.startswith("run_")
                if not left[0]:
                    stop.set()

        worker = asyncio.create_task(agent.worker.work(stop, progress=Counting()))
        await ready.wait()
        started = time.perf_counter()
        runs = [agent.runs.enqueue("0") for _ in range(count)]
        await stop.wait()
        seconds = time.perf_counter() - started
        await worker
        return seconds, [total(agent.runs.get(run.id).output) for run in runs]

    return lambda count: asyncio.run(measure(count))


def langgraph(file, shape, size, durability):
    from langgraph.checkpoint.sqlite import SqliteSaver
    from langgraph.graph import START, StateGraph
    from langgraph.types import Send

    graph = StateGraph(State)
    if shape == "chain":
        graph.add_sequence([(f"s{number}", lambda state: {"number": state["number"] + 1}) for number in range(size)])
        graph.add_edge(START, "s0")
    else:
        graph.add_node("add", lambda state: {"results": [state["number"] + 1]})
        graph.add_node("join", lambda state: {"number": sum(state["results"])})
        graph.add_conditional_edges(START, lambda state: [Send("add", {"number": number}) for number in range(size)])
        graph.add_edge("add", "join")
    connection = sqlite3.connect(file, check_same_thread=False)
    connection.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL")
    app = graph.compile(checkpointer=SqliteSaver(connection))

    def once():
        config = {"configurable": {"thread_id": uuid.uuid4().hex}, "recursion_limit": size + 10}
        return app.invoke({"number": 0, "results": []}, config, durability=durability)["number"]

    def measure(count):
        started = time.perf_counter()
        outputs = [once() for _ in range(count)]
        return time.perf_counter() - started, outputs

    return measure


def compare(folder, shape, size):
    agent = our_agent(folder, shape, size)
    contenders = {
        "asi": inline(agent),
        "asi, queued": queued(agent),
        "LangGraph, sync": langgraph(folder / "sync.db", shape, size, "sync"),
        "LangGraph, default": langgraph(folder / "async.db", shape, size, "async"),
    }
    times = {name: [] for name in contenders}
    for _ in range(1 + (ROUNDS if size < 1000 else 1)):  # In turn, so that drift hits all alike. The first warms up.
        for name, measure in contenders.items():
            seconds, outputs = measure(STEPS_A_ROUND // size)
            assert set(outputs) == {size if shape == "chain" else size * (size + 1) // 2}
            times[name].append(seconds / STEPS_A_ROUND * 1000)
    medians = {name: statistics.median(rounds[1:]) for name, rounds in times.items()}
    best_peer = min(medians["LangGraph, sync"], medians["LangGraph, default"])
    print(f"{shape} of {size}:")
    for name, milliseconds in medians.items():
        print(f"  {name}: {milliseconds:.2f} ms a step ({milliseconds / best_peer:.2f} of the faster LangGraph)")


def main():
    with tempfile.TemporaryDirectory() as name:
        for shape, size in SHAPES:
            compare(Path(name, f"{shape}-{size}"), shape, size)


if __name__ == "__main__":
    main()
