"""An agent with a tool that has side effects is improved, and no refund is issued meanwhile.

The requests in `cases.jsonl` are model-written and model-labelled.
"""

import argparse
import shutil
from pathlib import Path

from agent_self_improvement import Agent

HERE = Path(__file__).parent

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path, help="Where to make the agent.")
parser.add_argument("--model", default="local:HuggingFaceTB/SmolLM2-360M-Instruct")
parser.add_argument("--base-url")
options = parser.parse_args()

options.folder.mkdir(parents=True, exist_ok=True)
shutil.copy(HERE / "shop.py", options.folder)
agent = Agent.create(
    options.folder,
    options.model,
    base_url=options.base_url,
    backstory=(HERE / "prompt.txt").read_text(),
    tools=["shop:refund", "shop:track"],
    scorer="calls",
)
agent.cases.add(HERE / "cases.jsonl")


def refunds():
    log = agent.folder / "refunds.log"
    return log.read_text().splitlines() if log.exists() else []


outcome = agent.improve()
print(f"Verdict: {outcome.verdict}", *outcome.reasons, sep="\n  ")
print(f"Refunds issued while improving: {len(refunds())}")

run = agent.run("The teapot in order 9001 arrived smashed. I want my money back.", user="customer-17")
print(f"A live run on version {run.version} called: {', '.join(map(str, run.calls))}")
print(f"Refunds issued now: {refunds()}")
