"""What the product itself costs, against a loopback model that answers at once.

    pip install -r benchmarks/requirements.txt
    python -m benchmarks.overhead

The model's server is a process of its own, so its work is not counted. It needs a Unix system.
"""

import csv
import json
import multiprocessing
import os
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from agent_self_improvement import Agent
from tests.helpers import desk

ROUNDS, RUNS_A_ROUND, WARM_UP = 7, 50, 30
MODEL, QUESTION = "openai-compatible:instant", "A question about billing"
LONG_REPLY = " ".join(["word"] * 40)
ASI = Path(sys.executable).with_name("asi")


def serve(addresses):
    from agent_self_improvement.testing import ScriptedModel
    from tests.helpers.servers import Server

    addresses.put([Server(ScriptedModel(script)).url for script in (desk.answer, lambda request: LONG_REPLY)])
    time.sleep(3600)


def ours(url, folder, **listening):
    agent = Agent.create(folder, MODEL, base_url=url, backstory=desk.ALL_KNOWING)
    return lambda number: agent.run(QUESTION, **listening).output


def langgraph(url, folder, *, streaming):
    from langchain_openai import ChatOpenAI
    from langgraph.checkpoint.sqlite import SqliteSaver
    from langgraph.graph import START, MessagesState, StateGraph

    model = ChatOpenAI(model="instant", base_url=url, api_key="none", streaming=streaming)
    graph = StateGraph(MessagesState)
    graph.add_node(
        "agent", lambda state: {"messages": [model.invoke([("system", desk.ALL_KNOWING), *state["messages"]])]}
    )
    graph.add_edge(START, "agent")
    connection = sqlite3.connect(folder / f"checkpoints-{streaming}.db", check_same_thread=False)
    app = graph.compile(checkpointer=SqliteSaver(connection))
    return lambda number: (
        app.invoke({"messages": [("user", QUESTION)]}, {"configurable": {"thread_id": number}})["messages"][-1].content
    )


def cpu_per_run(url, folder, reply):
    folder.mkdir()
    print(f"With a reply of {len(reply.split())} word(s), streamed a word at a time:")
    contenders = {
        "asi": ours(url, folder / "whole"),
        "asi, streaming": ours(url, folder / "streamed", on_text=lambda delta: None),
        "LangGraph": langgraph(url, folder, streaming=False),
        "LangGraph, streaming": langgraph(url, folder, streaming=True),
    }
    times = {name: [] for name in contenders}
    for round_number in range(ROUNDS + 1):  # Rounds alternate, so that a drift in the machine's speed hits all alike.
        for name, run in contenders.items():
            count = RUNS_A_ROUND if round_number else WARM_UP
            started = time.process_time()
            outputs = {run(f"{round_number}/{number}") for number in range(count)}
            times[name].append((time.process_time() - started) / count * 1000)
            assert outputs == {reply}
    medians = {name: statistics.median(rounds[1:]) for name, rounds in times.items()}
    for name, milliseconds in medians.items():
        ratio = milliseconds / medians["LangGraph"]
        print(f"CPU per recorded run, {name}: {milliseconds:.1f} ms ({ratio:.2f} of LangGraph's)")
    print(f"Both streaming: {medians['asi, streaming'] / medians['LangGraph, streaming']:.2f} of LangGraph's")


def wall_time(*command):
    started = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - started


def start_up():
    bare, helped = (
        statistics.median(wall_time(*command) for _ in range(15))
        for command in ([sys.executable, "-c", ""], [ASI, "--help"])
    )
    print(f"asi --help: {helped:.2f} s ({helped / bare:.1f} times an empty Python program)")


def peak_memory(url, folder):
    with (folder / "cases.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("input", "expected"), *(case.values() for case in desk.cases(1500))])
    Agent.create(folder / "improve", MODEL, base_url=url, backstory=desk.UNTAUGHT).cases.add(folder / "cases.csv")
    command = [ASI, "-C", folder / "improve", "improve", "--json"]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    verdict = json.load(process.stdout)["verdict"]
    peak = os.wait4(process.pid, 0)[2].ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    print(f"asi improve on 1,500 cases, with embeddings: {peak:.0f} MB at its peak; verdict: {verdict}")


def main():
    addresses = multiprocessing.Queue()
    multiprocessing.Process(target=serve, args=(addresses,), daemon=True).start()
    url, wordy_url = addresses.get()
    with tempfile.TemporaryDirectory() as name:
        peak_memory(url, Path(name))  # First, while this process is small: a child's peak starts from its parent's.
        start_up()
        cpu_per_run(url, Path(name, "short"), "billing_team")
        cpu_per_run(wordy_url, Path(name, "long"), LONG_REPLY)


if __name__ == "__main__":
    main()
