"""An agent sees that it lacks a tool, asks for it, waits for a person, and carries on as a new version of itself.

Each act is a process of its own. The model is scripted unless you give --model.
"""

import argparse
import asyncio
import multiprocessing
from pathlib import Path

import weather
from script import reply

from agent_self_improvement import Agent
from agent_self_improvement.testing import ScriptedModel

SCRIPTED = "scripted:bootstrap"
TOOLS = ["workflow_inspect", "workflow_modify", "code_execute", "memory_write"]
BACKSTORY = """You report the weather, from {{ service }}/CITY.
If you lack a tool, inspect your workflow, ask for the tool with workflow_modify, and wait for the decision.
If it is granted, remember that. If it is refused, do what you can with the tools that you have.
"""


def tell(run):
    for event in run.events:
        if event.type == "tool_called":
            print(f"  {event.call}")
        elif event.type == "tool_returned" and event.outcome != "ran":
            print(f"    {event.outcome}: {event.result}")
    print(f"  -> {run.status} on version {run.version}. {run.output or run.error or ''}".rstrip())


def ask(agent, service):
    print("The agent is asked about the weather.")
    question = "How warm is it in Tromso, in Fahrenheit? This morning it was -4 C."
    tell(agent.run(question, variables={"service": service}))


def approve(agent, service):
    print("A person approves.")
    outcome = asyncio.run(agent.proposals.approve(agent.proposals.list()[-1].id))
    for run_id in outcome.woken:
        tell(asyncio.run(agent.runs.settle(run_id)))


def roll_back(agent, service):
    print("A person rolls back.")
    agent.rollback()
    agent.memory.forget("http")  # A rollback leaves memory alone, and this fact is no longer true.


def refuse(agent, service):
    print("A person refuses.")
    outcome = agent.proposals.reject(agent.proposals.list()[-1].id, "No network for now.")
    for run_id in outcome.woken:
        tell(asyncio.run(agent.runs.settle(run_id)))


def perform(act, folder, service):
    agent = Agent.open(folder, clients={SCRIPTED: ScriptedModel(reply)})
    act(agent, service)
    print(f"Tools: {', '.join(agent.status.tools)}")
    print(f"Remembers: {'; '.join(fact.value for fact in agent.memory.list()) or 'nothing'}\n", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="Where to make the agent.")
    parser.add_argument("--model", default=SCRIPTED)
    parser.add_argument("--base-url")
    options = parser.parse_args()

    address = weather.serve()
    Agent.create(
        options.folder,
        options.model,
        base_url=options.base_url,
        backstory=BACKSTORY,
        clients={SCRIPTED: ScriptedModel(reply)},
        tools=TOOLS,
        embeddings=False,
        http={"allow": [address]},
    )
    processes = multiprocessing.get_context("forkserver")  # Each starts with the imports done, and nothing else.
    processes.set_forkserver_preload(["agent_self_improvement.agent", "agent_self_improvement.storage.factory", "dbos"])
    for act in (ask, approve, roll_back, ask, refuse):
        process = processes.Process(target=perform, args=(act, options.folder, f"http://{address}"))
        process.start()
        process.join()
        if process.exitcode:
            raise SystemExit(process.exitcode)
    print(f"The weather service was called {len(weather.requests)} time(s).")


if __name__ == "__main__":
    main()
