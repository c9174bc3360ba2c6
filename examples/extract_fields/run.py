"""Few cases are the usual start: with 45, a real gain may be unprovable, and the verdict is a review.

The bookings in `cases.jsonl` are model-written and model-labelled.
"""

import argparse
from pathlib import Path

from agent_self_improvement import Agent

HERE = Path(__file__).parent

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", help="Where to make the agent.")
parser.add_argument("--model", default="local:HuggingFaceTB/SmolLM2-360M-Instruct")
parser.add_argument("--base-url")
options = parser.parse_args()

prompt = (HERE / "prompt.txt").read_text()
agent = Agent.create(options.folder, options.model, base_url=options.base_url, backstory=prompt, scorer="json")
agent.cases.add(HERE / "cases.jsonl")

outcome = agent.improve()
print(f"Verdict: {outcome.verdict}", *outcome.reasons, sep="\n  ")

if outcome.proposal:
    report = agent.reports.get(outcome.proposal_id)
    agent.reports.write(report, agent.folder / "report.html")
    print(f"Every case, before and after: {agent.folder / 'report.html'}")
    for action, command in report.commands.items():
        print(f"{action}: {command} -C {options.folder}")
