"""Whole `improve` jobs, with default settings, on a model whose every answer is a coin flip.

    python -m benchmarks.coin_flips [--jobs 100] [--gain 0.3]

With a gain, the coin is that much more often right whenever the prompt holds an example or a rule.
"""

import argparse
import json
import random
import statistics
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from agent_self_improvement import Agent
from agent_self_improvement.testing import ScriptedModel

CASES, SIDES = 250, ("heads", "tails")
"""100 of the cases are held out."""


def job(seed, gain):
    rng = random.Random(seed)
    truth = {f"Toss {number} of series {seed}": rng.choice(SIDES) for number in range(CASES)}

    def flips(request):
        if request.output_schema:  # It is asked to reflect.
            return json.dumps({"edits": [{"part": "backstory", "new": f"Trust hunch number {rng.randrange(1000)}."}]})
        right = truth[request.messages[-1].text.partition("\n")[0]]
        is_taught = len(request.messages) > 2 or "hunch" in request.messages[0].text
        return right if rng.random() < 0.5 + gain * is_taught else SIDES[right == SIDES[0]]

    with tempfile.TemporaryDirectory() as folder:
        agent = Agent.create(folder, "coin", backstory="Call the toss.", clients={"coin": ScriptedModel(flips)})
        agent.cases.add([{"input": text, "expected": side} for text, side in truth.items()])
        outcome = agent.improve()
    return outcome.verdict, outcome.usage.calls


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=100)
    parser.add_argument("--gain", type=float, default=0)
    options = parser.parse_args()
    with ProcessPoolExecutor() as pool:
        verdicts, calls = zip(*pool.map(partial(job, gain=options.gain), range(options.jobs)), strict=True)
    print(f"Gain {options.gain:.0%}: {dict(Counter(verdicts))}, in a median of {statistics.median(calls):.0f} calls")


if __name__ == "__main__":
    main()
