"""How often a shortcut answers an input whose label no case has. It needs embeddings, and no language model.

    python -m benchmarks.unknown_labels FOLDER [--left-out 10] [--seeds 20] [--share 1.0]

For each seed, some labels are left out of the cases. The classifier is fitted on the rest, and meets the test file.
"""

import argparse
import random
from functools import cache
from pathlib import Path
from statistics import fmean

from agent_self_improvement.context.answers import SURE
from agent_self_improvement.context.classifier import LabelClassifier
from agent_self_improvement.context.embedder import _embed
from agent_self_improvement.testing import samples
from benchmarks.peers.task import Task


class Embedder:
    def embed(self, texts, *, keep=False):
        return [*map(_vector, texts)]


@cache
def _vector(text):
    return _embed([text])[0]


def measure(task, left_out, share, seed):
    """The shares of unknown and of known inputs that it answers, and how many of the known it gets right."""
    draw = random.Random(seed)
    unknown = set(draw.sample(task.labels, left_out))
    rows = [row for row in task.cases if row["expected"] not in unknown and draw.random() < share]
    classifier = LabelClassifier([samples.case(row["input"], row["expected"]) for row in rows], Embedder())
    guesses = [(row["expected"], classifier.guess(row["input"], 1)) for row in task.test]
    known = [(label, guess) for label, guess in guesses if label not in unknown]
    return (
        fmean(guess.is_sure(SURE) for label, guess in guesses if label in unknown),
        fmean(guess.is_sure(SURE) for _, guess in known),
        fmean(guess.shortlist[0] == label for label, guess in known if guess.is_sure(SURE)),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("task", type=Path)
    parser.add_argument("--left-out", type=int, default=10)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--share", type=float, default=1, help="of the other labels' cases to fit on")
    options = parser.parse_args()
    task = Task(options.task)
    results = [measure(task, options.left_out, options.share, seed) for seed in range(options.seeds)]
    print("| Share | Mean | Least | Most |", "|---|---|---|---|", sep="\n")
    names = "Left-out labels' inputs answered", "Other inputs answered", "Right, among those others"
    for name, shares in zip(names, zip(*results, strict=True), strict=True):
        print(f"| {name} | {fmean(shares):.1%} | {min(shares):.1%} | {max(shares):.1%} |")


if __name__ == "__main__":
    main()
