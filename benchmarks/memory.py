"""Search and writes with 100,000 facts, beside the same with 1,000.

    python -m benchmarks.memory

The facts are made up: ten kinds about each of 10,000 people. A question names the person and shares no other word with
its fact, and every fourth misspells the name. It needs the `local` extra and a Unix system.
"""

import multiprocessing
import random
import resource
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor

from agent_self_improvement import Agent
from agent_self_improvement.memory.recall import MemoryScope

SMALL, LARGE, QUESTIONS, TIMED_WRITES = 1_000, 100_000, 400, 300
SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]
KINDS = [
    ("pet", "owns a {}", "dog cat parrot rabbit", "What animal lives with {}?"),
    ("job", "works as a {}", "nurse teacher plumber lawyer", "What is the profession of {}?"),
    ("home", "resides in {}", "Oslo Lima Cairo Hanoi", "Which city is {} based at?"),
    ("drink", "prefers {}", "tea coffee juice cocoa", "What beverage would {} like?"),
    ("sport", "plays {}", "tennis football hockey golf", "How does {} exercise?"),
    ("car", "drives a {}", "Volvo Toyota Fiat Ford", "Which vehicle belongs to {}?"),
    ("language", "speaks {}", "French Hindi Polish Korean", "What is the mother tongue of {}?"),
    ("allergy", "cannot eat {}", "peanuts shellfish gluten eggs", "Which food makes {} ill?"),
    ("music", "listens to {}", "jazz opera techno blues", "What songs does {} enjoy?"),
    ("payment", "pays by {}", "card cash invoice transfer", "How does {} settle bills?"),
]


def made_up_facts():
    chance = random.Random(0)
    names = dict.fromkeys(
        " ".join("".join(chance.choices(SYLLABLES, k=length)).title() for length in (2, 3)) for _ in range(LARGE // 9)
    )
    return [
        (f"{name} {key}", f"{name} {phrase.format(chance.choice(choices.split()))}", question, name)
        for name in names
        for key, phrase, choices, question in KINDS
    ][:LARGE]


def fill(folder, facts):
    """Gives the median time of the last writes, in milliseconds."""
    memory, times = Agent.open(folder).memory, []
    for key, value, *_ in facts:
        started = time.perf_counter()
        memory.add(key, value)
        times.append(time.perf_counter() - started)
    return statistics.median(times[-TIMED_WRITES:]) * 1000


def search(folder, facts):
    agent, chance = Agent.open(folder), random.Random(1)
    started = time.perf_counter()
    agent.memory.search("The first search loads the model and the vectors")
    first, times, hits = time.perf_counter() - started, [], {"hybrid": [], "vectors only": [], "keywords only": []}
    for number, (key, _, question, name) in enumerate(chance.sample(facts, QUESTIONS)):
        query = question.format(name + name[-1] if number % 4 == 0 else name)
        started = time.perf_counter()
        found = agent.memory.search(query, limit=5)
        times.append(time.perf_counter() - started)
        hits["hybrid"].append(key in [fact.key for fact in found])
        rankings = agent._runtime.recall.rankings(query, MemoryScope(), 5)
        for method, ids in zip(("vectors only", "keywords only"), rankings, strict=True):
            with agent._runtime.store.read() as uow:
                hits[method].append(key in [fact.key for fact in uow.memory.by_ids(ids).values()])
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    recall = ", ".join(f"{method} {statistics.fmean(each):.0%}" for method, each in hits.items())
    slow = statistics.quantiles(times, n=20)[-1] * 1000
    return f"search {slow:.1f} ms at the 95th percentile, the first {first:.1f} s; {peak:.0f} MB; recall at 5: {recall}"


def main():
    facts, writes = made_up_facts(), []
    with tempfile.TemporaryDirectory() as folder:
        Agent.create(folder, "ollama:never-called")
        for start, end in ((0, SMALL), (SMALL, LARGE)):
            # A new process for each, so that its peak memory is its own.
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
                writes.append(pool.submit(fill, folder, facts[start:end]).result())
                searched = pool.submit(search, folder, facts[:end]).result()
            print(f"{end:,} facts: write {writes[-1]:.1f} ms ({writes[-1] / writes[0]:.2f}); {searched}", flush=True)


if __name__ == "__main__":
    main()
