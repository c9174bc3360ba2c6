"""A support agent is corrected once, and stops making that mistake. The model is real."""

import argparse
from pathlib import Path

from agent_self_improvement import Agent

BACKSTORY = "You answer customers of the Fjell outdoor shop, in one short sentence.\n"
FIRST, LATER = "How many days do I have to return a tent?", "How many days do I get to return a sleeping bag?"

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path, help="Where to make the agent.")
parser.add_argument("--model", default="local:HuggingFaceTB/SmolLM2-360M-Instruct")
parser.add_argument("--base-url")
options = parser.parse_args()

agent = Agent.create(options.folder, options.model, base_url=options.base_url, backstory=BACKSTORY)
run = agent.run(FIRST, user="ann")
print(f"Ann: {FIRST}\nBefore: {run.output}")

receipt = agent.feedback(run.id, rating=0, correction="You have 45 days to return any item.", share=True)
print(*receipt.notes)

print(f"Bob: {LATER}\nAfter: {agent.run(LATER, user='bob').output}")
