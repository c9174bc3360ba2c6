"""How often `asi eval --against` fails an edit, on 50 cases and a model that flips some answers at random.

    python benchmarks/regression_check.py [--repeats N] [--whole N]

The first table runs the check's statistics alone. The second runs whole checks, in a git repository.
"""

import argparse
import random
import subprocess
import tempfile
from pathlib import Path

from agent_self_improvement import Agent
from agent_self_improvement.experiments.regression.repeats import RepeatTest
from agent_self_improvement.testing import ScriptedModel

CASES, RIGHT = 50, 40
EDITS = [(0.1, 0, 0), (0.1, 5, 0), (0, 2, 0), (0, 0, 0), (0, 1, 0), (0.1, 2, 0), (0.1, 5, 2), (0.1, 2, 5)]
EDITS += [(0.2, 0, 0), (0.2, 5, 0), (0.5, 0, 0)]
"""The share of answers that flip, and how many cases the edit breaks and fixes."""


def is_right(case, broken, fixed, flips, chance):
    return (broken <= case < RIGHT + fixed) != (chance.random() < flips)


def simulated(flips, broken, fixed, chance):
    def both(case):
        return is_right(case, 0, 0, flips, chance), is_right(case, broken, fixed, flips, chance)

    test, runs = RepeatTest({case: both(case) for case in range(CASES)}), 2 * CASES
    for undecided in test.rounds():
        for case in undecided:
            test.add(case, both(case))
        runs += 2 * len(undecided)
    return test.is_regression, runs


def whole(flips, broken, fixed, chance):
    def answer(request):
        edit = (broken, fixed) if "Edited" in request.messages[0].text else (0, 0)
        return "yes" if is_right(int(request.messages[-1].text), *edit, flips, chance) else "no"

    with tempfile.TemporaryDirectory() as name:
        (prompt := Path(name, "prompt.md")).write_text("Answer.\n")
        Path(name, "asi.toml").write_text('model = "test:coin"\nfiles = ["prompt.md"]\n')
        who = "-c", "user.name=benchmark", "-c", "user.email=benchmark@example.com"
        for arguments in (("init", "-q"), ("add", "-A"), (*who, "commit", "-qm", "Start")):
            subprocess.run(["git", *arguments], cwd=name, check=True)
        prompt.write_text("Answer. Edited.\n")
        agent = Agent.for_checks(name, clients={"test:coin": ScriptedModel(answer)})
        card = agent.eval([{"input": str(case), "expected": "yes"} for case in range(CASES)], against="HEAD")
    return card.shortfall(None) is not None, card.usage.calls


def table(check, edits, repeats):
    print(f"\n| Flips | Breaks | Fixes | Fails, of {repeats:,} | Mean runs |\n|---|---|---|---|---|")
    for flips, broken, fixed in edits:
        chance = random.Random(0)
        failed, runs = zip(*(check(flips, broken, fixed, chance) for _ in range(repeats)), strict=True)
        print(
            f"| {flips:.0%} | {broken} | {fixed} | {sum(failed) / repeats:.1%} | {sum(runs) / repeats:.0f} |",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--repeats", type=int, default=2000)
    parser.add_argument("--whole", type=int, default=40)
    options = parser.parse_args()
    table(simulated, EDITS, options.repeats)
    table(whole, EDITS[:3], options.whole)
