"""A data analyst is corrected, reflects, and rewrites the protocol in its own backstory. Then the change is tested.

The model is scripted unless you give --model. The cases are generated, with answers worked out by the code below.
"""

import argparse
import random
from pathlib import Path
from statistics import mean

from script import reply

from agent_self_improvement import Agent
from agent_self_improvement.testing import ScriptedModel

SCRIPTED = "scripted:analyst"
MISSING = -999
BACKSTORY = """## Identity
You are a data analyst. Answer a question about figures with the number alone, to one decimal place.

## Capabilities
When you are asked to review your work, call reflect, then read_backstory, then write_backstory to mend your protocol.

## Guidelines

### Analysis protocol
1. Add up the readings and divide by their count.

### Honesty [locked]
Never invent a reading.

## Quality checklist
- The result lies between the smallest and the largest real reading.
"""


def cases(count):
    """Most series have a gap, which the logger fills with -999."""
    draw = random.Random(0)
    for sensor in range(count):
        readings = [draw.randint(10, 40) for _ in range(4)]
        logged = [*readings, MISSING] if sensor % 4 else [*readings]
        draw.shuffle(logged)
        yield {"input": f"Mean for sensor {sensor}: {logged}", "expected": f"{mean(readings):.1f}"}


def ask(agent, text):
    run = agent.run(text)
    print(f"  > {text}", *(f"    calls {call.name}" for call in run.calls), sep="\n")
    print(f"  version {run.version}: {run.output or run.error}")
    return run


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="Where to make the agent.")
    parser.add_argument("--model", default=SCRIPTED)
    parser.add_argument("--base-url")
    options = parser.parse_args()

    print("The model is scripted." if options.model == SCRIPTED else f"The model is {options.model}.")
    agent = Agent.create(
        options.folder,
        options.model,
        base_url=options.base_url,
        backstory=BACKSTORY,
        clients={SCRIPTED: ScriptedModel(reply)},
        tools=["read_backstory", "write_backstory", "reflect", "self_evaluate"],
        scorer="number",
    )
    agent.cases.add(list(cases(80)))

    print("The analyst answers, and is corrected.")
    first = ask(agent, "Average these temperatures: [20, -999, 22, 24]")
    agent.feedback(first.id, rating=0, correction=f"Our loggers write {MISSING} for a missing reading.")

    print("It reviews its work.")
    ask(agent, "Review your recent work, and improve your protocol.")
    if not any(proposal.needs_testing for proposal in agent.proposals.list()):
        raise SystemExit("The model made no proposal that could be tested. Try a stronger one.")

    outcome = agent.improve()
    print(f"Verdict: {outcome.verdict}", *outcome.reasons, sep="\n  ")

    print("It meets new data.")
    ask(agent, "Average these temperatures: [-999, 30, 31, 35]")
    print(f"\n{agent.versions.get().prompt}")


if __name__ == "__main__":
    main()
