"""A research agent changes its search strategy from ratings alone. Nobody tells it which strategy is the better one.

The model is scripted unless you give --model. The sources are made up, and the ratings come from the code below.
"""

import argparse
import asyncio
import shutil
from pathlib import Path

from script import reply

from agent_self_improvement import Agent
from agent_self_improvement.testing import ScriptedModel

SCRIPTED = "scripted:researcher"
BACKSTORY = "You are a researcher. Search once, read what you find, and report it with its source."
TOOLS = [f"sources:{name}" for name in ("search_web", "read_page", "search_papers", "read_abstract")]
RATED = ("naps", "fasting", "green tea", "creatine", "cold showers", "walking", "sauna", "yoga")
NEW = ("zinc", "music", "daylight")


def ask(agent, topic):
    run = agent.run(f"Is there evidence on {topic}?")
    print(f"  {topic}: {', '.join(call.name for call in run.calls) or run.error}")
    return run


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="Where to make the agent.")
    parser.add_argument("--model", default=SCRIPTED)
    parser.add_argument("--base-url")
    parser.add_argument("--reader-likes", choices=["paper", "blog"], default="paper")
    options = parser.parse_args()

    print("The model is scripted." if options.model == SCRIPTED else f"The model is {options.model}.")
    options.folder.mkdir(parents=True, exist_ok=True)
    shutil.copy(Path(__file__).with_name("sources.py"), options.folder)
    agent = Agent.create(
        options.folder,
        options.model,
        base_url=options.base_url,
        backstory=BACKSTORY,
        clients={SCRIPTED: ScriptedModel(reply)},
        tools=TOOLS,
        embeddings=False,
    )

    print(f"A reader rates its answers, and likes those that cite a {options.reader_likes}.")
    for topic in RATED:
        run = ask(agent, topic)
        agent.feedback(run.id, rating=float(options.reader_likes in run.output))

    print("It reflects.")
    reflection = asyncio.run(agent.reflection.run())
    print(reflection.output or reflection.error, *(f"  {fact.value}" for fact in agent.memory.list()), sep="\n")

    print("It meets new questions.")
    for topic in NEW:
        ask(agent, topic)


if __name__ == "__main__":
    main()
