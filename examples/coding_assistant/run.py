"""A coding assistant gathers a project's conventions, and has them in later sessions.

The model is scripted unless you give --model.
"""

import argparse
import re
from pathlib import Path

from agent_self_improvement import Agent
from agent_self_improvement.testing import ScriptedModel, call

SCRIPTED = "scripted:assistant"
BACKSTORY = "You help with this project's code. When you are told of a convention, store it with memory_write.\n"
SESSIONS = ["Convention: tests go in checks/", "Convention: names are in snake_case", "Convention: tests go in spec/"]


def reply(request):
    """Stores what it is told, and answers from whatever its prompt says that it remembers."""
    last = request.messages[-1]
    if told := re.fullmatch(r"Convention: ((\w+).*)", last.text):
        return call("memory_write", key=told[2], value=told[1], reason="The developer said so.")
    return last.text if last.role == "tool" else "; ".join(re.findall(r'": "(.*)"', request.messages[0].text))


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path, help="Where to make the agent.")
parser.add_argument("--model", default=SCRIPTED)
parser.add_argument("--base-url")
options = parser.parse_args()

agent = Agent.create(
    options.folder,
    options.model,
    base_url=options.base_url,
    backstory=BACKSTORY,
    clients={SCRIPTED: ScriptedModel(reply)},
    tools=["memory_read", "memory_write"],
    embeddings=False,
)
for number, text in enumerate([*SESSIONS, "Where do tests go, and how are their names written?"], 1):
    # Facts follow a user from session to session. With no user, each session would keep its own.
    run = agent.run(text, user="developer", session=str(number))
    print(f"Session {number}: {text}\n  {run.output}")
