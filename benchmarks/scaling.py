"""How one `improve` grows with the number of cases, on a model that answers at once.

python -m benchmarks.scaling
"""

import random
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor

from agent_self_improvement import Agent
from agent_self_improvement.testing import ScriptedModel

SIZES, LABELS, WORDS = (1500, 15_000), 50, 8


def made_up(count):
    """Each label has words of its own, and each input mixes three of those with common ones."""
    rng = random.Random(0)
    syllables = [first + second for first in "bdfgklmnprstvz" for second in "aeiou"]
    words = ["".join(rng.sample(syllables, 3)) for _ in range(LABELS * WORDS + 500)]
    for _ in range(count):
        label = rng.randrange(LABELS)
        own, common = words[label * WORDS : (label + 1) * WORDS], words[LABELS * WORDS :]
        yield {"input": " ".join(rng.sample(own, 3) + rng.sample(common, 4)), "expected": f"label_{label}"}


def copies_its_last_example(request):
    return next((turn.text for turn in reversed(request.messages) if turn.role == "assistant"), "No idea.")


def job(count):
    with tempfile.TemporaryDirectory() as folder:
        agent = Agent.create(folder, "m", backstory="Label it.", clients={"m": ScriptedModel(copies_its_last_example)})
        agent.cases.add(made_up(count))
        started = time.process_time()
        outcome = agent.improve()
        return time.process_time() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024, outcome


def main():
    print("| Cases | CPU | Peak memory | Calls | Verdict |\n|---|---|---|---|---|")
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        results = list(pool.map(job, SIZES))
    for count, (seconds, megabytes, outcome) in zip(SIZES, results, strict=True):
        costs = (
            f"{seconds:.0f} s ({seconds / results[0][0]:.1f}) | {megabytes:.0f} MB ({megabytes / results[0][1]:.1f})"
        )
        print(f"| {count:,} | {costs} | {outcome.usage.calls} | {outcome.verdict} |")


if __name__ == "__main__":
    main()
